"""Clauses: the rules of the specification, each tied to the one check that proves it."""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, Literal

from threadproof.errors import InputError

SUITES = "threadproof.harness.suites"


Level = Literal["MUST", "SHOULD"]
AsyncCheck = Callable[..., Coroutine[Any, Any, None]]


@dataclass(frozen=True)
class Clause:
    id: str
    rule: str
    level: Level
    profile: str
    node: str  # where pytest finds its check: file::function


def clause(
    id: str, rule: str, level: Level = "MUST"
) -> Callable[[AsyncCheck], Callable[..., None]]:
    """Make an async test the check of a rule. Its profile is its folder under `suites/`.

    The test becomes a plain function that runs on the `check` fixture's event loop, so it does
    not depend on which async plugin, if any, the surrounding pytest run uses.
    """

    def decorate(test: AsyncCheck) -> Callable[..., None]:
        signature = inspect.signature(test)

        @functools.wraps(test)
        def run(**fixtures: Any) -> None:
            fixtures["check"].run(test(**{name: fixtures[name] for name in signature.parameters}))

        fixtures = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)
            for name in dict.fromkeys(["check", *signature.parameters])
        ]
        folder = test.__module__.removeprefix(f"{SUITES}.").partition(".")[0]
        profile = folder if test.__module__.startswith(SUITES) else "core"
        vars(run).update(
            __signature__=signature.replace(parameters=fixtures),
            clause=Clause(id, rule, level, profile, f"{inspect.getfile(test)}::{test.__name__}"),
        )
        return run

    return decorate


def clause_of(function: object) -> Clause | None:
    found = getattr(function, "clause", None)
    return found if isinstance(found, Clause) else None


@functools.cache
def catalogue() -> tuple[Clause, ...]:
    """Every packaged clause, in the order of the profiles and then of their files."""
    # Imported here, because every pytest run on the machine loads this module through the plugin.
    from threadproof.harness.target_model import PROFILES

    suites = importlib.import_module(SUITES)
    found = [
        known
        for module in pkgutil.walk_packages(suites.__path__, f"{SUITES}.")
        for member in vars(importlib.import_module(module.name)).values()
        if inspect.isfunction(member) and (known := clause_of(member))
    ]
    return tuple(sorted(found, key=lambda known: PROFILES.index(known.profile)))


def select(profiles: Iterable[str], patterns: Iterable[str] = ()) -> list[Clause]:
    """The profiles' clauses, narrowed to those that an id, a prefix or a glob names."""
    wanted = [known for known in catalogue() if known.profile in profiles]
    chosen: set[Clause] = set()
    for pattern in patterns:
        named = {
            known
            for known in catalogue()
            if fnmatchcase(known.id, pattern) or known.id.startswith(f"{pattern}.")
        }
        if not named:
            raise InputError(f"no clause is called {pattern!r}{_suggestion(pattern)}")
        if named.isdisjoint(wanted):
            profile = min(known.profile for known in named)
            raise InputError(f"{pattern} needs the profile {profile!r}, which the target lacks")
        chosen |= named
    return [known for known in wanted if known in chosen or not chosen]


def require_known(ids: Iterable[str], own: Iterable[Clause] = ()) -> None:
    """A mistyped known failure would excuse nothing and go unnoticed, so it is an error."""
    for unknown in sorted(set(ids) - {known.id for known in (*catalogue(), *own)}):
        raise InputError(f"the known failure {unknown!r} is no clause{_suggestion(unknown)}")


def _suggestion(mistyped: str) -> str:
    ids = [known.id for known in catalogue()]
    areas = {id.partition(".")[0] for id in ids}
    close = get_close_matches(mistyped, ids if "." in mistyped else areas, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
