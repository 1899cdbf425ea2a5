"""Drives the graph for one run, and turns what it yields into the SDKs' events."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessageChunk
from langchain_core.runnables import RunnableConfig

from threadproof.reference_impl import snapshots
from threadproof.reference_impl.graphs import Graph
from threadproof.reference_impl.runs.events import EventLog

_Part = tuple[tuple[str, ...], str, Any]  # namespace, LangGraph's mode, data


@dataclass
class Invocation:
    input: Any
    config: RunnableConfig
    modes: frozenset[str] = frozenset()
    subgraphs: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # further arguments of `astream`


async def stream(graph: Graph, invocation: Invocation, log: EventLog) -> str:
    """Gives the status that the thread is left in."""
    status = "idle"
    announced: set[str | None] = set()
    async for namespace, mode, data in _parts(graph, invocation, log):
        if mode == "updates" and not namespace and "__interrupt__" in data:
            status = "interrupted"
        suffix = "".join(f"|{step}" for step in namespace)
        if mode == "messages":
            if "messages-tuple" in invocation.modes:
                log.add(f"messages{suffix}", data, "messages-tuple")
            if "messages" in invocation.modes:
                _add_cumulative(log, suffix, data[0], data[1], announced)
        elif mode in invocation.modes:
            log.add(mode + suffix, _public(mode, data), mode)
    return status


async def _parts(graph: Graph, invocation: Invocation, log: EventLog) -> AsyncIterator[_Part]:
    # Updates are always asked for, because they tell of an interrupt.
    modes = {mode.removesuffix("-tuple") for mode in invocation.modes - {"events"}} | {"updates"}
    arguments = (invocation.input, invocation.config)
    options = {"stream_mode": [*modes], "subgraphs": invocation.subgraphs, **invocation.options}
    as_events = "events" in invocation.modes
    source: Any = (graph.astream_events if as_events else graph.astream)(*arguments, **options)
    async with aclosing(source):
        async for part in source:
            if as_events:
                if part["event"] != "on_chain_stream" or part["parent_ids"]:
                    log.add("events", part, "events")
                    continue
                part = part["data"]["chunk"]
            yield part if invocation.subgraphs else ((), part[0], part[1])


def _add_cumulative(
    log: EventLog, suffix: str, message: Any, metadata: Any, announced: set[str | None]
) -> None:
    if message.id not in announced:
        announced.add(message.id)
        log.add(f"messages/metadata{suffix}", {message.id: {"metadata": metadata}}, "messages")
    if isinstance(message, BaseMessageChunk):
        log.add_partial(f"messages/partial{suffix}", message)
    else:
        log.add(f"messages/complete{suffix}", [message], "messages")


def _public(mode: str, data: Any) -> Any:
    """Checkpoint events carry whole configs, with LangGraph's internals in them."""
    if mode == "debug" and data["type"] == "checkpoint":
        return {**data, "payload": _public("checkpoints", data["payload"])}
    if mode != "checkpoints":
        return data
    checkpoint = snapshots.checkpoint_json(data["config"])
    parent = snapshots.checkpoint_json(data["parent_config"])
    return {
        **data,
        "config": {"configurable": checkpoint},
        "parent_config": parent and {"configurable": parent},
        "checkpoint": checkpoint,
        "parent_checkpoint": parent,
    }
