"""Targets: read from a file, or the reference server on some storage."""

import os
import secrets
import tomllib
from collections import ChainMap
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from threadproof.errors import InputError
from threadproof.harness.databases.storage import ALL, Storage
from threadproof.harness.target_model import PROFILES, Start, Target
from threadproof.harness.variables import START_VARIABLES, fill, map_strings

__all__ = ["Target", "load_target", "reference_target", "target_from", "targets_for"]

MAX_FILE_BYTES = 1 << 20


def targets_for(path: Path | None, db: str | None) -> list[Target]:
    """What a command's TARGET and --db name: one target for each storage."""
    if path is None:
        return [reference_target(storage) for storage in _storages(db or "sqlite")]
    target = load_target(path)
    if db is None:
        return [target]
    if target.start is None or not target.start.takes_databases:
        raise InputError(f"--db needs a [start] command that uses ${{DATABASE_URL}} in {path}")
    return [
        target.model_copy(
            update={
                "name": f"{target.name} on {Storage.parse(storage).name}",
                "start": target.start.model_copy(update={"database": storage}),
            }
        )
        for storage in _storages(db)
    ]


def _storages(db: str) -> list[str]:
    if db.strip().lower() == "all":
        return list(ALL)
    return [db] if "://" in db else list(dict.fromkeys(db.split(",")))


def reference_target(storage: str = "sqlite", *flags: str) -> Target:
    """The reference server with every profile. `flags` are added to its `serve` command."""
    command = "${PYTHON} -P -m threadproof serve --port ${PORT} --data ${DATA} --share-by taskId"
    # Not flags, whose passwords every user of the machine could read.
    stores = {
        "THREADPROOF_DATABASE__BACKEND": "${DATABASE_KIND}",
        "THREADPROOF_DATABASE__SQLITE_URL": "${DATABASE_URL}",
        "THREADPROOF_DATABASE__POSTGRES_URL": "${DATABASE_URL}",
        "THREADPROOF_DATABASE__MYSQL_URL": "${DATABASE_URL}",
        "THREADPROOF_CHECKPOINTER__TYPE": "${CHECKPOINT_KIND}",
        "THREADPROOF_CHECKPOINTER__CONNECTION_STRING": "${CHECKPOINT_URL}",
    }
    return Target.model_validate(
        {
            "name": f"reference on {Storage.parse(storage).name}",
            "url": "http://127.0.0.1:${PORT}",
            "probe_graph": True,
            "heartbeat": 15,
            "profiles": PROFILES,
            "business_routes": ["GET /me", {"path": "/users", "admin": True}],
            "login": {"token_field": "token", "register_path": "/register"},
            "users": [
                {"username": name, "password": secrets.token_hex(12)} for name in ("alice", "bob")
            ],
            "admin": {"username": "admin", "password": "admin"},
            "start": {
                "command": [*command.split(), *flags],
                "env": stores | {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"},
                "database": storage,
                "replicas": True,
                "check_env": {
                    "THREADPROOF_RUNS__HEARTBEAT_SECONDS": "0.25",
                    "THREADPROOF_RUNS__DRAIN_SECONDS": "0.2",
                    "THREADPROOF_SERVER__CORS_ORIGINS": "https://listed.example",
                },
            },
            "resilience": {
                "env": {
                    "THREADPROOF_DATABASE__COMMAND_TIMEOUT": "3",
                    "THREADPROOF_DATABASE__POOL_TIMEOUT": "3",
                    "THREADPROOF_CHECKPOINTER__TIMEOUT": "3",
                    "THREADPROOF_RUNS__LEASE_SECONDS": "2",
                    "THREADPROOF_RUNS__REPLAY_SECONDS": "0.5",
                },
                "deadline_seconds": 3,
                "recovery_seconds": 2,
                "replay_seconds": 0.5,
                "cors_origin": "https://listed.example",
            },
        }
    )


def load_target(path: Path | str) -> Target:
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError("a target file may be at most 1 MB")
        given = tomllib.loads(content.decode("utf-8-sig"))
        return target_from({"name": path.stem, **given, "folder": path.absolute().parent})
    except OSError as error:
        is_url = str(path).startswith(("http:/", "https:/"))
        reason = "a target is a file; `threadproof init URL` writes one" if is_url else None
        raise InputError(f"can't read the target file {path}: {reason or error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: save this file as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        pasted = any(mark.encode() in content for mark in "\u00a0\u201c\u201d")
        hint = "; it holds curly quotes or no-break spaces, so retype those" if pasted else ""
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def target_from(given: dict[str, Any]) -> Target:
    """A target from the keys of a file, with variables taken from the environment."""
    if "start" in given:
        given = {"url": "http://127.0.0.1:${PORT}", **given}
    try:
        target = Target.model_validate({key: _filled(key, given) for key in given})
    except ValidationError as invalid:
        raise InputError(_first_problem(invalid)) from None
    if target.start:
        _check_variables(target.start, target)
    return target


def _filled(key: str, given: dict[str, Any]) -> Any:
    """Fills in the environment's variables, and leaves those that the harness fills in later."""
    value = given[key]
    if key == "start" and isinstance(value, dict):
        now = {name: item for name, item in value.items() if name not in ("command", "env", "cwd")}
        return {**value, **_filled("", {"": now})}
    later = ["MESSAGE"] if key == "run_input" else []
    if "start" in given:
        later += {"url": ["PORT"], "probes": ["DATA"]}.get(key, [])
    values = ChainMap({name: f"${{{name}}}" for name in later}, os.environ)
    return map_strings(value, lambda text: fill(text, values))


def _check_variables(start: Start, target: Target) -> None:
    values = ChainMap(dict.fromkeys([*START_VARIABLES, "HERE"], "later"), os.environ)
    for text in (*start.command, *start.env.values(), start.cwd):
        fill(text, values)
    if "database" in start.model_fields_set and not start.takes_databases:
        raise InputError("start.database is set, but the command and env lack ${DATABASE_URL}")
    if ("${PORT}" in target.url) != ("PORT" in start.variables):
        raise InputError("${PORT} must be in both url and the start command, or in neither")


def _first_problem(invalid: ValidationError) -> str:
    problem = invalid.errors()[0]
    place = "".join(
        f" #{step + 1}" if isinstance(step, int) else f".{step}" for step in problem["loc"]
    ).lstrip(".")
    if problem["type"] == "missing":
        return f"{place} is missing"
    if problem["type"] == "extra_forbidden":
        return f"{place} is an unknown key"
    if problem["type"] == "model_type":
        return f"{place} must be a table"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{place}: {message}" if place else message
