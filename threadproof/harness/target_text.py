"""Writes the keys that `init` found as a TOML file."""

import json
from typing import Any


def target_text(keys: dict[str, Any], notes: list[str]) -> str:
    top = {key: value for key, value in keys.items() if key not in ("login", "users")}
    sections = [("[login]", keys["login"])] if "login" in keys else []
    sections += [("[[users]]", user) for user in keys.get("users", [])]
    lines = [f"# {note}" for note in ["A Threadproof target.", *notes]]
    for heading, table in [(None, top), *sections]:
        lines += ["", heading] if heading else [""]
        lines += [f"{key} = {_value(value)}" for key, value in table.items()]
    return "\n".join(lines) + "\n"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_value(key)} = {_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}"
    return json.dumps(value, ensure_ascii=False)  # strings, booleans and lists are alike in TOML
