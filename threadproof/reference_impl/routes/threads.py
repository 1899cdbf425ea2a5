"""Create, get, patch, delete, copy, search and count."""

import json
import logging
import uuid
from typing import Annotated, Any, Literal

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.types import StateUpdate
from pydantic import BaseModel, ConfigDict, Field
from starlette.background import BackgroundTask
from starlette.responses import Response

from threadproof.reference_impl import clock, graphs, jsontext, limits
from threadproof.reference_impl.business import filters, search, threads
from threadproof.reference_impl.business.threads import Thread
from threadproof.reference_impl.checkpoints import copying
from threadproof.reference_impl.checkpoints.savers import ThreadSaver
from threadproof.reference_impl.realm import Phases, Seed
from threadproof.reference_impl.routes.base import Call, Routes, reply
from threadproof.reference_impl.routes.fields import (
    Id,
    Object,
    Paging,
    Storable,
    Text,
    Unsupported,
    is_id,
    selected,
)
from threadproof.reference_impl.routes.state import as_invalid_input, config_for

routes = Routes()
log = logging.getLogger("threadproof")
ThreadField = Literal[
    "thread_id",
    "created_at",
    "updated_at",
    "metadata",
    "status",
    "config",
    "context",
    "values",
    "interrupts",
]


def thread_json(thread: Thread) -> dict[str, Any]:
    return {
        "thread_id": thread.id,
        "created_at": clock.iso(thread.created),
        "updated_at": clock.iso(thread.updated),
        "metadata": jsontext.stored(thread.metadata),
        "status": thread.status,
        "config": {},
        "context": {},
        "values": {},
        "interrupts": {},
    }


class Update(BaseModel):
    values: Storable[Any] = None
    as_node: str
    command: Unsupported = None


class Superstep(BaseModel):
    updates: list[Update]


class ThreadCreate(BaseModel):
    thread_id: Id | None = None
    metadata: Object = Field(default_factory=dict)
    if_exists: Literal["raise", "do_nothing"] = "raise"
    initialize_checkpoint: bool = False
    supersteps: Annotated[list[Superstep], Field(max_length=limits.PAGE_SIZE)] | None = None
    ttl: Unsupported = None


@routes.add("POST", "/threads")
async def create_thread(call: Call, body: ThreadCreate) -> Response:
    """Create a thread. Unless asked for a checkpoint, this writes the business record only."""
    realm, phases = call.realm, Phases()
    new = realm.new_thread(call.caller.name, body.thread_id or str(uuid.uuid4()), body.metadata)
    call.will_store()
    seed = _seed(call, body, new.row["id"])
    keep_existing = body.if_exists == "do_nothing" and body.thread_id is not None
    thread = await realm.create(new, keep_existing, seed, phases)

    times = phases.milliseconds.items()
    timing = ", ".join(f"{phase};dur={duration:.2f}" for phase, duration in times)
    response = reply(thread_json(thread), headers={"server-timing": timing})
    checkpointer = realm.backend_of(thread.owner).kind if seed else "deferred"
    response.background = BackgroundTask(_log_timing, realm.database.kind, checkpointer, phases)
    return response


async def _log_timing(metadata_store: str, checkpointer: str, phases: Phases) -> None:
    """Async, or Starlette would hand it to a thread."""
    log.info(
        "GATEWAY_OPERATION_TIMING operation=thread_create metadata_store=%s checkpointer=%s %s",
        metadata_store,
        checkpointer,
        " ".join(f"{phase}_ms={duration:.2f}" for phase, duration in phases.milliseconds.items()),
    )


def _seed(call: Call, body: ThreadCreate, thread_id: str) -> Seed | None:
    if not body.supersteps and not body.initialize_checkpoint:
        return None
    config = config_for(call, thread_id, {"checkpoint_ns": ""})

    async def seed(saver: ThreadSaver) -> None:
        if not body.supersteps:
            await saver.aput(config, empty_checkpoint(), {"source": "input", "step": -1}, {})
            return
        steps = [
            [StateUpdate(update.values, update.as_node) for update in step.updates]
            for step in body.supersteps
        ]
        with as_invalid_input():
            await graphs.bind(call.realm.graph, saver).abulk_update_state(config, steps)

    return seed


