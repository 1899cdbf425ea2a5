"""What a target file can say. docs/target-file.md describes each key."""

import difflib
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from threadproof.errors import InputError
from threadproof.harness.databases.storage import Address, Storage
from threadproof.harness.variables import DATABASE_VARIABLES, map_strings, names_in
from threadproof.reports.results import Budget

Profile = Literal["core", "lazy", "filters", "sharing", "guests", "resilience"]
PROFILES: tuple[Profile, ...] = get_args(Profile)


def _path(path: str) -> str:
    # Anything else, once joined to the origin, could lead credentials to another host.
    if not re.fullmatch(r"/\S*", path):
        raise ValueError("must be a path that starts with /")
    return path


def _headers(headers: dict[str, str]) -> dict[str, str]:
    headers = {name: value.strip() for name, value in headers.items()}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError(f"{name!r} is not a header name")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} must be one line of ASCII")
    return headers


def _storage(text: str) -> str:
    try:
        Storage.parse(text)
    except InputError as error:
        raise ValueError(str(error)) from None
    return text


def _database(url: str) -> str:
    try:
        if not url.startswith("sqlite") and not Address.parse(url).name:
            raise ValueError("the URL must end in the database's name")
    except InputError as error:
        raise ValueError(f"{error} (or sqlite:///FILE)") from None
    return url


