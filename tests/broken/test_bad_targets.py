"""However badly a target behaves, a check gives a verdict in bounded time and memory."""

import asyncio
import gzip

import pytest

from tests.broken.proxy import Answer, proxy_for
from tests.broken.tricks import GET, STREAM
from threadproof.harness.clauses import select

SSE = {"content-type": "text/event-stream"}


async def forever(chunk, pause=0):
    while True:
        yield chunk
        await asyncio.sleep(pause)


async def cut_short():
    yield b'{"thread_id": '
    raise ConnectionResetError


ANSWERS = {
    "html": (GET, lambda: Answer(200, b"<html><script>x</script>"), "JSON"),
    "bad utf-8": (GET, lambda: Answer(200, b'{"thread_id": "\xff"}'), "JSON in UTF-8"),
    "deep nesting": (GET, lambda: Answer(200, b"[" * 100_000), "JSON"),
    "not a number": (GET, lambda: Answer(200, b'{"a": NaN}'), "JSON"),
    "a list": (GET, lambda: Answer(200, [1]), "an object"),
    "no fields": (GET, lambda: Answer(200, {}), "with the field"),
    "endless": (GET, lambda: Answer(chunks=forever(b" " * 2**20)), "bounded size"),
    "dripping": (GET, lambda: Answer(chunks=forever(b" ", 0.1)), "within"),
    "cut short": (GET, lambda: Answer(chunks=cut_short()), "to complete"),
    "bomb": (
        GET,
        lambda: Answer(200, gzip.compress(bytes(2**26), 1), {"content-encoding": "gzip"}),
        "bounded size",
    ),
    "bomb in a bomb": (
        GET,
        lambda: Answer(
            200, gzip.compress(gzip.compress(b"{}")), {"content-encoding": "gzip, gzip"}
        ),
        "compressed once",
    ),
    "redirect loop": (GET, lambda: Answer(307, None, {"location": "/threads/a"}), "an answer"),
    "endless events": (
        STREAM,
        lambda: Answer(200, None, SSE, forever(b"event: a\ndata: 1\n\n" * 5000)),
        "a stream that ends",
    ),
    "endless line": (STREAM, lambda: Answer(200, None, SSE, forever(b"x" * 2**20)), "bounded size"),
    "endless heartbeats": (STREAM, lambda: Answer(200, None, SSE, forever(b":\n", 0.1)), "within"),
    "html stream": (STREAM, lambda: Answer(200, b"<html>\n\n"), "a run that succeeds"),
    "bad event": (STREAM, lambda: Answer(200, b"event: end\ndata: \xff\n\n", SSE), "JSON"),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_bad_answer_is_a_failure(name, check_through):
    route, answer, expected = ANSWERS[name]

    async def behave(call):
        return answer() if call.route == route else await call.forward()

    clause = "threads.patch.race" if route == GET else "state.message-ids"
    timeout = 2 if expected == "within" else 60
    [result] = check_through(behave, select(["core"], [clause]), timeout=timeout).checks

    assert result.outcome == "fail"
    assert expected in result.expected
    assert len(result.model_dump_json()) < 200_000


def test_credentials_never_follow_a_redirect_to_another_origin(check_through, proxy):
    reached = []

    async def note(call):
        reached.append(call)
        return Answer(200, {})

    with proxy_for(proxy.upstream) as elsewhere:
        elsewhere.behave(note)

        async def redirect(call):
            return Answer(307, None, {"location": elsewhere.url + call.path})

        [result] = check_through(redirect, select(["core"], ["state.empty"])).checks

    assert (result.outcome, reached) == ("fail", [])
    assert "a redirect" in result.received


def test_a_route_that_keeps_hanging_does_not_cost_every_clause_a_timeout(check_through):
    async def hang(call):
        if call.route == GET:
            return Answer(chunks=forever(b" ", 0.1))
        return await call.forward()

    clauses = select(["core"], ["threads.patch.race", "threads.times.updated"])
    session = check_through(hang, clauses, timeout=2)

    assert [check.outcome for check in session.checks] == ["fail", "not-observable"]
