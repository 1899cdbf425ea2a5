"""Looks at a running server, to write its first target file."""

import re
import secrets
import uuid
from dataclasses import dataclass, field
from typing import Any

from threadproof.errors import InputError, TargetError
from threadproof.harness.fetch import Answer, fetch, origin_of
from threadproof.harness.lifetime import Cleanup
from threadproof.harness.script import Script
from threadproof.harness.sign_in import Account, search_as, sign_in
from threadproof.harness.target import target_from
from threadproof.harness.target_model import User
from threadproof.harness.variables import names_in

PREFIXES = ("", "/api", "/api/langgraph", "/langgraph", "/v1", "/api/v1")
_PEOPLE = ("ALICE", "BOB", "CAROL", "DAVE")


@dataclass
class Findings:
    keys: dict[str, Any]  # of the target file
    notes: list[str] = field(default_factory=list)  # what the user should know, or do next


def discover(url: str, headers: list[str], assistant: str | None, register: bool) -> Findings:
    """`headers` holds one `Name: value` for each user."""
    url = target_from({"url": url}).url
    found = Findings({"url": url, "assistant": assistant or "agent", "profiles": ["core"]})
    users = _users_from(headers, found)
    first = target_from({"url": url, "users": users}).users[0].headers if users else {}
    url, guarded = _find_api(url, first)
    found.keys["url"] = url
    if not users:
        users = _users_to_log_in(url, guarded, register, found)
        if users is None:
            found.notes.append(
                "Without credentials, the assistant and profiles are guesses: "
                "run init again with --header and --force."
            )
            return found
    target = target_from({**found.keys, "users": users})
    accounts = [
        sign_in(url, user, target.login, label=f"user {number}", register=True)
        for number, user in enumerate(target.users or [User()], start=1)
    ]
    if len(accounts) == 1:
        found.notes.append("With one user, isolation can't be observed: add two [[users]].")
    with Cleanup() as cleanup:
        visit = _Visit(url, accounts, cleanup)
        found.keys["assistant"] = assistant or visit.assistant(found)
        visit.find_graph(found)
        found.keys["profiles"] += visit.profiles()
    if "login" in found.keys and _field(fetch("POST", f"{origin_of(url)}/guest"), "token"):
        found.keys["profiles"].append("guests")
    return found


def _users_from(headers: list[str], found: Findings) -> list[dict[str, Any]] | None:
    if len(headers) > len(_PEOPLE):
        raise InputError(f"--header is given once for each user, at most {len(_PEOPLE)} times")
    users = []
    for person, header in zip(_PEOPLE, headers, strict=False):
        name, _, value = (part.strip() for part in header.partition(":"))
        if not value:
            raise InputError("--header must read 'Name: value'")
        users.append({"headers": {name: value}})
        if not names_in(value):  # a credential is never written to the file
            scheme = re.match(r"(?i)(bearer|basic|token) |", value)
            value = f"{scheme[0] if scheme else ''}${{{person}_TOKEN}}"
            found.notes.append(f"Set {person}_TOKEN to the credential of user {len(users)}.")
        found.keys.setdefault("users", []).append({"headers": {name: value}})
    return users


def _find_api(url: str, headers: dict[str, str]) -> tuple[str, bool]:
    """Where the thread routes are, and whether they refused us."""
    refusing = []
    for prefix in PREFIXES:
        answer = search_as(url + prefix, headers)
        if answer.ok and isinstance(answer.json(), list):
            return url + prefix, False
        if answer.status in (401, 403):
            refusing.append(url + prefix)
    if refusing:
        return refusing[0], True
    raise TargetError(
        f"found no thread API at {url}, or under {', '.join(PREFIXES[1:])}: "
        "give the URL up to where /threads begins"
    )


