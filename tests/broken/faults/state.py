import json
import uuid

from tests.broken.proxy import Answer, refusal
from tests.broken.registry import fault
from tests.broken.tricks import (
    HISTORY,
    RUNS,
    STATE,
    STREAM,
    WRITE,
    each_event,
    editing,
    ignoring,
    rewriting,
)


@fault("state.empty", on=HISTORY)
async def no_history_is_a_500(call):
    answer = await call.forward()
    return answer if answer.body else refusal(500)


@fault("state.turns", "state.long", on=STATE)
async def keeps_ten_messages(call):
    def trim(state):
        del state["values"]["messages"][:-10]

    return await editing(call, trim)


@fault("state.message-ids", on=HISTORY)
async def history_invents_ids(call):
    def rename(entry):
        for message in entry["values"].get("messages", []):
            message["id"] = str(uuid.uuid4())

    return await editing(call, rename)


@fault("state.text", "state.nul", on=STREAM)
async def cleans_messages(call):
    message = call.body["input"]["messages"][0]
    message["content"] = message["content"].replace("\u2028", "\n").replace("\0", "")
    return await call.forward()


@fault("state.write.before-first-run", "state.write.kept", on=WRITE)
async def acknowledges_a_write_and_drops_it(call):
    return Answer(200, {"checkpoint": {}})


@fault("state.at-checkpoint", on="GET /threads/{id}/state/{id}")
async def always_reads_the_head(call):
    return await call.ask("GET", f"/threads/{call.thread}/state")


@fault("state.fork", on=STREAM)
async def ignores_checkpoint_id(call):
    return await ignoring(call, "checkpoint_id")


@fault("state.command", on=STREAM)
async def a_resume_loses_its_update(call):
    if "resume" in call.body.get("command", {}):
        call.body["command"].pop("update", None)
    return await call.forward()


@fault("state.interrupt", on=STREAM)
async def resumes_with_text(call):
    if "command" in call.body:
        call.body["command"]["resume"] = str(call.body["command"]["resume"])
    return await call.forward()


@fault("state.breakpoint", on=STREAM)
async def ignores_breakpoints(call):
    return await ignoring(call, "interrupt_before")


@fault("state.subgraph", on=STREAM)
async def drops_namespaces(call):
    return await each_event(call, lambda _, event: [event._replace(name=event.mode)])


@fault("state.thread-id", on=STATE)
async def shows_the_graph_another_id(call):
    return await editing(call, lambda state: state["values"].update(thread_seen="internal"))


@fault("state.no-credentials", on=RUNS)
async def records_the_request_headers(call):
    return await editing(call, lambda run: run.update(config=call.user))


@fault("history.order", on=HISTORY)
async def skips_a_checkpoint(call):
    return await rewriting(call, lambda entries: entries[:12] + entries[13:])


@fault("history.limit", on=HISTORY)
async def limit_one_gives_two(call):
    call.body["limit"] = max(call.body["limit"], 2)
    return await call.forward()


@fault("history.cursor.id", "history.cursor.checkpoint", "history.cursor.config", on=HISTORY)
@fault("history.cursor.query", on="GET /threads/{id}/history")
async def ignores_the_cursor(call):
    return await ignoring(call, "before")


@fault("history.metadata", on=HISTORY)
async def ignores_a_history_filter(call):
    return await ignoring(call, "metadata")


@fault("history.metadata", on=HISTORY)
async def filters_only_the_first_page_of_history(call):
    return await (ignoring(call, "metadata") if "before" in call.body else call.forward())


@fault("history.root-only", on=HISTORY)
async def lists_subgraph_checkpoints(call):
    def mix_in(entries):
        inner = {**entries[0], "checkpoint": {"checkpoint_ns": "delegate:1", "checkpoint_id": "1"}}
        return [*entries, inner] if "delegate" in json.dumps(entries) else entries

    return await rewriting(call, mix_in)


@fault("history.final", on=HISTORY)
async def the_newest_entry_lags(call):
    call.body["limit"] += 1
    return await rewriting(call, lambda entries: entries[1:])
