"""Stopping the server in the middle of its work, and what it has kept when it is back."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from threadproof.errors import TargetError
from threadproof.harness.check import Check
from threadproof.harness.client import Json, Stream, User
from threadproof.harness.client.user import LIVE, new_id, path_of
from threadproof.harness.script import Script
from threadproof.harness.server_process import Server
from threadproof.harness.suites.core.stages import (
    Staged,
    glimpse,
    new_word,
    reads_of,
    require_seen,
    settled,
    staged,
)
from threadproof.harness.suites.credentials import cookie_guest, token_guest
from threadproof.harness.suites.experiments import Findings
from threadproof.harness.suites.stores import in_flight
from threadproof.harness.verdicts import (
    NotObservable,
    Violation,
    expect,
    expect_equal,
    together,
)

# A server may finish such a run before it stops, or resume it afterwards, so it must have an end.
RUN_SECONDS = 6
WRITERS = 3


def server_of(check: Check) -> Server:
    if check.deployment.server is None:
        raise NotObservable("this needs a start command in the target file")
    return check.deployment.server


async def restart(check: Check, env: Mapping[str, str], *users: User) -> bool:
    """False if the first user's session ended with the process. Then all are signed in anew."""
    deployment = check.deployment
    server_of(check).restart(env)
    before = deployment.users[0].headers
    if (await check.user("alice", before).send("POST", "/threads/search", {})).status != 401:
        return True
    deployment.sign_in(register=True)
    for user in users:
        user.http.headers.update(deployment.users[0].headers)
    return False


async def shorten_timeouts(check: Check) -> None:
    """They stay short until the SIGKILL, which comes last, because a start takes seconds."""
    if server_of(check).env != check.target.resilience.env:
        await restart(check, check.target.resilience.env)


class Cutoff:
    """Runs that are under way when something goes wrong: streamed, queued, in the background."""

    def __init__(self, user: User, seconds: int = RUN_SECONDS) -> None:
        self.user = user
        self.began = time.monotonic()
        self.stream: Stream | None = None
        self._script = Script(new_word(), tokens=seconds * 10, pace=0.1)
        self._runs: dict[str, tuple[str, Script]] = {}  # each with its thread

    async def begin(self) -> None:
        user, script = self.user, self._script
        streamed, background = await together(user.create_thread(), user.create_thread())
        self.began = time.monotonic()
        self.stream = await user.stream(streamed, script=script, on_disconnect="continue")
        self._runs[await self.stream.run_id()] = streamed, script
        await self.stream.next_token()
        for thread, next_script in ((background, script), (streamed, Script(new_word(), tokens=1))):
            body = user.run_body(script=next_script, multitask_strategy="enqueue")
            reply = await user.request("POST", path_of(thread, "/runs"), body)
            if reply.succeeded:
                self._runs[reply.object()["run_id"]] = thread, next_script

    async def expect_recovery(self) -> None:
        """Each run ends, truthfully, and its thread is free for the next."""
        user, target = self.user, self.user.target
        allowed = target.resilience.recovery_seconds + RUN_SECONDS + target.timeout / 2

        async def ends(run: str, thread: str, script: Script) -> None:
            record = await user.eventually(
                lambda: user.run(thread, run),
                lambda seen: seen["status"] not in LIVE,
                "the run to end",
                allowed,
            )
            if record["status"] == "success" and script is self._script:
                texts = await user.texts(thread)
                expect(script.answer() in texts, "the answer of a successful run", texts)

        async def takes_another(thread: str) -> None:
            await settled(user, thread)
            await user.chat(thread, word := new_word())
            require_seen(user, word, await user.state(thread))

        await together(*(ends(run, *rest) for run, rest in self._runs.items()))
        await together(*map(takes_another, {thread for thread, _ in self._runs.values()}))


class Writer:
    """Creates, patches and deletes until the server stops answering, and notes each success."""

    def __init__(self, user: User) -> None:
        self._user = user
        self.written: dict[str, int] = {}
        self.deleted: list[str] = []
        self.warm = asyncio.Event()

    async def write(self) -> None:
        user = self._user
        with suppress(Violation, NotObservable):
            for number in range(40):
                thread = await user.create_thread(new_id(), {"version": 0})
                if number % 3 == 1:
                    await user.delete(thread)
                    self.deleted.append(thread)
                    continue
                self.written[thread] = 0
                await user.patch(thread, {"version": 1})
                self.written[thread] = 1
                if number >= 2:
                    self.warm.set()
        self.warm.set()

    async def expect_kept(self) -> None:
        expect(self.written, "writes that succeed before the stop", "none")
        for thread, version in self.written.items():
            kept = (await self._user.get(thread))["metadata"]["version"]
            expect(kept >= version, f"the acknowledged patch of {thread}", f"version {kept}")
        for thread in self.deleted:
            reply = await self._user.request("GET", path_of(thread))
            expect(reply.refused, f"the acknowledged delete of {thread}", str(reply))


async def _conversation(user: User, subject: Staged) -> dict[str, object]:
    history: list[Json] = await user.history(subject.thread)
    return {
        "metadata": (await user.get(subject.thread))["metadata"],
        "messages": await user.texts(subject.thread),
        "checkpoints": [entry.get("checkpoint") for entry in history],
        "run": (await user.run(subject.thread, subject.run))["status"],
    }


async def _interrupt(
    check: Check, findings: Findings, stop: Callable[[], object], env: Mapping[str, str]
) -> None:
    alice, cutoff = check.account(0, "alice"), Cutoff(check.account(0, "alice"))
    guests: dict[User, Staged] = {}
    if "guests" in check.target.profiles:
        with findings.on("guests"):
            for guest in (await cookie_guest(check), await token_guest(check)):
                guests[guest] = await staged(guest, "finished")
    with findings.on("runs"):
        await cutoff.begin()
    subject = await staged(alice, "finished")
    before = await _conversation(alice, subject)
    writers = [Writer(alice) for _ in range(WRITERS)]
    try:
        async with in_flight(writer.write() for writer in writers):
            await together(*(writer.warm.wait() for writer in writers))
            in_time = time.monotonic() < cutoff.began + RUN_SECONDS
            await asyncio.to_thread(stop)
    finally:
        for guest in guests:
            guest.made.clear()
        try:
            tokens_kept = await restart(check, env, alice, cutoff.user)
        except TargetError as error:
            raise Violation("the server to start again", str(error)) from None

    with findings.on("tokens"):
        expect(tokens_kept, "a token from before the restart to hold", "401")
    with findings.on("guests"):
        for guest, old in guests.items():
            for seen in await together(*(glimpse(guest, request) for request in reads_of(old))):
                seen.expect_without(old.word)
    with findings.on("conversations"):
        expect_equal(await _conversation(alice, subject), before, "the conversation as it was")
        await alice.chat(subject.thread)
    with findings.on("writes"):
        await together(*(writer.expect_kept() for writer in writers))
    with findings.on("runs"):
        await cutoff.expect_recovery()
        if not in_time:
            raise NotObservable("the runs were over before the server could be stopped")


async def sigterm(check: Check, findings: Findings) -> None:
    env = check.target.resilience.env if "resilience" in check.target.profiles else {}
    await _interrupt(check, findings, server_of(check).terminate, env)


async def sigkill(check: Check, findings: Findings) -> None:
    await shorten_timeouts(check)
    await _interrupt(check, findings, server_of(check).kill, {})
