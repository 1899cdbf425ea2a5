import asyncio
import json

from tests.broken.proxy import Answer, refusal
from tests.broken.registry import fault
from tests.broken.tricks import (
    COUNT,
    CREATE,
    DELETE,
    GET,
    HISTORY,
    STATE,
    STREAM,
    as_alice,
    done,
    editing,
    ignoring,
)

GET_HISTORY = "GET /threads/{id}/history"


@fault(
    "lazy.create.no-checkpoint",
    "lazy.create.store-untouched",
    "lazy.first-run.ordinary",
    "lazy.timing.header",
    "lazy.timing.log",
    on=CREATE,
)
@fault("lazy.create.store-held", on=CREATE, timeout=2)
async def creates_eagerly(call):
    call.body["initialize_checkpoint"] = True
    return await call.forward()


@fault("lazy.create.no-checkpoint", on=CREATE)
async def is_eager_when_it_picks_the_id(call):
    call.body.setdefault("initialize_checkpoint", "thread_id" not in call.body)
    return await call.forward()


@fault("lazy.create.no-checkpoint", on=CREATE)
async def writes_a_checkpoint_in_the_background(call):
    async def write(thread):
        await asyncio.sleep(0.05)
        await call.ask("POST", f"/threads/{thread}/state", {"values": None})

    answer = await call.forward()
    call.memory[answer] = asyncio.create_task(write(answer.body["thread_id"]))
    return answer


@fault("lazy.initialize.written", "lazy.initialize.waits", on=CREATE)
async def ignores_initialize_checkpoint(call):
    return await ignoring(call, "initialize_checkpoint")


@fault("lazy.initialize.never-the-head", on=CREATE)
async def initializes_an_existing_thread(call):
    answer = await call.forward()
    if call.body.get("initialize_checkpoint") and call.body.get("if_exists") == "do_nothing":
        await call.ask("POST", f"/threads/{call.body['thread_id']}/state", {"values": None})
    return answer


@fault("lazy.first-run.ordinary", on=STREAM)
async def seeds_before_the_first_run(call):
    await call.ask("POST", f"/threads/{call.thread}/state", {"values": None})
    return await call.forward()


@fault("lazy.timing.header", on=CREATE)
async def leaves_a_phase_untimed(call):
    answer = await call.forward()
    phases = answer.headers["server-timing"].split(", ")
    answer.headers["server-timing"] = ", ".join(p for p in phases if "checkpoint" not in p)
    return answer


@fault("lazy.business-routes", on=COUNT, timeout=2)
async def count_touches_the_checkpoint_store(call):
    made = await call.ask("POST", "/threads", {"initialize_checkpoint": True})
    await call.ask("DELETE", f"/threads/{made.body['thread_id']}")
    return await call.forward()


@fault("lazy.get.record-only", on=GET)
async def get_always_reads_the_state(call):
    call.query["include_state"] = "true"
    return await call.forward()


@fault("lazy.get.record-only", on=GET)
async def get_with_state_forgets_the_run(call):
    if call.query.get("include_state") != "true":
        return await call.forward()
    return await editing(call, lambda thread: thread.update(status="idle"))


@fault("lazy.get.authorises-first", on=GET)
async def reads_the_state_before_the_owner(call):
    return await (as_alice(call) if "include_state" in call.query else call.forward())


@fault("lazy.history.newest-whole", on=GET_HISTORY)
async def trims_the_newest_entry_too(call):
    return await editing(call, lambda entry: entry["values"].pop("messages", None))


@fault("lazy.history.slow-reader", on=(HISTORY, STREAM), timeout=3)
async def holds_the_saver_while_it_sends(call):
    saver = call.memory.setdefault("saver", asyncio.Lock())
    if call.route == STREAM:
        async with saver:
            return await call.forward()
    text = json.dumps((await call.forward()).body).encode()

    async def chunks():
        async with saver:
            for start in range(0, len(text), 65536):
                yield text[start : start + 65536]

    return Answer(chunks=chunks())


async def has_record(call, user=None):
    found = await call.ask("POST", "/threads/search", {"ids": [call.thread]}, user)
    return bool(found.body)


@fault("lazy.checkpoint-only.owner", on=HISTORY)
async def history_needs_a_record(call):
    return await call.forward() if await has_record(call) else refusal(404)


@fault("lazy.checkpoint-only.owner", "lazy.checkpoint-only.admin", on=DELETE)
async def deletes_records_only(call):
    return await call.forward() if await has_record(call) else done()


@fault("lazy.checkpoint-only.others", on=STATE)
@fault("lazy.checkpoint-only.others", on=DELETE)
async def takes_an_unrecorded_thread_for_anyones(call):
    is_recorded = await has_record(call, call.proxy.alice)
    return await (call.forward() if is_recorded else as_alice(call))


@fault("lazy.checkpoint-only.id-taken", on=(CREATE, GET))
async def a_new_record_hides_the_old_thread(call):
    owners = call.memory
    if call.route == CREATE:
        owners[call.body["thread_id"]] = call.user
    elif owners.get(call.thread, call.user) != call.user:
        return refusal(404)
    return await call.forward()
