"""What can be configured. `configuration` gathers the values; this says what they may be."""

import ipaddress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _split_commas(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Names = Annotated[list[str], BeforeValidator(_split_commas)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data: Path = Path("threadproof-data")
    graph: str = ""
    share_by: str | None = None
    cors_origins: Names = []
    trusted_proxies: Names = ["127.0.0.1", "::1"]


class DatabaseSettings(Section):
    backend: Literal["sqlite", "postgres", "mysql", "opengauss"] = "sqlite"
    sqlite_url: str | None = None
    postgres_url: str | None = None
    mysql_url: str | None = None
    opengauss_url: str | None = None
    pool_size: int = Field(5, ge=1)
    max_overflow: int = Field(10, ge=0)
    pool_timeout: Seconds = 30
    pool_recycle: Annotated[int, Field(gt=0)] | None = None
    command_timeout: Seconds | None = 30

    @property
    def url(self) -> str:
        return str(getattr(self, f"{self.backend}_url"))


class CheckpointerSettings(Section):
    type: Literal["memory", "sqlite", "postgres", "mysql"] | None = None
    use_postgres: bool | None = None
    connection_string: str | None = None
    pool_size: int = Field(10, ge=1)
    timeout: Seconds = 30


class RunSettings(Section):
    lease_seconds: Seconds = 10
    heartbeat_seconds: Seconds = 5
    replay_seconds: Seconds = 120
    drain_seconds: Seconds = 5


class AccountSettings(Section):
    admin_password: str | None = Field(None, min_length=1)
    registration: bool | None = None  # unset: open on loopback only
    token_seconds: Seconds = 30 * 24 * 3600


class GuestSettings(Section):
    idle_seconds: Seconds = 3600
    memory_mb: int = Field(256, ge=1)


class Settings(Section):
    server: ServerSettings = ServerSettings()
    database: DatabaseSettings = DatabaseSettings()
    checkpointer: CheckpointerSettings = CheckpointerSettings()
    runs: RunSettings = RunSettings()
    accounts: AccountSettings = AccountSettings()
    guests: GuestSettings = GuestSettings()
