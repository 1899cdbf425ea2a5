"""Puts a target on the stage: its databases, its process, and its signed-in users."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from threadproof.errors import InputError
from threadproof.harness.databases.providers import start_servers
from threadproof.harness.databases.storage import Address, Storage
from threadproof.harness.lifetime import LOOPBACK, Cleanup, temporary_folder
from threadproof.harness.probes.files import files_holding
from threadproof.harness.probes.store import Store
from threadproof.harness.probes.tap import Tap
from threadproof.harness.server_process import Server
from threadproof.harness.sign_in import Account, sign_in
from threadproof.harness.target_model import Start, Target, User
from threadproof.reports.results import Subject

# Anything shorter is too like ordinary words ("admin") to be blanked out of a report.
_SHORTEST_SECRET = 6
_SECRET_NAME = re.compile("(key|token|secret|password|pass|credential)s?$", re.IGNORECASE)
_PLAIN_HEADERS = ("accept", "content-type", "user-agent", "origin", "referer", "host")


@dataclass
class Deployment:
    target: Target
    url: str = ""  # with the target's prefix, and no trailing slash
    users: list[Account] = field(default_factory=list)  # at least one
    admin: Account | None = None
    server: Server | None = None  # where the harness started it
    business: Store | None = None  # where the harness made it, or the target hands it over
    checkpoints: Store | None = None
    files: list[Path] = field(default_factory=list)  # files and folders that the server writes
    logs: list[Path] = field(default_factory=list)
    databases: list[str] = field(default_factory=list)  # for people: product, version, source
    secrets: list[str] = field(default_factory=list, repr=False)  # longest first

    def sign_in(self, *, register: bool = False) -> None:
        """Sign everyone in, again if a restart has ended their sessions."""
        login, admin = self.target.login, self.target.admin
        self.users = [
            sign_in(self.url, user, login, label=f"user {number}", register=register)
            for number, user in enumerate(self.target.users or [User()], start=1)
        ]
        if admin:
            self.admin = sign_in(self.url, admin, login, label="admin", register=False)
        for account in filter(None, [*self.users, self.admin]):
            self.keep_secret(account.password or "")
            for name, value in account.headers.items():
                if name.lower() == "cookie":
                    self.keep_secret(*(pair.partition("=")[2] for pair in value.split(";")))
                elif name.lower() not in _PLAIN_HEADERS:
                    self.keep_secret(value, value.split(" ", 1)[-1])  # also without its scheme

    def subject(self) -> Subject:
        details = {"databases": "; ".join(self.databases)} if self.databases else {}
        if self.business and self.business.tap and self.business.tap.delay:
            details["database delay"] = f"{self.business.tap.delay * 1000:g} ms"
        return Subject(name=self.target.name, url=self.target.url, details=details)

    def keep_secret(self, *values: str) -> None:
        forms = {form for value in values for form in (value, quote(value, safe=""))}
        known = {*self.secrets, *(form for form in forms if len(form) >= _SHORTEST_SECRET)}
        self.secrets[:] = sorted(known, key=len, reverse=True)

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text

    def places_holding(self, word: str) -> list[str]:
        """Every table, file and log that can be probed and holds this word."""
        stores = filter(None, [self.business, self.checkpoints])
        return [
            *(f"table {table}" for store in stores for table in store.tables_holding(word)),
            *(f"file {file.name}" for file in files_holding(word, self.files)),
            *(f"log {file.name}" for file in files_holding(word, self.logs)),
        ]


@contextmanager
def deploy(target: Target, *, taps: bool = False) -> Iterator[Deployment]:
    """Everything that this starts is gone when the block ends."""
    deployment = Deployment(target, target.url)
    with Cleanup() as cleanup:
        if target.start:
            _start(cleanup, deployment, target.start, taps)
        deployment.sign_in(register=True)
        _take_over_probes(deployment)
        yield deployment


def _start(cleanup: Cleanup, deployment: Deployment, start: Start, taps: bool) -> None:
    folder = temporary_folder(cleanup)
    data, logs = folder / "data", folder / "logs"
    data.mkdir()
    logs.mkdir()
    deployment.files.append(data)
    deployment.logs.append(logs)
    here = deployment.target.folder.absolute()
    variables = {"DATA": str(data), "PYTHON": sys.executable, "HERE": str(here)}
    if start.takes_databases:
        variables |= _make_stores(cleanup, deployment, start, data, taps)
    if "PROBE_GRAPH" in start.variables:
        from threadproof.harness.probe_export import probe_graph_source

        graph = folder / "probe_graph.py"
        graph.write_text(probe_graph_source(), encoding="utf-8")
        variables["PROBE_GRAPH"] = str(graph)
    if "MODEL_URL" in start.variables:
        from threadproof.harness.model_endpoint import start_model

        variables["MODEL_URL"] = start_model(cleanup, folder / "model.log")
    passed = {**{name: os.environ.get(name, "") for name in start.variables}, **start.env}
    deployment.keep_secret(*(value for name, value in passed.items() if _SECRET_NAME.search(name)))
    if taps:
        start = start.model_copy(update={"env": start.env | start.check_env})
    target = deployment.target.model_copy(update={"start": start})
    deployment.server = Server(cleanup, target, variables, logs, deployment.redact)
    deployment.url = deployment.server.url


def _make_stores(
    cleanup: Cleanup, deployment: Deployment, start: Start, data: Path, taps: bool
) -> dict[str, str]:
    """Makes the two stores, and gives the variables that lead the server to them."""
    storage = Storage.parse(start.database)
    told_of = {name.partition("_")[0] for name in start.variables}
    apart = {"DATABASE", "CHECKPOINT"} <= told_of
    places: Sequence[Address | Path]
    if storage.business is None or storage.checkpoints is None:
        places = [data / "business.sqlite", data / "checkpoints.sqlite"][: 1 + apart]
        deployment.databases.append("SQLite")
    else:
        wanted = dict.fromkeys([storage.business, storage.checkpoints])
        if len(wanted) > 1 and not apart:
            raise InputError("split needs ${DATABASE_URL} and ${CHECKPOINT_URL} in [start]")
        servers = start_servers(cleanup, *wanted)
        places = [server.scratch_database(cleanup) for server in servers]
        deployment.databases += [server.description for server in servers]
        print(f"Using {' and '.join(deployment.databases)}", file=sys.stderr)
        deployment.keep_secret(*(server.address.password for server in servers))

    variables: dict[str, str] = {}
    stores = []
    delay = start.database_delay_ms / 1000
    for prefix, place in (("DATABASE", places[0]), ("CHECKPOINT", places[-1])):
        tap, route = None, place
        # Each store has its own tap, even where both are in one database.
        tapped = prefix in told_of and (taps or delay > 0)
        if tapped and isinstance(place, Address) and (place.relayable or delay):
            tap = cleanup.enter_context(Tap(place.host, place.port, delay=delay))
            route = replace(place, host=LOOPBACK, port=tap.port)
        variables |= {f"{prefix}_{part}": value for part, value in _parts_of(route).items()}
        patterns = deployment.target.probes.checkpoint_tables
        stores.append(Store(place, patterns, prefix == "CHECKPOINT", tap))
    deployment.business, deployment.checkpoints = stores
    return variables


def _parts_of(place: Address | Path) -> dict[str, str]:
    if isinstance(place, Path):
        return {"URL": f"sqlite:///{place}", "KIND": "sqlite", "NAME": str(place)}
    parts = ("url", "kind", "host", "port", "user", "password", "name")
    return {part.upper(): str(getattr(place, part)) for part in parts}


def _take_over_probes(deployment: Deployment) -> None:
    """Adds what the target file hands over. A mistyped place would make a search find nothing."""
    target, server = deployment.target, deployment.server

    def path_of(text: str) -> Path:
        filled = text.replace("${DATA}", str(server.data)) if server else text
        return target.folder / Path(filled).expanduser()

    def existing(text: str) -> Path:
        if not (path := path_of(text)).exists():
            raise InputError(f"[probes] of {target.name} names {path}, which does not exist")
        return path

    def store_at(url: str, holds_checkpoints: bool) -> Store:
        patterns = target.probes.checkpoint_tables
        if url.startswith("sqlite"):
            locate = path_of if server else existing  # a new server may not have made it yet
            return Store(locate(url.partition(":///")[2]), patterns, holds_checkpoints)
        address = Address.parse(url)
        deployment.keep_secret(address.password)
        store = Store(address, patterns, holds_checkpoints)
        store.tables()  # fails now, with its reason, if the database can't be reached
        return store

    deployment.files += map(existing, target.probes.files)
    deployment.logs += map(existing, target.probes.logs)
    if target.probes.business:
        deployment.business = store_at(target.probes.business, holds_checkpoints=False)
    if target.probes.checkpoints:
        deployment.checkpoints = store_at(target.probes.checkpoints, holds_checkpoints=True)