UrlPath = Annotated[str, AfterValidator(_path)]
Headers = Annotated[dict[str, str], AfterValidator(_headers)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _name_mistyped_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                if key in Target.model_fields and cls is not Target:
                    raise ValueError(f"{key!r} belongs at the top, above the first [section]")
                close = difflib.get_close_matches(key.lower(), cls.model_fields, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"use {_keys_of(cls)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return given


def _keys_of(section: type[Section]) -> str:
    return ", ".join(section.model_fields)


class User(Section):
    headers: Headers = Field(default={}, repr=False)
    username: str | None = None
    password: str | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        return self


class Login(Section):
    path: UrlPath = "/login"
    encoding: Literal["json", "form"] = "json"
    username_field: str = "username"
    password_field: str = "password"
    extra_fields: dict[str, str] = Field(default={}, repr=False)
    token_field: str | None = None  # dotted; without it, the cookies are the credential
    token_header: str = "Authorization"
    token_prefix: str | None = None  # "Bearer " in Authorization, else nothing
    csrf_path: UrlPath | None = None  # fetched first, where the login itself needs the cookie
    csrf_cookie: str | None = None
    csrf_header: str = "X-CSRF-Token"
    register_path: UrlPath | None = None
    logout_path: UrlPath | None = None  # these three are beside `path` unless given
    me_path: UrlPath | None = None
    users_path: UrlPath | None = None


class Start(Section):
    command: list[str] = Field(min_length=1, repr=False)
    env: dict[str, str] = Field(default={}, repr=False)
    check_env: dict[str, str] = Field(default={}, repr=False)  # added for checks, not for load
    cwd: str = "."
    database: Annotated[str, AfterValidator(_storage)] = Field(default="sqlite", repr=False)
    database_delay_ms: float = Field(default=0, ge=0, le=1000)
    ready_path: UrlPath = "/ok"
    ready_seconds: Positive = 120
    replicas: bool = False  # a second process may run on the same databases

    @field_validator("command", mode="before")
    @classmethod
    def _split(cls, command: Any) -> Any:
        return shlex.split(command) if isinstance(command, str) else command

    @field_validator("env", mode="before")
    @classmethod
    def _as_text(cls, env: Any) -> Any:
        if not isinstance(env, dict):
            return env
        return {
            name: str(value).lower() if isinstance(value, int | float) else value
            for name, value in env.items()
        }

    @property
    def variables(self) -> set[str]:
        texts = (*self.command, *self.env.values(), self.cwd)
        return {name for text in texts for name in names_in(text)}

    @property
    def takes_databases(self) -> bool:
        return bool(self.variables & DATABASE_VARIABLES)


class Probes(Section):
    business: Annotated[str, AfterValidator(_database)] | None = Field(default=None, repr=False)
    checkpoints: Annotated[str, AfterValidator(_database)] | None = Field(default=None, repr=False)
    checkpoint_tables: list[str] = ["checkpoint*", "writes", "store", "store_*"]
    files: list[str] = []
    logs: list[str] = []


class Resilience(Section):
    env: dict[str, str] = Field(default={}, repr=False)  # shortens the server's own timeouts
    deadline_seconds: Positive = 30  # by when a request ends while its database is silent
    recovery_seconds: Positive = 30  # by when a dead process's runs have ended
    replay_seconds: Positive | None = None  # how long a finished run can be replayed, under `env`
    cors_origin: str | None = None  # an origin that the server lists


class Route(Section):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    path: UrlPath
    body: Any = None
    admin: bool = False


class Target(Section):
    name: str = Field(default="target", min_length=1)
    url: str  # no trailing slash; holds ${PORT} where the harness picks the port
    assistant: str = Field(default="agent", min_length=1)
    probe_graph: bool = False
    scripted_model: bool = False  # an ordinary graph whose model is the scripted endpoint
    profiles: list[Profile] = Field(default=["core"], min_length=1)
    share_by: str = "taskId"
    timeout: Positive = 20  # seconds that one request may take
    heartbeat: Positive = 35  # the longest silence allowed on a stream
    run_input: dict[str, Any] = {"messages": [{"role": "user", "content": "${MESSAGE}"}]}
    business_routes: list[Route] = []
    users: list[User] = []
    admin: User | None = None
    login: Login | None = None
    start: Start | None = None
    probes: Probes = Probes()
    resilience: Resilience = Resilience()
    known_failures: dict[str, str] = {}  # clause id: why
    racy: list[str] = []  # those known failures that the server gets through now and then
    budgets: list[Budget] = []
    folder: Path = Path()  # where relative paths start: the file's own folder

    @property
    def scripted(self) -> bool:
        return self.probe_graph or self.scripted_model

    def input(self, message: str) -> dict[str, Any]:
        """A run's `input` that says this to the graph."""
        return dict(map_strings(self.run_input, lambda text: text.replace("${MESSAGE}", message)))

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        url = url.strip().rstrip("/")
        parts = urlsplit(url.replace("${PORT}", "1"))
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must start with http:// or https:// and name a host")
        if "@" in parts.netloc or re.search(r"[?#\s]", url):
            raise ValueError("must hold no credentials, query or spaces; only a path may follow")
        return url

    @field_validator("run_input")
    @classmethod
    def _carries_the_message(cls, shape: dict[str, Any]) -> dict[str, Any]:
        if "${MESSAGE}" not in str(shape):
            raise ValueError("must hold ${MESSAGE} where the user's text goes")
        return shape

    @field_validator("business_routes", mode="before")
    @classmethod
    def _short_routes(cls, routes: Any) -> Any:
        def spelt_out(route: str) -> dict[str, str]:
            method, _, path = route.strip().rpartition(" ")
            return {"method": method.strip().upper() or "GET", "path": path}

        if not isinstance(routes, list):
            return routes
        return [spelt_out(route) if isinstance(route, str) else route for route in routes]

    @field_validator("known_failures", mode="before")
    @classmethod
    def _by_clause(cls, failures: Any) -> Any:
        if isinstance(failures, list) and all(isinstance(clause, str) for clause in failures):
            return dict.fromkeys(failures, "")
        return _flattened(failures) if isinstance(failures, dict) else failures

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        everyone = [*self.users, *filter(None, [self.admin])]
        if self.login is None and any(user.username for user in everyone):
            raise ValueError("users with a username and password need a [login] section")
        if unlisted := set(self.racy) - self.known_failures.keys():
            raise ValueError(f"racy names {min(unlisted)!r}, which is not in known_failures")
        # Isolation checks would blame a correct server for showing a user their own threads.
        if any(user == other for at, user in enumerate(self.users) for other in self.users[:at]):
            raise ValueError("two [[users]] have the same credentials")
        return self


def _flattened(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted `a.b = "why"` as nested tables."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{rest}": why for rest, why in _flattened(value).items()}
        else:
            flat[key] = value
    return flat
