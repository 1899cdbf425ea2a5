"""Starting, following, listing and cancelling runs, with a thread or without."""

import uuid
from typing import Any, Literal

from pydantic import BaseModel, Field
from starlette.responses import Response

from threadproof.reference_impl import clock, graphs, jsontext
from threadproof.reference_impl.business import filters, runs, threads
from threadproof.reference_impl.business.runs import Run
from threadproof.reference_impl.checkpoints.savers import RunSaver
from threadproof.reference_impl.refusals import Conflict, Invalid, NotFound
from threadproof.reference_impl.routes.assistants import require_assistant
from threadproof.reference_impl.routes.base import Call, Routes, reply
from threadproof.reference_impl.routes.fields import Paging, is_id, selected
from threadproof.reference_impl.routes.following import Follower, path_of
from threadproof.reference_impl.routes.run_requests import RunRequest, StreamMode
from threadproof.reference_impl.routes.state import require_checkpoint
from threadproof.reference_impl.runs import streaming
from threadproof.reference_impl.runs.events import EventLog

routes = Routes()
RunField = Literal[
    "run_id",
    "thread_id",
    "assistant_id",
    "created_at",
    "updated_at",
    "status",
    "metadata",
    "kwargs",
    "multitask_strategy",
]


def run_json(run: Run) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "thread_id": run.thread_id,
        "assistant_id": graphs.ASSISTANT_ID,
        "created_at": clock.iso(run.created),
        "updated_at": clock.iso(run.updated),
        "status": run.status,
        "metadata": jsontext.stored(run.metadata),
        "kwargs": jsontext.stored(run.kwargs),
        "multitask_strategy": run.strategy,
    }


async def start_run(
    call: Call, thread_id: str | None, body: RunRequest, default_modes: list[StreamMode]
) -> Follower:
    realm, owner = call.realm, call.caller.name
    require_assistant(body.assistant_id)
    stored = {"metadata": filters.checked_text(body.metadata), "kwargs": body.kwargs_text()}
    coordinates = body.coordinates()
    if coordinates["checkpoint_ns"]:
        raise Invalid("A run starts from a checkpoint of the root graph, not of a subgraph.")
    if "checkpoint_id" in coordinates:
        if thread_id is None:
            raise Invalid("A run without a thread has no checkpoint to start from.")
        await require_checkpoint(call, await realm.owned(call.caller, thread_id), coordinates)
    call.will_store()

    temporary = thread_id is None and body.on_completion == "delete"
    if thread_id is None:
        new = realm.new_thread(owner, str(uuid.uuid4()), {})
        thread_id = (await (realm.create_temporary if temporary else realm.create)(new)).id
    elif body.if_not_exists == "create":
        try:
            await realm.create(realm.new_thread(owner, thread_id, {}), keep_existing=True)
        except Conflict:
            raise threads.no_such_thread() from None

    run = realm.runner.new_run(owner, thread_id, body.multitask_strategy, **stored)
    invocation = body.invocation(run, default_modes)

    async def work(saver: RunSaver, log: EventLog) -> str:
        return await streaming.stream(graphs.bind(realm.graph, saver), invocation, log)

    live = await realm.runner.start(run, work, body.labels())
    return Follower(call, live.record, discard_thread=temporary)


def _thread_id(call: Call) -> str | None:
    return call.thread_id if "thread_id" in call.request.path_params else None


@routes.add("POST", "/runs/stream")
@routes.add("POST", "/threads/{thread_id}/runs/stream")
async def stream_run(call: Call, body: RunRequest) -> Response:
    """Start a run and stream its events."""
    follower = await start_run(call, _thread_id(call), body, ["values"])
    return follower.stream(-1, (), body.on_disconnect == "cancel")


