"""A graph that does what the probe graph doesn't. The input's `job` picks its path."""

import asyncio
import operator
from collections import deque
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store, get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

NOT_JSON = {
    "decimal": Decimal("19.90"),
    "bytes": b"\x00\xff",
    "deque": deque([1, 2]),
    "path": Path("/reports/june"),
    "duration": timedelta(seconds=90),
    "time": datetime(2027, 1, 2, tzinfo=UTC),
    "keyed by tuple": {(1, 2): "cell"},
}


class State(TypedDict, total=False):
    job: str
    value: Any
    Value: Any
    steps: Annotated[list[Any], operator.add]


def keep(state):
    return {"steps": ["kept"]}


def make(state):
    return {"value": NOT_JSON[state["value"]]}


def tell(state):
    """Streams what can't be stored: a huge integer, and half of a character."""
    get_stream_writer()({"huge": 2**80, "half": "a\ud83d"})


def confirm(state):
    return {"steps": [interrupt("sure?")]}


inner = StateGraph(State).add_node(confirm).add_edge(START, "confirm").compile()


def blocking(state):
    store, namespace = get_store(), ("notes", state["value"])
    store.put(namespace, "note", {"text": state["value"]})
    confirmed = inner.invoke({})["steps"]
    return {"steps": [*confirmed, store.get(namespace, "note").value["text"]]}


async def recall(state):
    found = await get_store().aget(("notes", state["value"]), "note")
    return {"steps": [found and found.value["text"]]}


async def _hang_if(asked):
    if asked:
        get_stream_writer()("hanging")
        await asyncio.sleep(600)


async def ask(state):
    reply = interrupt("go on?")
    await _hang_if(reply == "hang here")
    return {"steps": [reply]}


async def finish(state):
    await _hang_if(state["steps"][-1] == "hang later")
    return {"steps": ["finished"]}


builder = StateGraph(State)
for node in (keep, make, tell, blocking, recall, ask, finish):
    builder.add_node(node)
builder.add_conditional_edges(START, lambda state: state["job"])
builder.add_edge("ask", "finish")

# The server must put its own saver in the place of this one.
compiled = builder.compile(checkpointer=InMemorySaver())
