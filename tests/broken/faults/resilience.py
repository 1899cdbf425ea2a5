"""What a proxy can break. The rest of this profile is in miswirings.py."""

from tests.broken.registry import fault
from tests.broken.tricks import STREAM


@fault("resilience.cors.unlisted")
async def matches_origins_by_prefix(call):
    answer = await call.forward()
    if call.headers.get("origin", "").startswith("https://listed.example"):
        answer.headers["access-control-allow-origin"] = call.headers["origin"]
    return answer


@fault("resilience.cors.unlisted", on=STREAM)
async def opens_streams_to_every_origin(call):
    answer = await call.forward()
    answer.headers["access-control-allow-origin"] = "*"
    return answer


@fault("resilience.cors.listed")
async def hides_the_location(call):
    answer = await call.forward()
    answer.headers["access-control-expose-headers"] = "Content-Location"
    return answer
