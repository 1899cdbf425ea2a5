"""The list of deliberately broken servers. Each file in faults/ adds to it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Fault:
    name: str
    clause: str
    behaviour: Callable
    settings: dict


_faults = []


def fault(*clauses, on=(), **settings):
    """Declare `async def f(call) -> Answer` to be a server that must fail these clauses.

    `on` names the routes that it handles, such as "GET /threads/{id}"; by default all of them.
    `settings` change the target, such as `timeout=2` for a fault that hangs.
    """
    routes = [on] if isinstance(on, str) else on

    def register(function):
        async def behaviour(call):
            return await (function(call) if not routes or call.route in routes else call.forward())

        _faults.extend(Fault(function.__name__, name, behaviour, settings) for name in clauses)
        return function

    return register


def all_faults():
    for file in sorted(Path(__file__).with_name("faults").glob("*.py")):
        importlib.import_module(f"tests.broken.faults.{file.stem}")
    return _faults
