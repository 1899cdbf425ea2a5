import asyncio
import gzip
import json

from tests.broken.proxy import refusal
from tests.broken.registry import fault
from tests.broken.tricks import (
    REJOIN,
    STATE,
    STREAM,
    each_event,
    ignoring,
    never_ending,
)


@fault("streams.tokens", on=STREAM)
async def repeats_the_hundredth_event(call):
    return await each_event(call, lambda position, event: [event] * (1 + (position == 100)))


@fault("streams.tokens", on=STREAM)
async def drops_a_token_like_the_last(call):
    last = [None]

    def unless_repeated(_, event):
        last.append(json.loads(event.data)[0]["content"] if event.name == "messages" else None)
        return [] if last[-1] and last[-1] == last[-2] else [event]

    return await each_event(call, unless_repeated)


@fault("streams.modes", on=STREAM)
async def sends_one_mode_of_several(call):
    call.body["stream_mode"] = call.body["stream_mode"][:1]
    return await call.forward()


@fault("streams.live", on=STREAM)
async def compresses_the_whole_stream(call):
    answer = await call.forward()
    answer.body = gzip.compress(b"".join([chunk async for chunk in answer.chunks]))
    answer.chunks, answer.headers["content-encoding"] = None, "gzip"
    return answer


@fault("streams.heartbeat", on=REJOIN, heartbeat=1.5)
async def no_heartbeat_on_rejoin(call):
    return await each_event(call, lambda _, event: [event])


async def without_header(call, name):
    answer = await call.forward()
    answer.headers.pop(name, None)
    return answer


@fault("streams.headers.run", on=STREAM)
async def names_no_run(call):
    return await without_header(call, "content-location")


@fault("streams.headers.buffering", on=REJOIN)
async def lets_proxies_buffer_a_rejoin(call):
    return await without_header(call, "x-accel-buffering")


@fault("streams.ends", on=STREAM, timeout=3)
async def a_failed_stream_stays_open(call):
    return await (never_ending(call) if "fail_after" in repr(call.body) else call.forward())


@fault("streams.outcome", on=STREAM)
@fault("rejoin.outcome", on=REJOIN)
async def a_stream_hides_the_failure(call):
    return await each_event(call, lambda _, event: [event] * (event.name not in ("error", "end")))


@fault("rejoin.outcome", on=REJOIN)
async def a_rejoined_stream_lacks_the_error_event(call):
    return await each_event(call, lambda _, event: [event] * (event.name != "error"))


@fault("streams.next-run", on=STREAM)
async def stays_locked_after_a_failure(call):
    if call.memory.pop(call.thread, None):
        return refusal(409)
    call.memory[call.thread] = "fail_after" in repr(call.body)
    return await call.forward()


@fault("streams.slow-reader", on=STREAM)
async def keeps_the_last_thousand_events(call):
    async def overflowing(events):
        for event in [event async for event in events][-1000:]:
            yield event

    return (await call.forward()).events(overflowing)


@fault("streams.many-open", on=(STREAM, STATE), timeout=3)
async def each_stream_holds_a_connection(call):
    call.memory["streams"] = call.memory.get("streams", 0) + (call.route == STREAM)
    if call.route == STATE and call.memory["streams"] >= 15:
        await asyncio.sleep(4)
    return await call.forward()


@fault("rejoin.ids", on=STREAM)
async def ids_wrap_around(call):
    return await each_event(call, lambda position, event: [event._replace(id=str(position % 100))])


@fault("rejoin.during", "rejoin.after", on=REJOIN)
async def a_rejoin_skips_an_event(call):
    return await each_event(call, lambda position, event: [event] * (position != 2))


@fault("rejoin.after", on=REJOIN)
async def a_rejoin_starts_over(call):
    call.headers["last-event-id"] = "-1"
    return await call.forward()


@fault("rejoin.without-id", on=REJOIN, timeout=3)
async def a_rejoin_never_ends(call):
    return await never_ending(call)


@fault("rejoin.cancel-on-disconnect", on=REJOIN, timeout=3)
async def ignores_cancel_on_disconnect(call):
    return await ignoring(call, "cancel_on_disconnect")
