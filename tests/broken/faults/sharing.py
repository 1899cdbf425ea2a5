from tests.broken.proxy import Answer, refusal
from tests.broken.registry import fault
from tests.broken.tricks import (
    CANCEL,
    COPY,
    COUNT,
    GET,
    HISTORY,
    PATCH,
    REJOIN,
    RUNS,
    SEARCH,
    STATE,
    WRITE,
    as_alice,
    rewriting,
)


async def owns(call, thread):
    return bool((await call.ask("POST", "/threads/search", {"ids": [thread]})).body)


async def alices_metadata(call):
    record = await call.ask("GET", f"/threads/{call.thread}", user=call.proxy.alice)
    return record.body["metadata"] if record.ok else {}


@fault("sharing.search.all-owners", on=COUNT)
async def counts_only_its_own(call):
    found = await call.ask("POST", "/threads/search", call.body | {"limit": 100})
    ids = [thread["thread_id"] for thread in found.body]
    return await call.ask("POST", "/threads/count", {"ids": ids})


@fault("sharing.search.all-owners", on=(SEARCH, COUNT))
async def trims_the_task(call):
    if task := call.body.get("metadata", {}).get("taskId"):
        call.body["metadata"]["taskId"] = task.strip()
    return await call.forward()


@fault("sharing.search.conditions", on=(SEARCH, COUNT))
async def drops_the_action_beside_a_task(call):
    if "taskId" in call.body.get("metadata", {}):
        call.body["metadata"].pop("actionId", None)
    return await call.forward()


@fault("sharing.search.by-task-only", on=SEARCH)
async def finds_shared_threads_by_id(call):
    if "ids" not in call.body:
        return await call.forward()
    hers = await call.ask("POST", call.path, call.body, call.proxy.alice)
    return await rewriting(
        call, lambda own: own + [t for t in hers.body if "taskId" in t["metadata"]]
    )


@fault("sharing.read", on=HISTORY)
async def history_is_for_the_owner(call):
    return await call.forward() if await owns(call, call.thread) else Answer(200, [])


@fault("sharing.read", on="GET /threads/{id}/state/{id}")
async def a_checkpoint_is_for_the_owner(call):
    return await call.forward() if await owns(call, call.thread) else refusal(403)


async def treats_a_reader_as_the_owner(call):
    may_read = (await call.ask("GET", f"/threads/{call.thread}")).ok
    return await (as_alice(call) if may_read and await alices_metadata(call) else call.forward())


for route in (PATCH, WRITE, COPY, CANCEL):
    fault("sharing.owner-only.changes", on=route)(treats_a_reader_as_the_owner)
for route in (RUNS, REJOIN):
    fault("sharing.owner-only.runs", on=route)(treats_a_reader_as_the_owner)


@fault("sharing.blank", on=STATE)
async def shares_a_task_of_unicode_spaces(call):
    task = (await alices_metadata(call)).get("taskId") or ""
    return await (as_alice(call) if task.strip(" \t\n") else call.forward())


@fault("sharing.blank", on=COUNT)
async def counts_all_owners_for_an_empty_task(call):
    if call.body["metadata"].get("taskId") != "":
        return await call.forward()
    hers = await call.ask("POST", call.path, call.body, call.proxy.alice)
    return await rewriting(call, lambda own: own + hers.body)


@fault("sharing.follows-changes", on=HISTORY)
async def remembers_that_it_was_shared(call):
    if call.memory.get(call.thread):
        return await as_alice(call)
    answer = await call.forward()
    call.memory[call.thread] = answer.ok
    return answer


@fault("sharing.guests", on=GET)
@fault("sharing.guests", on=COUNT)
async def shares_with_guests(call):
    is_guest = (await call.ask("GET", "/me")).body["guest"]
    by_task = "taskId" in (call.body["metadata"] if call.body else await alices_metadata(call))
    return await (as_alice(call) if is_guest and by_task else call.forward())
