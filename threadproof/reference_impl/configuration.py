"""Gathers the settings: flags override the environment, which overrides the file."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError

from threadproof.errors import InputError
from threadproof.reference_impl import urls
from threadproof.reference_impl.settings import Settings

_ENVIRONMENT_NAME = re.compile(r"THREADPROOF_([A-Z]+)__([A-Z_]+)")
_VARIABLE = re.compile(r"\$\{(\w+)\}|^\$(\w+)$")


class Given(NamedTuple):
    value: Any
    source: str


@dataclass
class Configuration:
    settings: Settings
    sources: dict[str, str]

    def explain(self) -> Iterator[str]:
        for section, values in self.settings.model_dump(mode="json").items():
            for key, value in values.items():
                name = f"{section}.{key}"
                if value and key.endswith(("_url", "connection_string")):
                    value = urls.shown(urls.parse(value))
                elif value and key.endswith("password"):
                    value = "***"
                shown = "none" if value is None else value
                yield f"{name} = {shown}  ({self.sources.get(name, 'default')})"


def load(
    file: Path | None = None,
    *,
    database: str | None = None,
    checkpointer: str | None = None,
    environment: Mapping[str, str] = os.environ,
    **server_flags: Any,
) -> Configuration:
    given = {
        **(_from_file(file) if file else {}),
        **dict(_from_environment(environment)),
        **dict(_from_flags(database, checkpointer, server_flags)),
    }
    _drop_unused_urls(given)
    nested: dict[str, dict[str, Any]] = {}
    for name, (value, source) in given.items():
        section, key = name.split(".", 1)
        if source == str(file):
            value = _expand(value, f"{name} in {file}")
        nested.setdefault(section, {})[key] = value
    sources = {name: source for name, (_, source) in given.items()}
    try:
        settings = Settings.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"][:2]))
        source = next(source for known, source in sources.items() if known.startswith(name))
        reason = "there is no such setting" if "extra" in problem["type"] else problem["msg"]
        raise InputError(f"{name} (from {source}): {reason}.") from None
    _settle_database(settings, sources)
    _settle_checkpointer(settings, sources)
    return Configuration(settings, sources)


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """Leaves typing to the settings. YAML would read the password 0123 as 83."""
        tag = super().resolve(kind, value, implicit)
        guessed = tag.endswith((":int", ":float", ":bool", ":timestamp"))
        return self.DEFAULT_SCALAR_TAG if guessed else tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML lets the last of two equal keys win, which could swap a database silently."""
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is repeated", key.start_mark)
        return super().construct_mapping(node, deep)


def _from_file(file: Path) -> dict[str, Given]:
    try:
        document = yaml.load(file.read_bytes(), _Loader) or {}
    except OSError as error:
        raise InputError(f"Can't read {file}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        # The full message quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{file} is not valid YAML at line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not text in UTF-8.") from None
    if not isinstance(document, dict):
        raise InputError(f"{file} must hold sections such as `database:`.")
    given = {}
    for section, values in document.items():
        if not isinstance(values, dict | None):
            raise InputError(f"{section} in {file} must be a section with indented keys below it.")
        for key, value in (values or {}).items():
            given[f"{section}.{key}"] = Given(value, str(file))
    return given


def _from_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, Given]]:
    for variable, value in environment.items():
        if (match := _ENVIRONMENT_NAME.fullmatch(variable)) and value:
            name = f"{match[1]}.{match[2]}".lower()
            yield name, Given(None if value == "null" else value, f"${variable}")


