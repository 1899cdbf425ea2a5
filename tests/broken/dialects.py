"""Correct servers that differ from the reference. No clause may fail on any of them."""

import asyncio
import json
import re
import uuid
import zlib
from datetime import datetime, timedelta, timezone

from tests.broken.proxy import Answer, refusal
from tests.broken.tricks import (
    CANCEL,
    COPY,
    COUNT,
    CREATE,
    DELETE,
    HISTORY,
    JOIN,
    PATCH,
    REJOIN,
    SEARCH,
    START,
    WAIT,
    WRITE,
    leaves,
)


def records_in(answer):
    found = answer.body if isinstance(answer.body, list) else [answer.body]
    return [record for record in found if answer.ok and isinstance(record, dict)]


def is_uuid(text):
    try:
        return bool(uuid.UUID(text))
    except ValueError:
        return False


async def strict(call):
    """UUID ids, refusals of odd values, 403s, added metadata, CRLF and no `end` event."""
    body = call.body if isinstance(call.body, dict) else {}
    named = body.get("thread_id") if call.route == CREATE else call.thread
    if named and not is_uuid(named):
        return refusal(422)
    if re.search(r"\\u0000|\\ud[89a-f]..[b\"]|\d{20}[,\]}]", json.dumps(body)):
        return refusal(422)
    if call.route == SEARCH and isinstance(body.get("limit"), int) and body["limit"] > 100:
        return refusal(422)
    if call.route == DELETE:
        record = await call.ask("GET", call.path)
        if record.ok and record.body["status"] == "busy":
            return refusal(409)
    if call.route == CREATE and isinstance(body.setdefault("metadata", {}), dict):
        body["metadata"] |= {"created_by": "the server", "tenant": 7}

    async def without_end(events):
        async for event in events:
            if event.name != "end":
                yield event

    answer = await call.forward()
    if answer.status == 404 and call.thread and call.user != call.proxy.alice:
        return refusal(403)
    if call.route == DELETE and answer.ok:
        return Answer(200, {"deleted": True})
    if call.route == CREATE and answer.ok:
        answer.status = 201
    return answer.events(without_end, newline="\r\n", heartbeats=True)


async def minimal(call):
    """No optional route or option, and no event ids."""
    missing = (COPY, COUNT, WRITE, START, WAIT, JOIN, REJOIN, "GET /threads/{id}/history")
    if call.route in missing or not call.path.startswith("/threads") or "/state/" in call.path:
        return refusal(405 if call.route == COUNT else 404)
    options = {
        *("ids", "sort_by", "before", "if_not_exists", "stream_resumable", "stream_subgraphs"),
        *("checkpoint", "checkpoint_id", "interrupt_before"),
    }
    body = call.body if isinstance(call.body, dict) else {}
    if options & body.keys() or body.get("multitask_strategy") not in (None, "reject"):
        return refusal(422)
    if body.get("assistant_id"):
        body["multitask_strategy"] = "reject"

    async def without_ids(events):
        async for event in events:
            yield event._replace(id=None)

    return (await call.forward()).events(without_ids, heartbeats=True)


async def roundabout(call):
    """Slow to start and stop runs, in another zone, compressed, and with less in its answers."""
    if call.route == CANCEL or (call.route.startswith("POST") and "/runs" in call.route):
        await asyncio.sleep(0.3)
    answer = await call.forward()

    def elsewhere(value):
        if isinstance(value, str) and re.fullmatch(r"20[2-9][1-9]-[\d-]+T[\d:.]+\+00:00", value):
            zone = timezone(timedelta(hours=5, minutes=45))
            return datetime.fromisoformat(value).astimezone(zone).replace(microsecond=0).isoformat()
        return value

    async def compressed(chunks):
        compressor = zlib.compressobj(wbits=31)
        async for chunk in chunks:
            yield compressor.compress(chunk) + compressor.flush(zlib.Z_SYNC_FLUSH)
        yield compressor.flush()

    if answer.chunks:
        answer.chunks, answer.headers["content-encoding"] = compressed(answer.chunks), "gzip"
    elif answer.ok and call.route == PATCH:
        return Answer(204, headers={})
    elif answer.ok and call.route == COUNT:
        answer.body = {"count": answer.body}
    elif not isinstance(answer.body, bytes):
        answer.body = leaves(answer.body, elsewhere)
    if call.route == HISTORY:
        for entry in records_in(answer)[1:]:
            entry["values"].pop("messages", None)
    return answer
