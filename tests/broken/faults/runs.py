import asyncio

from tests.broken.proxy import Answer, refusal
from tests.broken.registry import fault
from tests.broken.tricks import (
    CANCEL,
    JOIN,
    RUN,
    RUNS,
    SEARCH,
    START,
    STATE,
    STREAM,
    WAIT,
    done,
    editing,
    ignoring,
    nth,
)


@fault("runs.background", on=RUN, timeout=3)
async def a_run_stays_running(call):
    return await editing(call, lambda run: run.update(status="running"))


@fault("runs.wait", on=WAIT)
@fault("runs.join", "runs.threadless.background", on=JOIN)
async def answers_without_the_last_message(call):
    return await editing(call, lambda values: values["messages"].pop())


@fault("runs.list", on=RUNS)
async def the_run_list_ignores_offset(call):
    return await ignoring(call, "offset")


@fault("runs.get.own-thread", on=RUN)
async def finds_a_run_by_its_id_alone(call):
    return call.memory.setdefault(call.path.split("/")[-1], await call.forward())


@fault("runs.metadata", on=STREAM)
async def drops_run_metadata(call):
    return await ignoring(call, "metadata")


@fault("runs.failure", "streams.outcome", on=RUN)
async def records_a_failure_as_success(call):
    def flatter(run):
        run["status"] = run["status"].replace("error", "success")

    return await editing(call, flatter)


@fault("runs.failure.reported", on=WAIT)
async def wait_hides_a_failure(call):
    await call.forward()
    return Answer(200, {"messages": []})


@fault("runs.threadless", on="POST /runs/wait")
async def threadless_runs_share_a_thread(call):
    said = call.memory.setdefault("said", [])
    said += call.body["input"]["messages"]
    call.body["input"]["messages"] = said
    return await call.forward()


@fault("runs.if-not-exists", on=START)
async def always_makes_the_thread(call):
    call.body["if_not_exists"] = "create"
    return await call.forward()


@fault("runs.busy", on=SEARCH)
async def search_never_says_busy(call):
    return await editing(call, lambda thread: thread.update(status="idle"))


@fault("assistants.read", on="POST /assistants/search")
async def lists_no_assistant(call):
    return Answer(200, [])


@fault("runs.cancel.stops", on=CANCEL, timeout=3)
async def acknowledges_a_cancel_and_runs_on(call):
    return done()


@fault("runs.cancel.wait", on=CANCEL)
async def cancel_does_not_wait(call):
    return done() if call.query.get("wait") == "1" else await call.forward()


@fault("runs.cancel.rollback", on=CANCEL)
async def ignores_rollback(call):
    return await ignoring(call, "action")


@fault("runs.cancel.only-that", "runs.cancel.queued", on=CANCEL)
async def cancels_every_run_of_the_thread(call):
    for run in (await call.ask("GET", f"/threads/{call.thread}/runs")).body:
        await call.ask("POST", f"/threads/{call.thread}/runs/{run['run_id']}/cancel")
    return done()


@fault("runs.disconnect.cancel", on=STREAM, timeout=3, heartbeat=0.1)
async def never_cancels_on_disconnect(call):
    call.body["on_disconnect"] = "continue"
    return await call.forward()


@fault("runs.disconnect.wait", on=RUNS)
async def a_run_dies_with_the_wait_for_it(call):
    answer = await call.forward()
    for run in answer.body if answer.ok else []:
        if run["status"] == "running":
            call.path, call.method = f"{call.path}/{run['run_id']}/cancel", "POST"
            call.query = {"wait": "1"}
            await call.forward()
    return answer


@fault("runs.disconnect.wait-cancel", on=WAIT, timeout=3, heartbeat=0.1)
async def a_wait_never_cancels_on_disconnect(call):
    call.path = call.path.removesuffix("/wait")
    await ignoring(call, "on_disconnect")

    async def white_space():
        while True:
            yield b"\n"
            await asyncio.sleep(0.05)

    return Answer(chunks=white_space())


@fault("runs.disconnect.continue", on=STREAM)
async def always_cancels_on_disconnect(call):
    call.body["on_disconnect"] = "cancel"
    return await call.forward()


async def swapping(call, asked, used):
    if call.body.get("multitask_strategy") == asked:
        call.body["multitask_strategy"] = used
    return await call.forward()


@fault("multitask.reject", on=START)
async def background_runs_are_never_rejected(call):
    return await swapping(call, "reject", "enqueue")


@fault("multitask.enqueue", on=STREAM)
async def enqueue_interrupts(call):
    return await swapping(call, "enqueue", "interrupt")


@fault("multitask.interrupt", on=WAIT)
async def interrupt_rolls_back(call):
    return await swapping(call, "interrupt", "rollback")


@fault("multitask.rollback", on=STREAM)
async def rollback_interrupts(call):
    return await swapping(call, "rollback", "interrupt")


@fault("multitask.race", on=STATE)
async def the_last_writer_wins(call):
    def forget(state):
        del state["values"].get("messages", [])[:-2]

    return await editing(call, forget)


@fault("multitask.other-threads", on=STREAM)
async def one_run_for_each_user(call):
    return refusal(409) if nth(call, 2) else await call.forward()


@fault("multitask.enqueue", on="GET /threads/{id}/runs/{id}/join")
async def joining_a_queued_run_answers_at_once(call):
    return await call.ask("GET", f"/threads/{call.thread}/state")
