"""Loads the graph that the server offers, and binds it to one thread's storage."""

import copy
import importlib
import importlib.util
import sys
import uuid
from pathlib import Path
from types import ModuleType
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from threadproof.errors import InputError
from threadproof.reference_impl.checkpoints.savers import ThreadSaver

Graph = Pregel[Any, Any, Any, Any]
GRAPH_ID = "agent"
ASSISTANT_ID = str(uuid.uuid5(uuid.NAMESPACE_URL, f"threadproof:{GRAPH_ID}"))


def load(spec: str) -> Graph:
    """`spec` is FILE:NAME or MODULE:NAME, and names a builder or a compiled graph."""
    source, _, name = spec.rpartition(":")
    if not source or not name:
        raise InputError(f"The graph must be given as FILE:NAME, not {spec!r}.")
    try:
        found = getattr(_import(source), name)
        graph = found.compile() if isinstance(found, StateGraph) else found
    except Exception as error:
        raise InputError(f"Can't load the graph {spec}: {type(error).__name__}: {error}") from None
    if not isinstance(graph, Pregel):
        raise InputError(f"{spec} is a {type(graph).__name__}, not a StateGraph or compiled graph.")
    return graph


def _import(source: str) -> ModuleType:
    if not source.endswith(".py"):
        return importlib.import_module(source)
    file = Path(source).resolve()
    sys.path += [str(file.parent), str(Path.cwd())]  # for the file's own imports
    # Checkpoints name the classes in a state by module, so this name must be the same next time.
    name = f"served_{file.stem}" if file.stem in sys.modules else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def bind(graph: Graph, saver: ThreadSaver) -> Graph:
    """What compiling it on this saver would give, without the cost of compiling."""
    bound = copy.copy(graph)
    bound.checkpointer = saver
    bound.store = saver.backend.store
    if saver.backend.kind == "memory":
        bound.cache = None  # a node cache may be a file, and outlives a guest
    return bound
