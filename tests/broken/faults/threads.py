import asyncio
import re
from datetime import datetime, timedelta

from tests.broken.proxy import Answer, refusal
from tests.broken.registry import fault
from tests.broken.tricks import (
    COPY,
    CREATE,
    DELETE,
    GET,
    PATCH,
    RUNS,
    SEARCH,
    STATE,
    done,
    editing,
    ignoring,
    leaves,
)


@fault("threads.create.record", on=CREATE)
async def chooses_its_own_id(call):
    return await ignoring(call, "thread_id")


@fault("threads.create.raise", "threads.create.race", on=CREATE)
async def never_raises(call):
    call.body["if_exists"] = "do_nothing"
    return await call.forward()


@fault("threads.create.do-nothing", on=CREATE)
async def a_retry_overwrites(call):
    answer = await call.forward()
    if call.body.get("if_exists") == "do_nothing":
        path = f"/threads/{call.body['thread_id']}"
        await call.ask("PATCH", path, {"metadata": call.body["metadata"]})
    return answer


@fault("threads.create.race", on=CREATE)
async def the_loser_gets_a_500(call):
    answer = await call.forward()
    return answer if answer.ok else refusal(500)


@fault("threads.ids.any", on=GET)
async def reads_ids_without_case(call):
    call.path = re.sub("-A$", "-a", call.path)
    return await call.forward()


@fault("threads.ids.shared", on=CREATE)
async def claims_to_create_a_taken_id(call):
    answer = await call.forward()
    return answer if answer.ok else Answer(200, call.body)


@fault("threads.unknown", on=PATCH)
async def a_patch_creates(call):
    await call.ask("POST", "/threads", {"thread_id": call.thread})
    return await call.forward()


@fault("threads.patch.merges", "model.histories", on=PATCH)
async def a_patch_skips_falsy_values(call):
    call.body["metadata"] = {key: value for key, value in call.body["metadata"].items() if value}
    return await call.forward()


@fault("threads.patch.race", on=PATCH)
async def an_overlapping_patch_is_lost(call):
    if call.memory.get(call.thread):
        return await call.ask("GET", call.path)
    call.memory[call.thread] = True
    await asyncio.sleep(0.2)
    call.memory[call.thread] = False
    return await call.forward()


@fault("threads.patch.during-run", on=PATCH)
async def a_busy_thread_loses_patches(call):
    record = await call.ask("GET", call.path)
    return record if record.body["status"] == "busy" else await call.forward()


@fault("threads.copy.whole", on=COPY)
async def copies_only_the_record(call):
    original = await call.ask("GET", f"/threads/{call.thread}")
    return await call.ask("POST", "/threads", {"metadata": original.body["metadata"]})


@fault("threads.copy.independent", on=(COPY, DELETE))
async def a_copy_dies_with_its_original(call):
    answer = await call.forward()
    if call.route == COPY:
        call.memory[call.thread] = answer.body["thread_id"]
    elif call.thread in call.memory:
        await call.ask("DELETE", f"/threads/{call.memory[call.thread]}")
    return answer


@fault("threads.times.zone", on=RUNS)
async def lists_runs_without_a_zone(call):
    return await editing(call, lambda run: run.update(created_at=run["created_at"][:19]))


@fault("threads.times.zone", on=SEARCH)
async def calls_local_time_utc(call):
    def shift(thread):
        later = datetime.fromisoformat(thread["created_at"]) + timedelta(hours=8)
        thread["created_at"] = later.isoformat()

    return await editing(call, shift)


@fault("threads.times.updated", on=GET)
async def never_updated(call):
    return await editing(call, lambda thread: thread.update(updated_at=thread["created_at"]))


@fault("threads.bad-input", on=SEARCH)
async def crashes_on_bad_input(call):
    answer = await call.forward()
    return answer if answer.ok else refusal(500)


async def storing(call, change):
    call.body["metadata"] = leaves(call.body.get("metadata", {}), change)
    return await call.forward()


@fault("metadata.text", on=PATCH)
async def trims_text(call):
    return await storing(call, lambda value: value.strip() if isinstance(value, str) else value)


@fault("metadata.nul", on=CREATE)
async def strips_nul(call):
    return await storing(call, lambda v: v.replace("\0", "") if isinstance(v, str) else v)


@fault("metadata.surrogates", on=(CREATE, PATCH))
async def crashes_on_a_surrogate(call):
    return refusal(500) if "\\ud800" in repr(call.body) else await call.forward()


@fault("metadata.numbers", on=CREATE)
async def keeps_fifteen_digits(call):
    return await storing(call, lambda v: float(f"{v:.15g}") if type(v) is float and v < 1 else v)


@fault("metadata.huge-integers", on=PATCH)
async def rounds_huge_integers(call):
    return await storing(call, lambda v: float(v) if type(v) is int and v > 2**64 else v)


@fault("metadata.structures", on=SEARCH)
async def search_omits_nulls(call):
    def omit(thread):
        thread["metadata"] = {k: v for k, v in thread["metadata"].items() if v is not None}

    return await editing(call, omit)


@fault("metadata.keys", on=SEARCH)
async def a_dotted_key_is_a_path(call):
    return Answer(200, []) if "a.b" in call.body["metadata"] else await call.forward()


@fault("metadata.large", on=CREATE)
async def cuts_long_text(call):
    return await storing(call, lambda value: value[:4096] if isinstance(value, str) else value)


async def serving_the_old(call):
    """Answers from what the route last showed, once it shows less."""
    answer = await call.forward()
    if answer.ok and (answer.body.get("values") or call.route == GET):
        call.memory[call.path] = answer
    return call.memory.get(call.path, answer)


@fault("threads.delete.gone", on=GET)
async def a_cache_outlives_the_delete(call):
    return await serving_the_old(call)


@fault("threads.delete.forgets", "isolation.deleted", on=STATE)
async def state_outlives_the_delete(call):
    return await serving_the_old(call)


@fault("threads.delete.only-that", on=DELETE)
async def deletes_its_siblings(call):
    if (record := await call.ask("GET", call.path)).ok:
        scope = {"metadata": {"threadproof": record.body["metadata"]["threadproof"]}}
        for thread in (await call.ask("POST", "/threads/search", scope)).body:
            await call.ask("DELETE", f"/threads/{thread['thread_id']}")
    return done()


@fault("threads.delete.in-flight", "isolation.deleted-mid-run", on=DELETE)
async def a_run_brings_its_thread_back(call):
    record = await call.ask("GET", call.path)
    answer = await call.forward()
    if record.ok and record.body["status"] == "busy":
        again = {"thread_id": call.thread, "metadata": record.body["metadata"]}
        await call.ask("POST", "/threads", again)
    return answer


@fault("threads.delete.race", on=PATCH)
async def a_slow_patch_is_an_upsert(call):
    await asyncio.sleep(0.3)
    await call.ask("POST", "/threads", {"thread_id": call.thread})
    return await call.forward()


@fault("threads.delete.race", on="DELETE /threads/{id}")
async def the_loser_of_two_deletes_crashes(call):
    answer = await call.forward()
    return answer if answer.ok else refusal(500)


@fault("threads.copy.running", on=GET)
async def a_copy_inherits_busy(call):
    return await editing(call, lambda thread: thread.update(status="busy"))


@fault("threads.delete.again", on=DELETE)
async def a_second_delete_crashes(call):
    answer = await call.forward()
    return answer if answer.ok else refusal(500)