def _users_to_log_in(
    url: str, guarded: bool, register: bool, found: Findings
) -> list[dict[str, Any]] | None:
    """Fills in the file's users. None where only the user can supply their credentials."""

    def takes_credentials(path: str) -> bool:
        return fetch("POST", origin_of(url) + path, json={}).status in (400, 422)

    people = _PEOPLE[:2]
    if takes_credentials("/login"):
        found.keys["login"] = {"path": "/login", "token_field": "token"}
        if register and takes_credentials("/register"):
            found.keys["login"]["register_path"] = "/register"
            suffix = secrets.token_hex(3)
            names = [f"threadproof-{name.lower()}-{suffix}" for name in people]
            users = [{"username": name, "password": secrets.token_hex(12)} for name in names]
            found.keys["users"] = users
            found.notes.append("Two test accounts were registered; the file holds their passwords.")
            return users
        found.keys["users"] = [
            {"username": f"${{{name}_USERNAME}}", "password": f"${{{name}_PASSWORD}}"}
            for name in people
        ]
        found.notes.append("Set the users' variables, and check [login] against your server.")
        return None
    if guarded:
        found.keys["users"] = [
            {"headers": {"Authorization": f"Bearer ${{{name}_TOKEN}}"}} for name in people
        ]
        found.notes.append("The server wants credentials: set ALICE_TOKEN and BOB_TOKEN.")
        return None
    return []


@dataclass
class _Visit:
    """A few requests on threads of our own, which `cleanup` deletes."""

    url: str
    accounts: list[Account]
    cleanup: Cleanup

    def post(self, path: str, body: dict[str, Any], user: int = 0) -> Answer:
        return fetch("POST", self.url + path, headers=self.accounts[user].headers, json=body)

    def create(self, **metadata: Any) -> tuple[str, Answer]:
        thread, headers = str(uuid.uuid4()), self.accounts[0].headers
        self.cleanup.callback(fetch, "DELETE", f"{self.url}/threads/{thread}", headers=headers)
        return thread, self.post("/threads", {"thread_id": thread, "metadata": metadata})

    def finds(self, thread: str, user: int = 0, **search: Any) -> bool:
        answer = self.post("/threads/search", search, user)
        return answer.ok and thread.encode() in answer.body

    def assistant(self, found: Findings) -> str:
        listed = self.post("/assistants/search", {"limit": 100}).json()
        assistants = listed if isinstance(listed, list) else []
        given = [str(one.get("graph_id") or "") for one in assistants if isinstance(one, dict)]
        # The server's text goes into a file and a terminal, so only plain names are taken.
        names = {name for name in given if re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII)}
        ranked = sorted(names, key=lambda name: ("probe" not in name, name != "agent", name))
        if len(ranked) > 1:
            found.notes.append(f"Other assistants: {', '.join(ranked[1:10])}.")
        return ranked[0] if ranked else "agent"

    def find_graph(self, found: Findings) -> None:
        script = Script(tag=secrets.token_hex(4), tokens=2)
        thread, _ = self.create()
        target = target_from({"url": self.url})
        run = {"assistant_id": found.keys["assistant"], "input": target.input(script.message())}
        try:
            ran = self.post(f"/threads/{thread}/runs/stream", {**run, "stream_mode": ["values"]})
        except TargetError:
            ran = None
        answer = ran.body if ran and ran.ok else b""
        scripted = script.answer().strip().encode() in answer
        found.keys["probe_graph"] = scripted and b"thread_seen" in answer
        if found.keys["probe_graph"]:
            return
        if scripted:
            found.keys["scripted_model"] = True
        elif answer and b"event: error" not in answer:
            found.notes.append(
                "This is an ordinary graph, so clauses that need a script will not run: "
                "see `threadproof probe-graph` and `threadproof model`."
            )
        else:
            found.notes.append("A trial run failed: check `assistant`, or set `run_input`.")

    def profiles(self) -> list[str]:
        task = {"taskId": f"threadproof-{secrets.token_hex(6)}"}
        shared, created = self.create(**task)
        system, _ = self.create(**task, system=True)
        phases = created.headers.get("server-timing", "")
        signs = {
            "lazy": "metadata_create" in phases and "checkpoint_create" not in phases,
            "filters": self.finds(system, metadata=task, include_system=True)
            and not self.finds(system, metadata=task),
            # A server that shows everything to everyone is leaking, not sharing.
            "sharing": len(self.accounts) > 1
            and self.finds(shared, user=1, metadata=task)
            and not self.finds(shared, user=1),
        }
        return [profile for profile, seen in signs.items() if seen]


def _field(answer: Answer, name: str) -> Any:
    body = answer.json()
    return body.get(name) if answer.ok and isinstance(body, dict) else None
