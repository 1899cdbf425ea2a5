"""Two users with fixed tokens, each confined to their own threads. Both peers load this file."""

from langgraph_sdk import Auth

USERS = {"Bearer alice-example-token": "alice", "Bearer bob-example-token": "bob"}

auth = Auth()


@auth.authenticate
async def authenticate(headers: dict) -> dict:
    # One server passes the names as bytes, the other as text.
    given = headers.get("authorization") or headers.get(b"authorization") or ""
    name = USERS.get(given.decode() if isinstance(given, bytes) else given)
    if name is None:
        raise Auth.exceptions.HTTPException(status_code=401, detail="unknown token")
    return {"identity": name, "is_authenticated": True}


@auth.on.threads
async def own_threads_only(ctx: Auth.types.AuthContext, value: dict) -> dict:
    owner = {"owner": ctx.user.identity}
    if value.get("metadata") is not None:
        value["metadata"].update(owner)
    elif ctx.action in ("create", "create_run"):
        value["metadata"] = dict(owner)
    return owner
