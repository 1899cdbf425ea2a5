"""What is kept of accounts, and that nothing is kept of guests."""

import asyncio
from contextlib import ExitStack, suppress

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.script import Script
from threadproof.harness.suites.credentials import cookie_guest, guest_token, token_guest
from threadproof.harness.suites.experiments import Experiments
from threadproof.harness.suites.guests.chatting import Chatter
from threadproof.harness.suites.restarts import sigterm
from threadproof.harness.verdicts import NotObservable, Unsupported, expect_equal, together


async def say_everywhere(guest: User, word: str) -> None:
    """Put the word wherever a guest can, also on the paths that end in an error."""
    thread = await guest.create_thread(metadata={"title": word, word: 1, "taskId": word})
    await guest.chat(thread, word, metadata={"about": word})
    await guest.patch(thread, {"note": word})
    await guest.search({"title": word})
    await guest.send("POST", "/threads", {"metadata": word})
    await guest.try_create(metadata={"title": word}, initialize_checkpoint=True)
    with suppress(Unsupported):
        await guest.write_state(thread, guest.target.input(word))
    await guest.make(path_of(thread, "/copy"), None)
    with suppress(Unsupported):
        await guest.join(thread, await guest.start(thread, word))
        await guest.wait(None, word)
    if guest.target.scripted:
        await guest.chat(thread, word, Script(tag=word, tokens=2, remember=word))
        await (await guest.stream(thread, word, Script(tag=word, fail_after=1))).finish()


@clause("guests.no-trace", "Nothing that a guest writes reaches a database, a file or a log.")
async def test_no_trace(check: Check, alice: User, secret: str) -> None:
    deployment, control = check.deployment, f"kept{new_id()[:8]}"
    await alice.chat(await alice.create_thread(metadata={"title": control}), control)
    if not deployment.places_holding(control):
        raise NotObservable("this needs a probe in which an account's words can be found")
    taps = [s.tap for s in (deployment.business, deployment.checkpoints) if s and s.tap]
    with ExitStack() as stack:
        overheard = [stack.enter_context(tap.overhearing()) for tap in taps]
        await together(
            say_everywhere(await cookie_guest(check), secret),
            say_everywhere(await token_guest(check), secret),
            Chatter(check, "guest", await guest_token(check)).say(secret, secret),
            Chatter(check, "visitor", "").say(secret, secret),
        )
        await asyncio.sleep(0.1)  # for what is written just after an answer
    spellings = (secret.encode(), secret.encode().hex().encode())
    sent = any(spelling in heard for heard in overheard for spelling in spellings)
    places = deployment.places_holding(secret) + ["the traffic to a database"] * sent
    expect_equal(places, [], "the places with a guest's words")


@clause("guests.restart.forgets", "A restart forgets a guest's threads.")
async def test_restart_forgets(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, sigterm, "guests")


@clause("accounts.restart.keeps", "An account's token and conversations survive a restart.")
async def test_restart_keeps(check: Check, experiments: Experiments) -> None:
    await experiments.judge(check, sigterm, "tokens")
    await experiments.judge(check, sigterm, "conversations")
