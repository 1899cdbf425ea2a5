"""`${NAME}` and `${NAME:-default}` in a target file. `$${` stands for a plain `${`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from threadproof.errors import InputError

_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}")

DATABASE_VARIABLES = frozenset(
    f"{store}_{part}"
    for store in ("DATABASE", "CHECKPOINT")
    for part in ("URL", "KIND", "HOST", "PORT", "USER", "PASSWORD", "NAME")
)
# Filled in by the harness in a start command and its environment.
START_VARIABLES = DATABASE_VARIABLES | {"PORT", "DATA", "PYTHON", "MODEL_URL", "PROBE_GRAPH"}


def names_in(text: str) -> set[str]:
    return {match[1] for match in _VARIABLE.finditer(text) if match[1]}


def fill(text: str, values: Mapping[str, str]) -> str:
    def value_of(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        value = values.get(name) or default
        if value is None:
            raise InputError(f"${{{name}}} is {'empty' if name in values else 'not set'}")
        return value

    return _VARIABLE.sub(value_of, text)


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested tables and lists, with every string value changed."""
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
