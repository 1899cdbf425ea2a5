"""Single HTTP requests for setting up: bounded in time and size, and never redirected."""

import asyncio
import functools
import json
import ssl
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx

from threadproof.errors import TargetError

MAX_BYTES = 1 << 20
SECONDS = 30.0


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes  # cut off at MAX_BYTES

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        """None where the body is not JSON."""
        try:
            return json.loads(self.body)
        except ValueError, RecursionError:
            return None

    def cookies(self) -> dict[str, str]:
        # Not a cookie jar, which would withhold Secure cookies from a server on plain loopback.
        pairs = (line.split(";")[0].partition("=") for line in self.headers.get_list("set-cookie"))
        return {name.strip(): value.strip() for name, _, value in pairs}


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def fetch(method: str, url: str, *, seconds: float = SECONDS, **request: Any) -> Answer:
    """Raises TargetError where no answer comes. `request` is as for httpx."""
    answer: Future[Answer] = Future()

    # Only an event loop can bound the whole exchange, and the caller may be running one already.
    def run() -> None:
        try:
            answer.set_result(asyncio.run(asyncio.wait_for(_fetch(method, url, request), seconds)))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return answer.result()
    except TimeoutError:
        raise TargetError(f"{url} did not finish answering within {seconds:g} s") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise TargetError(f"can't reach {origin_of(url)}: {_reason(error)}") from None


async def _fetch(method: str, url: str, request: dict[str, Any]) -> Answer:
    async with (
        # Ignoring the environment's proxies keeps credentials to the target's origin.
        httpx.AsyncClient(
            verify=_tls(), trust_env=False, timeout=None, headers={"Accept-Encoding": "identity"}
        ) as client,
        client.stream(method, url, **request) as response,
    ):
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MAX_BYTES:
                break
        return Answer(response.status_code, response.headers, bytes(body[:MAX_BYTES]))


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _reason(error: Exception) -> str:
    if isinstance(error, httpx.ProtocolError):  # its text may quote a header
        return "it hung up, or does not speak HTTP"
    if "All connection attempts failed" in str(error):
        return "nothing accepts connections there"
    return str(error) or "the connection was closed"
