"""LangGraph's state snapshots, in the shape that the SDKs read."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import PregelTask, StateSnapshot

_COORDINATES = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


def checkpoint_json(config: RunnableConfig | None) -> dict[str, Any] | None:
    if config is None:
        return None
    found = {"checkpoint_ns": "", "checkpoint_id": None, **config["configurable"]}
    return {name: found[name] for name in _COORDINATES if name in found}


def state_json(snapshot: StateSnapshot, with_messages: bool = True) -> dict[str, Any]:
    checkpoint = checkpoint_json(snapshot.config) or {}
    parent = checkpoint_json(snapshot.parent_config)
    return {
        "values": snapshot.values if with_messages else _without_messages(snapshot.values),
        "next": snapshot.next,
        "tasks": [_task_json(task) for task in snapshot.tasks],
        "interrupts": snapshot.interrupts,
        "metadata": snapshot.metadata or {},
        "created_at": snapshot.created_at,
        "checkpoint": checkpoint,
        "parent_checkpoint": parent,
        "checkpoint_id": checkpoint["checkpoint_id"],
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }


def _without_messages(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    return {channel: value for channel, value in values.items() if channel != "messages"}


def _task_json(task: PregelTask) -> dict[str, Any]:
    state = task.state
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": task.error and str(task.error),
        "interrupts": task.interrupts,
        "checkpoint": None if isinstance(state, StateSnapshot) else checkpoint_json(state),
        "state": state_json(state) if isinstance(state, StateSnapshot) else None,
        "result": task.result,
    }


def output_json(snapshot: StateSnapshot) -> Any:
    """What waiting for a run gives."""
    if snapshot.interrupts and isinstance(snapshot.values, dict):
        return {**snapshot.values, "__interrupt__": snapshot.interrupts}
    return snapshot.values
