"""The ASGI application: the API at the root and under /api, and the chat page."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from threadproof.reference_impl.routes import accounts, assistants, openapi, runs, state, threads
from threadproof.reference_impl.routes.base import reply
from threadproof.reference_impl.service import Service

OPERATIONS = [*threads.routes, *runs.routes, *state.routes, *accounts.routes, *assistants.routes]
_WEB = Path(__file__).parent / "web"
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'",
    "cache-control": "no-cache",
}


async def _page(request: Request) -> Response:
    return FileResponse(_WEB / "index.html", headers=_PAGE_HEADERS)


async def _openapi(request: Request) -> Response:
    return reply(openapi.document(OPERATIONS))


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return reply({"detail": error.detail}, error.status_code, dict(error.headers or {}))


def create_app(service: Service) -> ASGIApp:
    routes = [
        *(Route(each.path, each, methods=[each.method]) for each in OPERATIONS),
        Route("/openapi.json", _openapi),
        Route("/", _page),
        Mount("/web", StaticFiles(directory=_WEB)),
    ]
    routed = ExceptionMiddleware(
        Router(routes, redirect_slashes=False), {HTTPException: _no_such_route}
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        under_api = scope["path"].startswith("/api/")
        if under_api:
            scope["path"] = scope["path"].removeprefix("/api")
        # With `app` set, Starlette raises for an unknown route and does not answer in plain text.
        scope.update(app=app, service=service, under_api=under_api)
        await routed(scope, receive, send)

    if not (origins := service.settings.server.cors_origins):
        return app
    return CORSMiddleware(
        app,
        allow_origins=[origin.rstrip("/") for origin in origins],
        allow_methods=["*"],
        allow_headers=["*"],
        allow_credentials="*" not in origins,
        expose_headers=["Content-Location", "Location", "Server-Timing"],
    )
