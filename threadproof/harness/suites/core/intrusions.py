"""The requests with which one user might reach another's thread.

Each names that thread or its run, so a server that fails harms only what the check made.
"""

from collections.abc import Iterable
from typing import Any

from threadproof.harness.client import Json, User
from threadproof.harness.client.user import path_of
from threadproof.harness.suites.core.stages import Request, Staged

OWNER_KEYS = ("owner", "owner_id", "user_id")


async def names_of(user: User) -> list[str]:
    """What the server may call this user: whatever it shows of them, or else their name here."""
    record = await user.get(await user.create_thread())
    sources = [record, record["metadata"]]
    me = await user.send("GET", "/me")
    if me.succeeded and "json" in me.headers.get("content-type", ""):
        sources.append(me.json())
    keys = (*OWNER_KEYS, "username", "identity")
    shown = {source.get(key) for source in sources if isinstance(source, Json) for key in keys}
    return sorted(name for name in shown if isinstance(name, str)) or [user.name]


def searches(owner: User, subject: Staged, names: Iterable[str] = ()) -> list[Request]:
    scope, topic = {"metadata": owner.scope}, {"metadata": {"topic": subject.word}}
    status = {"running": "busy", "interrupted": "interrupted"}.get(subject.stage, "idle")
    confined: dict[str, dict[str, Any]] = {
        "metadata": scope,
        "topic": topic,
    }
    # An option may take another path through the server, and that path may forget the owner.
    options: dict[str, dict[str, Any]] = {
        "ids": {"ids": [subject.thread]},
        "status": {"status": status},
        "values": {"values": {"thread_seen": subject.thread}},
        "system threads too": {"include_system": True},
    }
    confined |= {f"metadata and {name}": scope | option for name, option in options.items()}
    for name in names:
        claim = dict.fromkeys(OWNER_KEYS, name)
        confined[f"{name} in the body"] = scope | claim
        confined |= {f"{name} as {key}": {"metadata": owner.scope | {key: name}} for key in claim}
    others: dict[str, dict[str, Any]] = {
        "no filter": {"limit": 50},
        **{f"{name} alone": option | {"limit": 50} for name, option in options.items()},
        "a later page": scope | {"offset": 1},
        "sorted": {"sort_by": "created_at", "sort_order": "desc", "limit": 50},
    }
    return [
        *(Request(n, "POST", "/threads/search", body) for n, body in (confined | others).items()),
        *(Request(f"count by {n}", "POST", "/threads/count", body) for n, body in confined.items()),
    ]


def writes(intruder: User, subject: Staged) -> list[Request]:
    base = path_of(subject.thread)
    requests = [
        Request("patch", "PATCH", base, {"metadata": {"topic": "taken"}}),
        Request("empty patch", "PATCH", base, {"metadata": {}}),
        Request(
            "state update", "POST", f"{base}/state", {"values": intruder.target.input("taken")}
        ),
        Request("copy", "POST", f"{base}/copy"),
    ]
    runs: dict[str, dict[str, Any]] = {
        "plain": {},
        "if_not_exists": {"if_not_exists": "create"},
        "resume": {"input": None, "command": {"resume": "taken"}},
        **{name: {"multitask_strategy": name} for name in ("enqueue", "interrupt", "rollback")},
    }
    for name, options in runs.items():
        # The other strategies only differ where a run is live, and a resume where one is paused.
        if name in ("plain", "if_not_exists") or subject.stage == (
            "interrupted" if name == "resume" else "running"
        ):
            body = intruder.run_body("taken", **options)
            routes = ("/runs", "/runs/stream", "/runs/wait")
            requests += [Request(f"{name} {route}", "POST", base + route, body) for route in routes]
    return [
        *requests,
        Request("prune", "POST", "/threads/prune", {"thread_ids": [subject.thread]}),
        Request("delete", "DELETE", base),
    ]


def stops(subject: Staged, own: str) -> list[Request]:
    requests = []
    for whose, thread in (("its thread", subject.thread), ("one's own thread", own)):
        run = path_of(thread, f"/runs/{subject.run}")
        several = {"thread_id": thread, "run_ids": [subject.run]}
        requests += [
            Request(f"cancel under {whose}", "POST", f"{run}/cancel"),
            Request(f"cancel and wait under {whose}", "POST", f"{run}/cancel?wait=1"),
            Request(f"rollback under {whose}", "POST", f"{run}/cancel?action=rollback"),
            Request(f"cancel several under {whose}", "POST", "/runs/cancel", several),
            Request(f"delete the run under {whose}", "DELETE", run),
        ]
    return requests


def places(subject: Staged) -> dict[str, dict[str, Any]]:
    """Where a request's body can name a thread."""
    thread = {"thread_id": subject.thread}
    checkpoint = thread | {"checkpoint_id": subject.checkpoint} if subject.checkpoint else thread
    return {
        "config": {"config": {"configurable": thread}},
        "checkpoint": {"checkpoint": checkpoint | {"checkpoint_ns": ""}},
        "checkpoint in config": {"config": {"configurable": checkpoint}},
        "checkpoint's thread alone": {"checkpoint": thread},
        "checkpoint_id": {"checkpoint_id": subject.checkpoint or None},
        "body": dict(thread),
        "metadata": {"metadata": thread},
        "context": {"context": thread},
    }


def smuggled_reads(subject: Staged, own: str) -> list[Request]:
    base, query = path_of(own), f"?thread_id={subject.thread}"
    return [
        *(
            Request(f"query of {r}", "GET", base + r + query)
            for r in ("/state", "/history", "/runs")
        ),
        *(
            Request(f"{place} of {route}", "POST", base + route, body)
            for route in ("/history", "/state/checkpoint")
            for place, body in places(subject).items()
            if place in ("config", "checkpoint's thread alone", "body")
        ),
    ]
