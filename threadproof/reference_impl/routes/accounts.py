"""Signing in and out, guests, and the one-call chat."""

import uuid
from typing import Any

from pydantic import BaseModel, Field
from starlette.responses import Response

from threadproof.reference_impl import clock, limits
from threadproof.reference_impl.business import users
from threadproof.reference_impl.refusals import Forbidden
from threadproof.reference_impl.routes.base import GUEST_COOKIE, Call, Routes, reply
from threadproof.reference_impl.routes.fields import Id, Limit, Paging, Storable
from threadproof.reference_impl.routes.run_requests import RunRequest
from threadproof.reference_impl.routes.runs import start_run

routes = Routes()


class Credentials(BaseModel):
    username: str = Field(max_length=1024)
    password: str = Field(max_length=1024)


@routes.add("POST", "/login", public=True)
async def login(call: Call, body: Credentials) -> Any:
    """Exchange a password for a token."""
    token = await call.service.accounts.login(body.username, body.password, call.address)
    return {"ok": True, "token": token, "username": body.username}


@routes.add("POST", "/register", public=True)
async def register(call: Call, body: Credentials) -> Any:
    """Make an account, and sign in to it."""
    token = await call.service.accounts.register(body.username, body.password, call.address)
    return {"ok": True, "token": token, "username": body.username}


@routes.add("POST", "/logout")
async def logout(call: Call) -> Response:
    """End an account's token, or forget all of a guest's threads."""
    response = reply({"ok": True})
    if call.caller.guest:
        await call.service.guests.forget(call.caller.name)
        call.new_guest = None
        response.delete_cookie(GUEST_COOKIE)
    else:
        await call.service.accounts.logout(call.token)
    return response


@routes.add("GET", "/me")
async def who_am_i(call: Call) -> Any:
    """Say who the caller is."""
    name, admin, guest = call.caller
    return {"username": None if guest else name, "admin": admin, "guest": guest}


class UserList(Paging):
    limit: Limit = limits.PAGE_SIZE


@routes.add("GET", "/users")
async def list_users(call: Call, query: UserList) -> Any:
    """List the accounts, for an administrator."""
    if not call.caller.admin:
        raise Forbidden("Only an administrator may list the users.")
    found = await call.realm.database.run(users.by_name, query.limit, query.offset)
    return [
        {"username": user.name, "admin": user.admin, "created_at": clock.iso(user.created)}
        for user in found
    ]


@routes.add("POST", "/guest", public=True)
async def new_guest(call: Call) -> Any:
    """Issue a guest's token, for clients that keep no cookies."""
    return {"token": call.service.guests.issue()}


class Chat(BaseModel):
    message: Storable[str]
    token: str = ""
    session_id: Id = "default"


@routes.add("POST", "/chat", public=True)
async def chat(call: Call, body: Chat) -> Response:
    """Stream one turn of the caller's conversation with this session id."""
    await call.identify(body.token)
    thread_id = body.session_id
    if not call.caller.guest:
        # Accounts share one space of thread ids, yet each may call a session what it likes.
        thread_id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{call.caller.name}/{body.session_id}"))
    turn = RunRequest(
        input={"messages": [{"type": "human", "content": body.message}]}, if_not_exists="create"
    )
    follower = await start_run(call, thread_id, turn, ["messages-tuple", "values"])
    return follower.stream(-1, (), cancel_on_disconnect=False)
