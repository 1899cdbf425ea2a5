"""What every route has in common: who calls, what they sent, and how a refusal is answered.

These are Starlette routes with pydantic models. FastAPI's dependency solving would cost a create
more than its database does.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from inspect import get_annotations
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from threadproof.reference_impl import jsontext, limits
from threadproof.reference_impl.accounts import Caller
from threadproof.reference_impl.business.threads import no_such_thread
from threadproof.reference_impl.guest_privacy import serving_a_guest
from threadproof.reference_impl.guests import TOKEN_PREFIX
from threadproof.reference_impl.realm import Realm
from threadproof.reference_impl.refusals import Invalid, Refusal, TooLarge, Unauthorized
from threadproof.reference_impl.routes.fields import is_id
from threadproof.reference_impl.service import Service

GUEST_COOKIE = "threadproof_guest"
Handler = Callable[..., Awaitable[Any]]


class Call:
    """One request."""

    caller: Caller

    def __init__(self, service: Service, request: Request) -> None:
        self.service = service
        self.request = request
        self.body_size = 0
        self.new_guest: str | None = None

    @property
    def realm(self) -> Realm:
        return self.service.guests.realm if self.caller.guest else self.service.durable

    @property
    def thread_id(self) -> str:
        thread_id: str = self.request.path_params["thread_id"]
        if not is_id(thread_id):
            raise no_such_thread()
        return thread_id

    @property
    def address(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def token(self) -> str:
        headers = self.request.headers
        scheme, _, token = headers.get("authorization", "").strip().partition(" ")
        if scheme and scheme.lower() != "bearer":
            raise Unauthorized("The Authorization header must hold a Bearer token.")
        return token.strip() or headers.get("x-api-key", "").strip()

    async def identify(self, token: str = "") -> None:
        guests = self.service.guests
        if token := token.strip() or self.token:
            if not token.startswith(TOKEN_PREFIX):
                self.caller = await self.service.accounts.identify(token)
                return
            caller = guests.identify(token)
        elif not (caller := guests.identify(self.request.cookies.get(GUEST_COOKIE, ""))):
            self.new_guest = guests.issue()
            caller = guests.identify(self.new_guest)
        if caller is None:
            raise Unauthorized("The guest token is wrong, or from before a restart.")
        self.caller = caller
        serving_a_guest.set(True)

    def will_store(self, size: int | None = None) -> None:
        if self.caller.guest:
            self.service.guests.admit_write(self.caller, size or self.body_size)

    async def body[Model: BaseModel](self, model: type[Model]) -> Model:
        chunks = []
        declared = int(self.request.headers.get("content-length", 0))
        if declared <= limits.BODY_BYTES:
            async for chunk in self.request.stream():
                chunks.append(chunk)
                self.body_size += len(chunk)
                if self.body_size > limits.BODY_BYTES:
                    break
        if max(declared, self.body_size) > limits.BODY_BYTES:
            raise TooLarge(f"The body is larger than the limit of {limits.BODY_BYTES} bytes.")
        sent = jsontext.parse(b"".join(chunks) or b"{}")
        if not isinstance(sent, dict):
            raise Invalid("The body must be a JSON object.")
        # The SDKs send null for an option that was not set.
        return _validated(model, {key: value for key, value in sent.items() if value is not None})

    def query[Model: BaseModel](self, model: type[Model]) -> Model:
        sent: dict[str, Any] = {}
        for key, value in self.request.query_params.multi_items():
            if value and (field := model.model_fields.get(key)):
                is_list = get_origin(field.annotation) is list
                sent[key] = [*sent.get(key, []), *_items(value)] if is_list else value
        return _validated(model, sent)


def _items(value: str) -> list[str]:
    """Python's SDK repeats a list's key or joins it with commas; JavaScript's sends JSON."""
    return [item.strip('[]" ') for item in value.split(",") if item.strip('[]" ')]


def _validated[Model: BaseModel](model: type[Model], sent: dict[str, Any]) -> Model:
    try:
        return model.model_validate(sent)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(map(str, problem["loc"]))[:200] or "The request"
        raise Invalid(f"{where}: {problem['msg'].removeprefix('Value error, ')}") from None


def reply(data: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(jsontext.dump(data), status, headers, "application/json")


def refused(refusal: Refusal) -> Response:
    reason = jsontext.describe(refusal)["message"]
    headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(refusal.status)
    return reply({"ok": False, "error": reason, "detail": reason}, refusal.status, headers)


@dataclass
class Operation:
    """A handler takes the call, then `body` and `query` if it declares them, typed by a model."""

    method: str
    path: str
    handler: Handler
    public: bool

    def __post_init__(self) -> None:
        annotations = get_annotations(self.handler)
        self.body: type[BaseModel] | None = annotations.get("body")
        self.query: type[BaseModel] | None = annotations.get("query")

    async def _respond(self, call: Call) -> Response:
        if not self.public:
            await call.identify()
        arguments = {}
        if self.body:
            arguments["body"] = await call.body(self.body)
        if self.query:
            arguments["query"] = call.query(self.query)
        result = await self.handler(call, **arguments)
        return result if isinstance(result, Response) else reply(result)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        serving_a_guest.set(False)  # a request can inherit the last one's on its connection
        call = Call(scope["service"], Request(scope, receive))
        try:
            await _send(await self._respond(call), call, send)
        except Refusal as refusal:  # also from a stream, up to its first byte
            await _send(refused(refusal), call, send)
        except ClientDisconnect:
            pass


async def _send(response: Response, call: Call, send: Send) -> None:
    if call.new_guest:
        secure = call.request.scope["scheme"] == "https"
        response.set_cookie(GUEST_COOKIE, call.new_guest, httponly=True, secure=secure)
    await response(call.request.scope, call.request.receive, send)


class Routes(list[Operation]):
    def add(self, method: str, path: str, public: bool = False) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(Operation(method, path, handler, public))
            return handler

        return register
