"""A thread's state and history."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot
from pydantic import BaseModel, BeforeValidator, Field

from threadproof.reference_impl import graphs, snapshots
from threadproof.reference_impl.business import runs, threads
from threadproof.reference_impl.business.threads import Thread
from threadproof.reference_impl.checkpoints.savers import RunSaver
from threadproof.reference_impl.refusals import Invalid, NotFound, Refusal, Unavailable
from threadproof.reference_impl.routes.base import Call, Routes
from threadproof.reference_impl.routes.fields import (
    AtCheckpoint,
    CheckpointRef,
    Limit,
    Object,
    Searchable,
    Storable,
    is_id,
)
from threadproof.reference_impl.runs.events import EventLog

routes = Routes()


def config_for(call: Call, thread_id: str, coordinates: dict[str, Any]) -> RunnableConfig:
    return {"configurable": {**coordinates, "thread_id": thread_id, "user_id": call.caller.name}}


@contextmanager
def as_invalid_input() -> Iterator[None]:
    """A graph's reducers and channels say in any way they like that a value does not fit."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        raise Invalid(f"The graph can't take this: {type(error).__name__}: {error}") from None


async def require_checkpoint(call: Call, thread: Thread, coordinates: dict[str, Any]) -> None:
    """From a checkpoint that it can't find, LangGraph starts afresh, and that becomes the head."""
    if "checkpoint_id" in coordinates:
        config = config_for(call, thread.id, coordinates)
        if not await call.realm.saver(thread).aget_tuple(config):
            raise NotFound("Checkpoint not found.")


class Selection(BaseModel):
    select: list[str] = Field(default_factory=list)

    def of(self, snapshot: StateSnapshot, with_messages: bool = True) -> dict[str, Any]:
        state = snapshots.state_json(snapshot, with_messages)
        if not self.select:
            return state
        chosen: dict[str, Any] = {}
        for name in self.select:
            field, _, channel = name.partition(".")
            if field not in state or (channel and field != "values"):
                raise Invalid(f"select: a state has no field {name}")
            if not channel:
                chosen[field] = state[field]
            elif isinstance(state["values"], dict) and channel in state["values"]:
                chosen.setdefault("values", {})[channel] = state["values"][channel]
        return chosen


class StateQuery(Selection):
    subgraphs: bool = False


class StateAtCheckpoint(StateQuery, AtCheckpoint):
    pass


async def _state(call: Call, coordinates: dict[str, Any], options: StateQuery) -> Any:
    thread = await call.realm.readable(call.caller, call.thread_id)
    config = config_for(call, thread.id, coordinates)
    snapshot = await call.realm.graph_of(thread).aget_state(config, subgraphs=options.subgraphs)
    if "checkpoint_id" in coordinates and snapshot.created_at is None:
        raise NotFound("Checkpoint not found.")
    return options.of(snapshot)


@routes.add("GET", "/threads/{thread_id}/state")
async def get_state(call: Call, query: StateQuery) -> Any:
    """Get the newest state."""
    return await _state(call, {}, query)


@routes.add("POST", "/threads/{thread_id}/state/checkpoint")
async def get_state_at(call: Call, body: StateAtCheckpoint) -> Any:
    """Get the state at a checkpoint, of the graph or of a subgraph."""
    return await _state(call, body.coordinates(), body)


@routes.add("GET", "/threads/{thread_id}/state/{checkpoint_id}")
async def get_state_by_id(call: Call, query: StateQuery) -> Any:
    """Get the state at a checkpoint of the root graph."""
    if not is_id(checkpoint_id := call.request.path_params["checkpoint_id"]):
        raise NotFound("Checkpoint not found.")
    return await _state(call, {"checkpoint_id": checkpoint_id}, query)


class StateWrite(AtCheckpoint):
    values: Storable[Any] = None
    as_node: str | None = None


@routes.add("POST", "/threads/{thread_id}/state")
async def update_state(call: Call, body: StateWrite) -> Any:
    """Write to the state as a node would. Refused while a run holds the thread."""
    realm, coordinates = call.realm, body.coordinates()
    thread = await realm.owned(call.caller, call.thread_id)
    await require_checkpoint(call, thread, coordinates)
    call.will_store()
    result: RunnableConfig | Refusal = Unavailable("The update could not be finished. Try again.")

    async def update(saver: RunSaver, _: EventLog) -> str | None:
        nonlocal result
        graph, config = graphs.bind(realm.graph, saver), config_for(call, thread.id, coordinates)
        try:
            with as_invalid_input():
                result = await graph.aupdate_state(config, body.values, body.as_node)
        except Refusal as refusal:
            result = refusal
            return None
        if thread.resting_status != "interrupted":
            return "idle"
        still_paused = (await graph.aget_state(config_for(call, thread.id, {}))).next
        return "interrupted" if still_paused else "idle"

    run = realm.runner.new_run(thread.owner, thread.id, runs.STATE_UPDATE)
    live = await realm.runner.start(run, update, {})
    await live.ended.wait()
    if live.stop_reason == "deleted":
        raise threads.no_such_thread()
    if isinstance(result, Refusal):
        raise result
    checkpoint = snapshots.checkpoint_json(result) or {}
    return {
        "checkpoint": checkpoint,
        "checkpoint_id": checkpoint["checkpoint_id"],
        "configurable": checkpoint,
    }


def _any_cursor(value: Any) -> Any:
    """The SDKs send an id, a checkpoint, or a whole config."""
    if isinstance(value, dict):
        return value.get("configurable", value)
    return {"checkpoint_id": value}


class HistoryQuery(Selection):
    limit: Limit = 10
    before: Searchable[str] | None = None


class HistoryRequest(Selection, AtCheckpoint):
    limit: Limit = 10
    before: Annotated[CheckpointRef, BeforeValidator(_any_cursor)] = CheckpointRef()
    metadata: Searchable[Object] | None = None


@routes.add("POST", "/threads/{thread_id}/history")
async def get_history(call: Call, body: HistoryRequest) -> Any:
    """List past states, newest first. Under /api, only the first entry has `messages`."""
    thread = await call.realm.readable(call.caller, call.thread_id)
    cursor = body.before.checkpoint_id
    history = call.realm.graph_of(thread).aget_state_history(
        config_for(call, thread.id, body.coordinates()),
        filter=body.metadata,
        before={"configurable": {"checkpoint_id": cursor}} if cursor else None,
        limit=body.limit,
    )
    with as_invalid_input():
        found = [snapshot async for snapshot in history]
    brief = call.request.scope["under_api"]
    return [body.of(snapshot, not (brief and age)) for age, snapshot in enumerate(found)]


@routes.add("GET", "/threads/{thread_id}/history")
async def get_history_by_query(call: Call, query: HistoryQuery) -> Any:
    """List past states, newest first."""
    return await get_history(call, HistoryRequest.model_validate(vars(query)))