@routes.add("POST", "/runs/wait")
@routes.add("POST", "/threads/{thread_id}/runs/wait")
async def wait_for_run(call: Call, body: RunRequest) -> Response:
    """Start a run and give its final values."""
    follower = await start_run(call, _thread_id(call), body, ["values"])
    return follower.answer(body.on_disconnect == "cancel")


@routes.add("POST", "/runs")
@routes.add("POST", "/threads/{thread_id}/runs")
async def create_run(call: Call, body: RunRequest) -> Response:
    """Start a run in the background."""
    run = (await start_run(call, _thread_id(call), body, ["values"])).run
    return reply(run_json(run), headers={"content-location": path_of(run)})


class RunList(Paging):
    status: Literal["pending", "running", "success", "error", "interrupted", "timeout"] | None = (
        None
    )
    select: list[RunField] = Field(default_factory=list)


def _noticed(call: Call, run: Run) -> Run:
    if run.lease is not None:
        call.realm.runner.needs_keeper.set()  # its process may have died
    return run


@routes.add("GET", "/threads/{thread_id}/runs")
async def list_runs(call: Call, query: RunList) -> Any:
    """List a thread's runs, newest first."""
    found = await call.realm.database.run(
        runs.newest_first, call.caller.name, call.thread_id, query.status, query.limit, query.offset
    )
    return [selected(run_json(_noticed(call, run)), query.select) for run in found]


async def _named_run(call: Call) -> Run:
    run_id = call.request.path_params["run_id"]
    where = (call.caller.name, call.thread_id, run_id)
    if not is_id(run_id) or not (run := await call.realm.database.run(runs.get, *where)):
        raise NotFound("Run not found.")
    return _noticed(call, run)


@routes.add("GET", "/threads/{thread_id}/runs/{run_id}")
async def get_run(call: Call) -> Any:
    """Get a run's record."""
    return run_json(await _named_run(call))


@routes.add("DELETE", "/threads/{thread_id}/runs/{run_id}")
async def delete_run(call: Call) -> Response:
    """Delete a finished run's record. What it wrote to the state stays."""
    run = await _named_run(call)
    if run.lease is not None:
        raise Conflict("The run has not ended. Cancel it first.")
    await call.realm.database.transact(runs.delete, run.id)
    call.realm.runner.replays.forget(run.id)
    return Response(status_code=204)


class Join(BaseModel):
    cancel_on_disconnect: bool = False


@routes.add("GET", "/threads/{thread_id}/runs/{run_id}/join")
async def join_run(call: Call, query: Join) -> Response:
    """Wait for a run to end, and give its final values."""
    return Follower(call, await _named_run(call)).answer(query.cancel_on_disconnect)


class Rejoin(Join):
    stream_mode: list[StreamMode] = Field(default_factory=list)


@routes.add("GET", "/threads/{thread_id}/runs/{run_id}/stream")
async def rejoin_run(call: Call, query: Rejoin) -> Response:
    """Stream a run's events after `Last-Event-ID`, or from the first."""
    follower = Follower(call, await _named_run(call))
    last_seen = call.request.headers.get("last-event-id", "").strip()
    try:
        after = -1 if last_seen in ("", "-") else int(last_seen)
    except ValueError:
        raise Invalid("Last-Event-ID is not an id from this stream.") from None
    return follower.stream(after, query.stream_mode, query.cancel_on_disconnect)


class Cancel(BaseModel):
    wait: bool = False
    action: Literal["interrupt", "rollback"] = "interrupt"


@routes.add("POST", "/threads/{thread_id}/runs/{run_id}/cancel")
async def cancel_run(call: Call, query: Cancel) -> Response:
    """Stop a run. `rollback` also takes back what it wrote, and deletes its record."""
    follower = Follower(call, await _named_run(call))
    if follower.run.lease is None and query.action == "rollback":
        raise Conflict("The run has ended, so it can't be rolled back.")
    await follower.cancel(query.action)
    ended = query.wait and await follower.has_ended()
    return Response(status_code=204 if ended else 202)
