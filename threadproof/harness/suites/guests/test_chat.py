"""One turn in one call."""

import time

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client.user import new_id
from threadproof.harness.script import Script
from threadproof.harness.suites.core.stages import new_word
from threadproof.harness.suites.credentials import guest_token, token_of_account
from threadproof.harness.suites.guests.chatting import Chatter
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


async def one_of_each_kind(check: Check, position: int = 0) -> list[Chatter]:
    return [
        Chatter(check, f"account{position}", token_of_account(check, position)),
        Chatter(check, f"guest{position}", await guest_token(check)),
        Chatter(check, f"visitor{position}", ""),
    ]


@clause("guests.chat.streams", "POST /chat streams a turn's tokens as they come, for every caller.")
async def test_streams(check: Check, secret: str) -> None:
    async def turn(chatter: Chatter) -> None:
        async def attempt(seconds: float) -> None:
            script = Script(tag=secret, tokens=3, pace=seconds / 2)
            stream = await chatter.begin(new_id(), "hello", script)
            await stream.next_token()
            first = time.monotonic()
            await stream.finish()
            expect(not stream.failed, "a turn that succeeds", stream.summary())
            if check.target.scripted:
                expect_equal(stream.answer, script.answer(), "the answer")
                if time.monotonic() - first < seconds / 4:
                    raise Unproven(Violation("tokens as they are made", "all of them at once"))

        await with_growing_window(attempt, (0.1, 1.0, 4.0))

    await each(await one_of_each_kind(check), turn, lambda chatter: chatter.name)


@clause(
    "guests.chat.sessions",
    "A session goes on from its earlier turns, and never meets another, whoever has the same id.",
)
async def test_sessions(check: Check) -> None:
    chatters = await one_of_each_kind(check)
    chatters += await one_of_each_kind(check, 1) if len(check.deployment.users) > 1 else []
    session = f"session-{new_id()}"
    sessions = [(chatter, session) for chatter in chatters]
    sessions += [(chatter, session.upper()) for chatter in chatters[:2]]
    words = [new_word() for _ in sessions]
    said = zip(sessions, words, strict=True)
    first = await together(*(chatter.say(id, word) for (chatter, id), word in said))
    if words[0] not in first[0].text:
        raise NotObservable("the stream of /chat does not show the conversation")
    second = await together(*(chatter.say(id, "again") for chatter, id in sessions))
    knew = [[word for word in words if word in stream.text] for stream in second]
    # A stream may show the new messages only.
    if not any(knew) and not any(stream.data("values") for stream in second):
        raise NotObservable("the stream of /chat does not show earlier turns")
    for (chatter, _), word, known in zip(sessions, words, knew, strict=True):
        expect_equal(known, [word], f"the earlier words in the session of {chatter.name}")
