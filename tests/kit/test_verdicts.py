import asyncio
import json
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from threadproof.errors import InputError
from threadproof.harness.check import Check, Session
from threadproof.harness.clauses import Clause, select
from threadproof.harness.client.trace import Exchange
from threadproof.harness.suites.core.test_model import shrink
from threadproof.harness.target import reference_target
from threadproof.harness.verdicts import (
    NotObservable,
    Unproven,
    Unsupported,
    Violation,
    each,
    expect,
    with_growing_window,
)


@pytest.mark.parametrize(
    ("error", "known", "outcome", "blocks"),
    [
        (None, False, "pass", False),
        (None, True, "fail", True),
        (Violation("a", "b"), False, "fail", True),
        (Violation("a", "b"), True, "known-fail", False),
        (Unsupported("no route"), True, "unsupported", False),
        (NotObservable("one user"), False, "not-observable", False),
        (KeyError("a bug in a check"), True, "error", False),
    ],
)
def test_how_a_check_ends_decides_its_outcome(error, known, outcome, blocks):
    target = SimpleNamespace(name="t", racy=[], known_failures={"a.b": ""} if known else {})

    result = Session(target, None, 0).record(Clause("a.b", "", "MUST", "core", ""), error, None)

    assert (result.outcome, result.blocks) == (outcome, blocks)


async def test_the_first_failing_case_in_order_is_reported():
    async def judge(number):
        await asyncio.sleep(0.01 * (3 - number))
        expect(number == 0, "zero", number)

    with pytest.raises(Violation) as failure:
        await each(range(3), judge)

    assert (failure.value.case, failure.value.other_cases) == (("1",), ["2"])


async def test_cases_that_can_not_be_judged_never_make_a_pass():
    async def judge(number):
        if number:
            raise NotObservable

    await each([0, 1], judge)
    for cases in ([1, 2], []):
        with pytest.raises(NotObservable):
            await each(cases, judge)


async def test_timing_alone_never_fails_a_check():
    async def attempt(seconds):
        if seconds < 3:
            raise Unproven
        return seconds

    assert await with_growing_window(attempt) == 3
    with pytest.raises(NotObservable):
        await with_growing_window(attempt, [1, 2])


async def test_a_failing_history_shrinks_to_the_steps_that_matter():
    async def fails(steps):
        return {3, 17, 30} <= set(steps)

    assert await shrink(list(range(36)), fails) == [3, 17, 30]


def test_a_curl_line_passes_text_as_text_and_secrets_by_variable():
    text = "'; $(echo x) `echo y` \\ \" !"
    exchange = Exchange(
        "alice", "POST", f"http://h/{text}", ["X-Key"], {"Id": text}, json.dumps(text)
    )
    script = f"curl() {{ printf '%s\\n' \"$@\"; }}; {exchange.curl()}"

    words = subprocess.check_output(
        ["/bin/sh", "-c", script], env={"ALICE_X_KEY": "a b"}, text=True
    )

    assert words.splitlines()[4:] == [
        *(f"http://h/{text}", "-H", "X-Key: a b", "-H", f"Id: {text}"),
        *("--data-raw", json.dumps(text)),
    ]


def test_clauses_are_chosen_by_id_area_or_glob():
    def ids(*patterns):
        return {clause.id for clause in select(["core"], patterns)}

    assert ids("state.empty") == {"state.empty"}
    assert ids("threads.ids") == ids("thr*.ids.*") == {"threads.ids.any", "threads.ids.shared"}
    with pytest.raises(InputError, match=r"did you mean 'state\.empty'"):
        ids("state.emty")
    with pytest.raises(InputError, match="needs the profile 'core'"):
        select(["lazy"], ["state.empty"])


def test_a_request_that_fails_after_its_check_gave_up_prints_nothing(caplog):
    async def fail():
        await asyncio.sleep(0)
        raise Violation("an answer", "a server's text, with a credential")

    async def give_up():
        request = asyncio.create_task(fail())
        asyncio.shield(request).cancel()
        await asyncio.wait([request])
        await asyncio.sleep(0)

    with closing(Check(Session(target=reference_target(), deployment=None, seed=0), "")) as check:
        check.run(give_up())
    assert caplog.text == ""
