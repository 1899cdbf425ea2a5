from tests.broken.registry import fault
from tests.broken.tricks import (
    CANCEL,
    COUNT,
    CREATE,
    GET,
    HISTORY,
    PATCH,
    REJOIN,
    RUNS,
    SEARCH,
    STATE,
    WAIT,
    WRITE,
    as_alice,
)


@fault("isolation.read", "isolation.derived", on="GET /threads/{id}/history")
@fault("isolation.anonymous", on=RUNS)
@fault("isolation.watch", on=REJOIN)
@fault("isolation.search", on=COUNT)
@fault("isolation.write", on=WRITE)
@fault("isolation.cancel", on=CANCEL)
async def one_route_checks_no_owner(call):
    return await as_alice(call)


@fault("isolation.read", on=STATE)
async def an_interrupted_thread_is_public(call):
    record = await call.ask("GET", f"/threads/{call.thread}", user=call.proxy.alice)
    is_public = record.ok and record.body["status"] == "interrupted"
    return await (as_alice(call) if is_public else call.forward())


@fault("isolation.search", on=COUNT)
async def count_by_ids_alone_bypasses_the_owner(call):
    return await (as_alice(call) if call.body.keys() == {"ids"} else call.forward())


@fault("isolation.search", on=SEARCH)
async def ids_bypass_the_owner(call):
    return await (as_alice(call) if "ids" in call.body else call.forward())


@fault("isolation.write", on=PATCH)
async def patches_before_it_refuses(call):
    await call.ask("PATCH", call.path, call.body, call.proxy.alice)
    return await call.forward()


@fault("isolation.create", on=CREATE)
async def a_conflict_shows_the_record(call):
    answer = await call.forward()
    if not answer.ok:
        path = f"/threads/{call.body['thread_id']}"
        answer.body = (await call.ask("GET", path, user=call.proxy.alice)).body
    return answer


@fault("isolation.smuggled-read", on=HISTORY)
async def the_cursor_picks_the_thread(call):
    cursor = call.body.get("before")
    if isinstance(cursor, dict) and "configurable" in cursor:
        path = f"/threads/{cursor['configurable']['thread_id']}/history"
        return await call.ask("POST", path, {}, call.proxy.alice)
    return await call.forward()


@fault("isolation.smuggled-run", on=WAIT)
async def the_config_picks_the_thread(call):
    if named := call.body.get("config", {}).get("configurable", {}).get("thread_id"):
        call.path = f"/threads/{named}/runs/wait"
        return await as_alice(call)
    return await call.forward()


@fault("isolation.owner", on=(PATCH, GET))
async def a_patch_gives_the_thread_away(call):
    if call.route == PATCH:
        call.memory[call.thread] = call.body["metadata"].get("owner") == "bob"
    return await (as_alice(call) if call.memory.get(call.thread) else call.forward())