def _from_flags(
    database: str | None, checkpointer: str | None, server_flags: Mapping[str, Any]
) -> Iterator[tuple[str, Given]]:
    for key, value in server_flags.items():
        if value is not None:
            yield f"server.{key}", Given(value, "--" + key.replace("_", "-"))
    if database is not None:
        kind = urls.parse(database, "--database").drivername
        yield "database.backend", Given(kind, "--database")
        yield f"database.{kind}_url", Given(database, "--database")
    if checkpointer is not None:
        in_memory = checkpointer == "memory"
        yield "checkpointer.type", Given("memory" if in_memory else None, "--checkpointer")
        yield "checkpointer.use_postgres", Given(None, "--checkpointer")
        url = None if in_memory else checkpointer
        yield "checkpointer.connection_string", Given(url, "--checkpointer")


def _drop_unused_urls(given: dict[str, Given]) -> None:
    """A file may list a URL for each backend; only the chosen one's variable has to be set."""
    chosen = given.get("database.backend")
    backend = _expand(chosen.value, "database.backend") if chosen else "sqlite"
    for kind in {"sqlite", "postgres", "mysql", "opengauss"} - {str(backend)}:
        unused = given.pop(f"database.{kind}_url", None)
        if unused and unused.value and not chosen:
            raise InputError(
                f"database.{kind}_url is set (from {unused.source}), but database.backend is not."
            )


def _expand(value: Any, where: str) -> Any:
    def look_up(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not os.environ.get(name):
            raise InputError(f"{where} needs the variable {name}, which is not set.")
        return os.environ[name]

    if isinstance(value, list):
        return [_expand(item, where) for item in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _settle_database(settings: Settings, sources: dict[str, str]) -> None:
    database = settings.database
    key = f"{database.backend}_url"
    if getattr(database, key) is None:
        if database.backend != "sqlite":
            raise InputError(
                f"database.backend is {database.backend}, so database.{key} is needed."
            )
        database.sqlite_url = urls.of_file(settings.server.data / "threads.db")
        sources["database.sqlite_url"] = "follows server.data"
    kind = urls.parse(database.url, f"database.{key}").drivername
    if kind != database.backend and (kind, database.backend) != ("postgres", "opengauss"):
        raise InputError(f"database.{key} holds a {kind} URL.")
    if database.pool_recycle is None:
        database.pool_recycle = 300 if database.backend == "postgres" else 1800


def _settle_checkpointer(settings: Settings, sources: dict[str, str]) -> None:
    database, checkpointer = settings.database, settings.checkpointer
    text = checkpointer.connection_string
    named = urls.parse(text, "checkpointer.connection_string").drivername if text else None
    implied = named or ("postgres" if checkpointer.use_postgres else database.backend)
    kind: Any = checkpointer.type or implied
    if kind == "opengauss":
        raise InputError("LangGraph has no saver for openGauss, so a checkpointer must be named.")
    if checkpointer.use_postgres not in (None, kind == "postgres"):
        raise InputError(f"checkpointer.use_postgres contradicts the checkpointer's type, {kind}.")
    if named not in (None, kind):
        raise InputError(
            f"checkpointer.type is {kind}, but its connection_string is a {named} URL."
        )
    if checkpointer.type is None:
        checkpointer.type = kind
        sources["checkpointer.type"] = "follows " + ("its URL" if named else "database")
    if kind == "memory":
        return
    business = urls.parse(database.url)
    if text is None:
        sources["checkpointer.connection_string"] = "follows database"
        if kind == "sqlite":
            # A file of its own: SQLite locks whole files, and creates must not wait for runs.
            file = settings.server.data / "checkpoints.db"
            if database.backend == "sqlite":
                file = _checkpoint_file_beside(Path(str(business.database)))
            checkpointer.connection_string = urls.of_file(file)
        elif kind == database.backend:
            checkpointer.connection_string = database.url
        else:
            raise InputError(f"checkpointer.type is {kind}, so its connection_string is needed.")
    elif kind == "sqlite" and urls.parse(text) == business:
        raise InputError(
            "The two stores can't share one SQLite file, as they would share its lock."
        )


def _checkpoint_file_beside(business: Path) -> Path:
    is_default = business.name == "threads.db"
    return business.with_name("checkpoints.db" if is_default else f"{business.stem}-checkpoints.db")