class ThreadFilter(BaseModel):
    # A filter that is not understood must not be taken for one that was applied.
    model_config = ConfigDict(extra="forbid")

    metadata: Object = Field(default_factory=dict)
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    ids: Annotated[list[Text], Field(max_length=limits.IDS_IN_FILTER)] | None = None
    title: Text | None = None
    include_system: bool = False
    values: Unsupported = None
    owner: Any = Field(None, description="Has no effect: the server decides the owner.")
    user_id: Any = Field(None, description="Has no effect: the server decides the owner.")

    def for_caller(self, call: Call) -> search.Filter:
        filters.checked_text(self.metadata)
        filters.checked_text({"title": self.title})
        ids = None if self.ids is None else [name for name in self.ids if is_id(name)]
        return search.Filter(
            call.caller.name,
            self.metadata,
            call.realm.share_by,
            self.status,
            ids,
            self.title,
            self.include_system,
        )


class ThreadSearch(ThreadFilter, Paging):
    sort_by: Literal["updated_at", "created_at", "status", "thread_id"] = "updated_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[ThreadField] | None = None
    extract: Unsupported = None


@routes.add("POST", "/threads/search")
async def search_threads(call: Call, body: ThreadSearch) -> Any:
    """List the threads that match every filter."""
    page = search.Page(body.limit, body.offset, body.sort_by, body.sort_order == "desc")
    found = await call.realm.database.run(search.search, body.for_caller(call), page)
    return [selected(thread_json(call.realm.noticed(thread)), body.select) for thread in found]


@routes.add("POST", "/threads/count")
async def count_threads(call: Call, body: ThreadSearch) -> int:
    """Count what a search would list, whatever its paging."""
    return await call.realm.database.run(search.count, body.for_caller(call))


class ThreadGet(BaseModel):
    include_state: bool = False


@routes.add("GET", "/threads/{thread_id}")
async def get_thread(call: Call, query: ThreadGet) -> Any:
    """Get a thread's record. `values` is empty without `include_state`."""
    thread = await call.realm.readable(call.caller, call.thread_id)
    if not query.include_state:
        return thread_json(thread)
    state = await call.realm.graph_of(thread).aget_state(copying.config_at(thread.id))
    interrupts = {task.id: task.interrupts for task in state.tasks if task.interrupts}
    return {**thread_json(thread), "values": state.values, "interrupts": interrupts}


class ThreadPatch(BaseModel):
    metadata: Object = Field(default_factory=dict)
    ttl: Unsupported = None


@routes.add("PATCH", "/threads/{thread_id}")
async def patch_thread(call: Call, body: ThreadPatch) -> Any:
    """Merge top-level keys into a thread's metadata."""
    realm = call.realm
    filters.checked_text(body.metadata)
    call.will_store()
    arguments = (call.caller.name, call.thread_id, body.metadata, realm.share_by)
    return thread_json(await realm.database.transact(threads.patch, *arguments))


@routes.add("DELETE", "/threads/{thread_id}")
async def delete_thread(call: Call) -> Response:
    """Delete a thread with its runs and checkpoints."""
    realm, caller = call.realm, call.caller
    if not await realm.delete(caller.name, call.thread_id):
        if caller.guest or not await realm.checkpoint_only(caller, call.thread_id):
            raise threads.no_such_thread()
        await realm.backend_of(caller.name).delete(call.thread_id)
    return Response(status_code=204)


@routes.add("POST", "/threads/{thread_id}/copy")
async def copy_thread(call: Call) -> Any:
    """Copy a thread, with its history, under a new id."""
    realm = call.realm
    source = await realm.owned(call.caller, call.thread_id)
    call.will_store(len(source.metadata))
    new = realm.new_thread(source.owner, str(uuid.uuid4()), json.loads(source.metadata))
    if source.status == "interrupted":
        new.row.update(status="interrupted", resting_status="interrupted")

    async def copy_checkpoints(saver: ThreadSaver) -> None:
        await saver.backend.copy(source.state_key, saver.key)
        # A copy of a thread that was deleted meanwhile would have holes.
        if (await realm.owned(call.caller, source.id)).state_key != source.state_key:
            raise threads.no_such_thread()

    return thread_json(await realm.create(new, seed=copy_checkpoints if source.has_state else None))
