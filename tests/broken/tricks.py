"""Moves that many faults share."""

import asyncio

from tests.broken.proxy import Answer

CREATE = "POST /threads"
GET = "GET /threads/{id}"
PATCH = "PATCH /threads/{id}"
DELETE = "DELETE /threads/{id}"
COPY = "POST /threads/{id}/copy"
SEARCH = "POST /threads/search"
COUNT = "POST /threads/count"
STATE = "GET /threads/{id}/state"
WRITE = "POST /threads/{id}/state"
HISTORY = "POST /threads/{id}/history"
STREAM = "POST /threads/{id}/runs/stream"
START = "POST /threads/{id}/runs"
WAIT = "POST /threads/{id}/runs/wait"
RUNS = "GET /threads/{id}/runs"
RUN = "GET /threads/{id}/runs/{id}"
JOIN = "GET /threads/{id}/runs/{id}/join"
REJOIN = "GET /threads/{id}/runs/{id}/stream"
CANCEL = "POST /threads/{id}/runs/{id}/cancel"


async def ignoring(call, *options):
    for option in options:
        call.query.pop(option, None)
        if isinstance(call.body, dict):
            call.body.pop(option, None)
    return await call.forward()


async def editing(call, change):
    """Forward, and let `change` alter each record of a successful answer in place."""
    answer = await call.forward()
    if answer.ok and isinstance(answer.body, dict | list):
        for record in answer.body if isinstance(answer.body, list) else [answer.body]:
            change(record)
    return answer


async def rewriting(call, change):
    """Forward, and pass a successful answer's body through `change`."""
    answer = await call.forward()
    if answer.ok and not answer.chunks:
        answer.body = change(answer.body)
    return answer


async def each_event(call, change):
    """Forward, and replace each event with the list that `change(position, event)` gives."""

    async def changed(events):
        position = 0
        async for event in events:
            position += 1
            for replacement in change(position, event):
                yield replacement

    return (await call.forward()).events(changed)


async def never_ending(call):
    async def then_silence(events):
        async for event in events:
            yield event
        await asyncio.Event().wait()

    return (await call.forward()).events(then_silence)


async def as_alice(call):
    call.headers |= call.proxy.alice
    return await call.forward()


def leaves(value, change):
    """A JSON value with `change` applied to each string, number, boolean and null."""
    if isinstance(value, dict):
        return {key: leaves(item, change) for key, item in value.items()}
    return [leaves(item, change) for item in value] if isinstance(value, list) else change(value)


def nth(call, every):
    """True on every nth call."""
    call.memory["calls"] = call.memory.get("calls", 0) + 1
    return call.memory["calls"] % every == 0


def done():
    return Answer(204, headers={})
