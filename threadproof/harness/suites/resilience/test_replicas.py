"""Two processes on one database, and what one of them keeps in memory."""

import asyncio
import time

from threadproof.errors import TargetError
from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Stream, User
from threadproof.harness.script import Script
from threadproof.harness.suites.core.stages import RESUMABLE, new_word
from threadproof.harness.suites.experiments import Experiments, Findings
from threadproof.harness.suites.restarts import server_of, shorten_timeouts
from threadproof.harness.verdicts import (
    NotObservable,
    Unproven,
    Violation,
    each,
    expect,
    expect_equal,
    together,
    with_growing_window,
)

RACES = 4


async def two_replicas(check: Check, findings: Findings) -> None:
    if not server_of(check).can_replicate:
        raise NotObservable("this needs start.replicas in the target file")
    await shorten_timeouts(check)
    here = check.account(0, "alice")
    thread = await here.create_thread()
    # The second process starts, sweeps and stops during this run, and has no business with it.
    recovery = check.target.resilience.recovery_seconds
    lasting = Script(tokens=min(int(recovery + 300) * 10, 100_000), pace=0.1)
    stream = await here.stream(thread, script=lasting, **RESUMABLE)
    run = await stream.run_id()
    await stream.next_token()
    lapsed = time.monotonic() + recovery

    async def expect_live(user: User, when: str) -> None:
        expect_equal((await user.run(thread, run))["status"], "running", f"the run's status {when}")
        expect_equal((await user.get(thread))["status"], "busy", f"the thread's status {when}")

    try:
        with server_of(check).replica() as replica:
            there = check.user("alice", here.credentials, replica.url)
            with findings.on("one at a time"):
                await each(range(RACES), lambda number: race(here, there, number), "race {}".format)
                second = await there.try_stream(thread, multitask_strategy="reject")
                is_rejected = second.reply.refused or (await second.finish()).failed
                expect(
                    is_rejected, "a run to be rejected on a thread that is busy elsewhere", "a run"
                )
            with findings.on("live runs"):
                await expect_live(there, "once a replica has started")
                await asyncio.sleep(lapsed + 0.2 - time.monotonic())
                await expect_live(there, "after the time in which a dead run would have ended")
            replica.terminate()
    except TargetError as error:
        raise Violation("a second process to start", str(error)) from None
    with findings.on("live runs"):
        await expect_live(here, "once a replica has stopped")


async def race(here: User, there: User, number: int) -> None:
    """Of two runs at once on one thread, the state would keep only one."""
    thread, strategy = await here.create_thread(), ("enqueue", "reject")[number % 2]
    scripts = [Script(new_word(), tokens=3, pace=0.04) for _ in range(2)]

    async def run(user: User, script: Script) -> Stream:
        return await (
            await user.try_stream(thread, "go", script, multitask_strategy=strategy)
        ).finish()

    streams = await together(run(here, scripts[0]), run(there, scripts[1]))
    answers = [stream.answer for stream in streams if stream.reply.succeeded and not stream.failed]
    if not answers and all(stream.reply.status in (400, 422) for stream in streams):
        raise NotObservable(f"the server refuses the strategy {strategy}")
    expect(answers, "one of two racing runs to succeed", [stream.summary() for stream in streams])
    for user in (here, there):
        texts = await user.texts(thread)
        expect(set(answers) <= set(texts), f"each successful answer in the state: {answers}", texts)


@clause("resilience.replicas.one-at-a-time", "Two replicas never run one thread at once.")
async def test_one_at_a_time(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, two_replicas, "one at a time")


@clause(
    "resilience.replicas.live-runs", "A replica that starts, sweeps or stops ends no other's run."
)
async def test_live_runs(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, two_replicas, "live runs")


@clause(
    "resilience.replay-window",
    "A finished run's events are let go after the stated window. Its record and answer stay.",
)
async def test_replay_window(check: Check) -> None:
    if not (window := check.target.resilience.replay_seconds):
        raise NotObservable("this needs resilience.replay_seconds in the target file")
    if check.deployment.server:
        await shorten_timeouts(check)
    alice, script = check.account(0, "alice"), Script(new_word(), tokens=3)

    async def replayed(thread: str, run: str, first: str | None) -> str:
        return (await (await alice.rejoin(thread, run, first)).finish()).answer

    async def attempt(_: float) -> None:
        stream = await alice.chat(thread := await alice.create_thread(), script=script, **RESUMABLE)
        run, first = await stream.run_id(), stream.events[0].id
        if not await replayed(thread, run, first):
            raise Unproven  # the window may have passed already
        await asyncio.sleep(window)
        await alice.eventually(
            lambda: replayed(thread, run, first), lambda tokens: not tokens, "no more replay"
        )
        expect_equal((await alice.run(thread, run))["status"], "success", "the run's status")
        expect(script.answer() in await alice.texts(thread), "the answer in the state", thread)

    await with_growing_window(attempt)
