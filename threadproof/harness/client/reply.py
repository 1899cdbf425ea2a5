"""A server's answer, read so that a wrong shape is the server's failure and not a crash."""

import json
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import httpx

from threadproof.harness.verdicts import Unsupported, Violation, expect, shown

REFUSALS = (400, 413, 422)


class Json(dict[str, Any]):
    """A JSON object from the server."""

    def __missing__(self, key: str) -> NoReturn:
        raise Violation(f"an object with the field {key!r}", dict(self))


def parse_json(data: bytes, source: str) -> Any:
    try:
        return json.loads(data.decode(), object_hook=Json, parse_constant=_refuse)
    except ValueError, RecursionError:
        raise Violation(f"JSON in UTF-8 from {source}", data.decode(errors="replace")) from None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


def as_object(value: Any, what: str) -> Json:
    if not isinstance(value, Json):
        raise Violation(f"{what} to be an object", value)
    return value


def as_objects(value: Any, what: str) -> list[Json]:
    expect(isinstance(value, list), f"{what} to be a list", value)
    return [as_object(item, f"each of {what}") for item in value]


@dataclass
class Reply:
    route: str  # such as `GET /threads/{id}`
    status: int
    headers: httpx.Headers
    body: bytes
    route_has_worked: bool

    def __str__(self) -> str:
        return f"{self.status} {shown(self.text)}".rstrip()

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    @property
    def refused(self) -> bool:
        return 400 <= self.status < 500

    def ok(self) -> Self:
        expect(self.succeeded, f"success from {self.route}", str(self))
        return self

    def offered(self) -> Self:
        """As `ok`, for an optional route. One that has worked before is not missing."""
        if self.status in (404, 405, 501) and not self.route_has_worked:
            raise Unsupported(f"{self.route} answers {self.status}")
        return self.ok()

    def accepted(self) -> Self:
        """As `offered`, for a request with an option that a server may refuse."""
        if self.status in (*REFUSALS, 501):
            raise Unsupported(f"{self.route} refuses this request: {self}")
        return self.offered()

    def json(self) -> Any:
        return parse_json(self.body, self.route)

    def object(self) -> Json:
        return as_object(self.json(), f"the answer to {self.route}")

    def objects(self) -> list[Json]:
        return as_objects(self.json(), f"the answer to {self.route}")
