import re
import time

from tests.broken.proxy import Answer, refusal
from tests.broken.registry import fault
from tests.broken.tricks import (
    COPY,
    COUNT,
    CREATE,
    HISTORY,
    SEARCH,
    STATE,
    STREAM,
    as_alice,
    editing,
)

LOGIN, CHAT = "POST /login", "POST /chat"


async def is_guest(call):
    return (await call.ask("GET", "/me")).body.get("guest")


async def one_guest(call, name="everyone"):
    if name not in call.memory:
        token = (await call.ask("POST", "/guest")).body["token"]
        call.memory.setdefault(name, token)
    return call.memory[name]


async def as_guest(call, name="everyone"):
    call.headers["authorization"] = f"Bearer {await one_guest(call, name)}"
    return await call.forward()


@fault("accounts.login", on=LOGIN)
@fault("accounts.register", on="POST /register")
async def leaves_out_the_username(call):
    return await editing(call, lambda answer: answer.pop("username"))


@fault("accounts.login.refused", on=LOGIN)
async def refuses_with_a_200(call):
    answer = await call.forward()
    answer.status = 200
    return answer


@fault("accounts.login.refused", on=LOGIN)
async def trims_the_password(call):
    call.body["password"] = call.body["password"].strip()
    return await call.forward()


@fault("accounts.register", on="POST /register")
async def signs_in_whoever_registers_a_name_again(call):
    answer = await call.forward()
    return Answer(200, call.memory.setdefault(call.body["username"], answer.body))


@fault("accounts.token.headers", on=HISTORY)
async def one_route_ignores_the_api_key(call):
    call.headers.pop("x-api-key", None)
    return await call.forward()


@fault("accounts.token.bad", on=STATE)
@fault("accounts.token.bad", on=CHAT)
async def takes_a_bad_token_for_a_guest(call):
    answer = await call.forward()
    if answer.status != 401:
        return answer
    if call.route == CHAT:
        call.body["token"] = ""
    return await as_guest(call)


@fault("accounts.behind-proxy", on=LOGIN)
async def signs_in_direct_callers_only(call):
    return refusal(403) if "x-forwarded-for" in call.headers else await call.forward()


@fault("accounts.who-am-i", on="GET /me")
async def remembers_the_first_caller(call):
    return Answer(200, call.memory.setdefault("me", (await call.forward()).body))


@fault("accounts.users", on="GET /users")
async def lists_users_to_anyone(call):
    return Answer(200, call.memory.setdefault("users", (await call.forward()).body))


@fault("accounts.users", on="GET /users")
async def lists_password_hashes(call):
    return await editing(call, lambda user: user.update(password_hash="$argon2id$v=19$abc"))


@fault("accounts.logout", on="POST /logout")
async def logout_keeps_the_token(call):
    return Answer(200, {"ok": True})


@fault("accounts.logout", on="POST /logout")
async def logout_ignores_the_api_key(call):
    call.headers.pop("x-api-key", None)
    return await call.forward()


@fault("accounts.admin.isolated", on=STATE)
async def the_admin_reads_any_state(call):
    is_admin = (await call.ask("GET", "/me")).body["admin"]
    return await (as_alice(call) if is_admin else call.forward())


@fault("guests.filters", on=COUNT)
async def counts_a_guests_system_threads(call):
    call.body["include_system"] = await is_guest(call)
    return await call.forward()


@fault("guests.chat.sessions", on=CHAT)
async def chat_ignores_the_token(call):
    del call.body["token"]
    return await call.forward()


@fault("accounts.login.rate-limit", on=LOGIN)
async def never_limits_guesses(call):
    if call.body["password"].startswith("wrong"):
        return Answer(401, {"ok": False, "error": "wrong"})
    return await call.forward()


@fault("guests.cookie")
async def all_visitors_are_one_guest(call):
    return await (call.forward() if call.user else as_guest(call))


@fault("guests.cookie", on=SEARCH)
async def refuses_an_empty_token(call):
    return refusal(401) if call.headers.get("x-api-key") == "" else await call.forward()


@fault("guests.token", on="POST /guest")
async def issues_one_token(call):
    return Answer(200, {"token": await one_guest(call)})


@fault("guests.issued")
async def believes_any_cookie(call):
    cookie = call.headers.get("cookie")
    return await (as_guest(call, cookie) if cookie else call.forward())


@fault("guests.same-api", on=COPY)
async def guests_cannot_copy(call):
    return refusal(403) if await is_guest(call) else await call.forward()


@fault("guests.isolation", on=(CREATE, HISTORY))
async def shows_a_guest_another_guests_thread(call):
    if not await is_guest(call):
        return await call.forward()
    if call.route == CREATE:
        call.memory[call.body["thread_id"]] = call.user
    call.headers |= call.memory.get(call.thread, {})
    return await call.forward()


@fault("guests.isolation", on=COUNT)
async def counts_an_accounts_threads_for_a_guest(call):
    answer = await call.forward()
    return answer if answer.body else await as_alice(call)


@fault("guests.same-id", on=CREATE)
async def guests_share_the_space_of_ids(call):
    if call.memory.setdefault(call.body["thread_id"], call.user) != call.user:
        return refusal(409)
    return await call.forward()


@fault("guests.same-id", on=STATE)
async def caches_the_state_by_id(call):
    return Answer(200, call.memory.setdefault(call.thread, (await call.forward()).body))


@fault("guests.blocking-nodes", on=STREAM)
async def blocks_its_event_loop(call):
    if seconds := re.search(r"block=([\d.]+)", str(call.body)):
        time.sleep(float(seconds[1]) * 0.8 if call.user == call.proxy.alice else 0)
    return await call.forward()


@fault("guests.chat.streams", on=CHAT)
async def buffers_the_chat(call):
    async def all_at_once(events):
        for event in [event async for event in events]:
            yield event

    return (await call.forward()).events(all_at_once)


@fault("guests.chat.sessions", on=CHAT)
async def a_session_id_is_a_visitors_identity(call):
    call.body["token"] = call.body["token"] or await one_guest(call, call.body["session_id"])
    return await call.forward()


@fault("guests.chat.sessions", on=CHAT)
async def ignores_the_session_id(call):
    del call.body["session_id"]
    return await call.forward()


@fault("guests.no-trace", on=STREAM)
async def keeps_an_audit_trail_of_guests_failures(call):
    if "fail_after" in str(call.body):
        await call.ask("POST", "/threads", {"metadata": {"audit": call.body}}, call.proxy.alice)
    return await call.forward()
