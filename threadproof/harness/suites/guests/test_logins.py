"""Logins, tokens and passwords."""

import json
import time
from itertools import product

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Reply, User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.suites.core.stages import Request, Staged, reads_of, staged
from threadproof.harness.suites.core.test_isolation import expect_hidden
from threadproof.harness.suites.credentials import (
    Password,
    at_origin,
    bearer,
    cookie_guest,
    guest_token,
    known_password,
    made_up_password,
    may_register,
    path_to,
    spare_password,
    submit,
    token_in,
    token_of_account,
    unthrottled,
)
from threadproof.harness.verdicts import NotObservable, each, expect, expect_equal, together

MOST_GUESSES = 110
GUESSING_SECONDS = 30


def carriers(token: str) -> list[dict[str, str]]:
    return [bearer(token), {"x-api-key": token}]


def expect_signed_in(check: Check, reply: Reply, given: Password) -> User:
    user = check.user(given.username, bearer(token_in(check, reply)))
    answer = reply.object()
    expect(answer["ok"] is True, "ok: true", answer)
    expect_equal(answer["username"], given.username, "the username")
    expect(given.password not in reply.text, "an answer without the password", answer)
    return user


def expect_turned_away(reply: Reply) -> None:
    expect(unthrottled(reply).status == 401, "a 401", str(reply))
    answer = reply.object()
    in_shape = answer["ok"] is False and answer["error"] and not answer.get("token")
    expect(in_shape, "ok: false, an error and no token", answer)


@clause("accounts.login", "A login gives ok, the username, and a token for that account's threads.")
async def test_login(check: Check, alice: User) -> None:
    given, thread = known_password(check), await alice.create_thread()
    await expect_signed_in(check, await submit(check, "login", given), given).get(thread)


@clause(
    "accounts.login.refused", "A wrong name or password gives a 401 with ok: false and an error."
)
async def test_login_refused(check: Check) -> None:
    expect_turned_away(await submit(check, "login", made_up_password()))
    right = await spare_password(check)
    near_misses = [right.password.swapcase(), right.password[:-1], f"{right.password} ", "wrong"]
    # A real account gets one wrong guess, and then a right one, which ends any count of them.
    is_real = right.username == check.deployment.users[0].username
    for wrong in near_misses[1:2] if is_real else near_misses:
        expect_turned_away(await submit(check, "login", Password(right.username, wrong)))
    token_in(check, await submit(check, "login", right))
    if not is_real:
        empty = await submit(check, "login", Password(right.username, ""))
        expect(empty.refused, "a 4xx for an empty password", str(empty))


@clause(
    "accounts.register",
    "Registering answers as a login does, and makes a new account. It never takes over a name.",
)
async def test_register(check: Check, alice: User) -> None:
    if not may_register(check):
        raise NotObservable("this makes an account, so it needs login.register_path")
    first, thread = made_up_password(), await alice.create_thread()
    reply = await submit(check, "register", first)
    if reply.status == 403:
        raise NotObservable("registration is closed")
    newcomer = expect_signed_in(check, reply, first)
    own = await newcomer.create_thread()
    expect_equal(await newcomer.found(), [own], f"only the new account's thread, and not {thread}")

    second = Password(first.username, made_up_password().password)
    again = unthrottled(await submit(check, "register", second))
    expect(again.refused and again.object()["ok"] is False, "a 4xx with ok: false", str(again))
    expect_turned_away(await submit(check, "login", second))
    await expect_signed_in(check, await submit(check, "login", first), first).get(own)


@clause(
    "accounts.token.headers", "A token means the same in Authorization: Bearer and in x-api-key."
)
async def test_token_headers(check: Check, secret: str) -> None:
    for token in (token_of_account(check, 0), await guest_token(check)):
        one, other = (check.user("holder", headers) for headers in carriers(token))
        for writer, reader in ((one, other), (other, one)):
            await writer.chat(thread := await writer.create_thread(), secret)
            expect(thread in await reader.found(), "the thread, by the other header", "nothing")
            await reader.expect_count(len(await writer.found()))
            expect_equal(await reader.texts(thread), await writer.texts(thread), "the same state")
            for user in (writer, reader):
                reads = (user.get, user.state, user.history, user.runs)
                seen = [await read(thread) for read in reads]
                expect(token not in str(seen), "no credential in what is stored", "the token")
            await reader.patch(thread, {"title": secret})


@clause("accounts.behind-proxy", "Login and streams work the same with a reverse proxy's headers.")
async def test_behind_proxy(check: Check, alice: User) -> None:
    forwarded = {"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "https", "Via": "1.1 gateway"}
    token = token_in(check, await submit(check, "login", known_password(check), forwarded))
    proxied = check.user("alice", forwarded | bearer(token))
    direct, relayed = [await user.chat(await alice.create_thread()) for user in (alice, proxied)]
    expect_equal(bool(relayed.answer), bool(direct.answer), "tokens, as without the proxy")


def guarded_routes(user: User, thread: str) -> list[Request]:
    base, run, create = path_of(thread), user.run_body(), {"thread_id": thread}
    return [
        Request("search", "POST", "/threads/search", {"limit": 1}),
        Request("create", "POST", "/threads", create | {"metadata": user.scope}),
        Request("count", "POST", "/threads/count", {}),
        Request("patch", "PATCH", base, {"metadata": {}}),
        Request("state update", "POST", f"{base}/state", {"values": {}}),
        Request("copy", "POST", f"{base}/copy"),
        *(Request(r, "POST", base + r, run) for r in ("/runs", "/runs/stream", "/runs/wait")),
        *(Request(f"threadless {r}", "POST", r, run) for r in ("/runs/stream", "/runs/wait")),
        *reads_of(Staged("new", thread, "", run=new_id())),
        Request("delete", "DELETE", base),
    ]


async def try_reads(owner: User, requests: list[Request]) -> None:
    """Fills any cache, and lets a later 404 be told from that of a missing route."""
    for request in requests:
        if request.method == "GET" or request.name in ("search", "count", "patch", "history"):
            await owner.send(request.method, request.path, request.body)


async def expect_unauthorised(check: Check, token: str, requests: list[Request]) -> None:
    for headers in carriers(token):
        holder = check.user("holder", headers)

        async def send(request: Request, holder: User = holder) -> None:
            reply = await holder.request(request.method, request.path, request.body)
            is_missing = reply.status in (404, 405) and not reply.route_has_worked
            if is_missing and request not in requests[:2]:
                raise NotObservable("the server may lack this route")
            expect(
                reply.status == 401, f"a 401 for a bad {', '.join(holder.credentials)}", str(reply)
            )

        await each(requests, send, lambda request: request.name)
    turn = {"message": "hello", "token": token, "session_id": new_id()}
    chat = await at_origin(check, "holder").open("POST", path_to(check, "chat"), turn)
    expect(chat.reply.status == 401, "a 401 for a bad token in /chat", str(chat.reply))


@clause("accounts.token.bad", "A bad token is a 401 on every route, and never a silent guest.")
async def test_bad_token(check: Check, alice: User, secret: str) -> None:
    thread = await alice.create_thread()
    routes = guarded_routes(alice, thread)
    await try_reads(alice, routes)
    await expect_unauthorised(check, secret, routes)
    for good in (token_of_account(check, 0), await guest_token(check)):
        middle = len(good) // 2
        altered = good[:middle] + ("1" if good[middle] == "0" else "0") + good[middle + 1 :]
        near = {altered, good[:-4], good + "0000"}
        if good not in (good.lower(), good.upper()):  # in hexadecimal, case need not matter
            near.add(good.swapcase())
        check.deployment.keep_secret(*near)
        await together(*(expect_unauthorised(check, token, routes[:1]) for token in near))
    guest = await cookie_guest(check)
    reply = await guest.request("POST", "/threads/search", {}, headers=bearer(secret))
    expect(reply.status == 401, "a 401 for a bad token beside a guest's cookie", str(reply))


@clause("accounts.who-am-i", "Who-am-I names the caller's account, and no account for a guest.")
async def test_who_am_i(check: Check) -> None:
    known_password(check)
    accounts, path = check.deployment.users[:2], path_to(check, "me")
    for account in (*accounts, None):
        caller = at_origin(check, "caller", account.headers if account else {})
        reply = await caller.request("GET", path)
        if account:
            reply.offered()
        for named in filter(None, (known.username for known in accounts)):
            is_caller = account is not None and named == account.username
            says = reply.succeeded and json.dumps(named) in json.dumps(reply.json())
            expect(says == is_caller, "the caller's name and no other", str(reply))


@clause("accounts.users", "The list of users is for administrators, and holds no secret.")
async def test_users(check: Check) -> None:
    admin, path = check.deployment.admin, path_to(check, "users")
    if admin is None:
        raise NotObservable("this needs an admin in the target file")
    listed = (await at_origin(check, "admin", admin.headers).request("GET", path)).offered()
    expect(listed.json(), "a list of users", str(listed))
    leaked = any(word in listed.text for word in ("$argon2", *check.deployment.secrets))
    expect(not leaked, "no password, hash or token in the list", "one of them")
    others = {"alice": check.deployment.users[0].headers, "visitor": {}}
    for (name, headers), query in product(others.items(), ("", "?limit=5", "?limit=5&offset=1")):
        reply = await at_origin(check, name, headers).request("GET", path + query)
        expect(reply.refused, f"a 4xx for {name}", reply.status)


@clause("accounts.admin.isolated", "An administrator can read no other account's thread either.")
async def test_admin_isolated(check: Check, alice: User) -> None:
    if check.deployment.admin is None:
        raise NotObservable("this needs an admin in the target file")
    if check.deployment.admin.name == check.deployment.users[0].name:
        raise NotObservable("the first user is the admin")
    admin = check.user("admin", check.deployment.admin.headers)
    await expect_hidden(alice, admin, await staged(alice, "finished"))
    expect_equal(await admin.found(), [], "the threads that the admin finds")


@clause("accounts.stored-hashed", "Passwords are stored as argon2 hashes, and tokens hashed too.")
async def test_stored_hashed(check: Check) -> None:
    deployment, given = check.deployment, known_password(check)
    if not (deployment.business and deployment.business.tables_holding(given.username)):
        raise NotObservable("this needs the database that holds the accounts as a probe")
    token = token_in(check, await submit(check, "login", given))
    await check.user("alice", bearer(token)).search()
    expect_equal(deployment.places_holding(token), [], "the places that hold a token")
    if len(given.password) >= 12:  # a shorter one may be there by chance
        expect_equal(deployment.places_holding(given.password), [], "the places with a password")
    expect(deployment.business.tables_holding("$argon2"), "a table with argon2 hashes", "none")


@clause("accounts.logout", "After a logout its token is a 401, and other accounts stay signed in.")
async def test_logout(check: Check, bob: User) -> None:
    given = await spare_password(check)
    tokens = [token_in(check, await submit(check, "login", given)) for _ in range(2)]
    owner = check.user("holder", bearer(tokens[0]))
    routes = guarded_routes(owner, await owner.create_thread())
    await try_reads(owner, routes)

    async def leave(headers: dict[str, str]) -> Reply:
        return await at_origin(check, "holder", headers).request("POST", path_to(check, "logout"))

    try:
        # One by each header. A server may end all of an account's sessions at the first.
        replies = await together(*(leave(carriers(t)[n]) for n, t in enumerate(tokens)))
        min(replies, key=lambda reply: reply.status).offered()
        await expect_unauthorised(check, tokens[0], routes)
        await expect_unauthorised(check, tokens[1], routes[:1])
        await bob.search()
    finally:
        owner.http.headers.update(bearer(token_in(check, await submit(check, "login", given))))
        if given.username == check.deployment.users[0].username:
            check.deployment.sign_in()


@clause("accounts.login.rate-limit", "Failed logins are rate-limited.")
async def test_rate_limit(check: Check) -> None:
    guessed = made_up_password()
    exists = may_register(check) and (await submit(check, "register", guessed)).succeeded
    give_up = time.monotonic() + GUESSING_SECONDS
    for number in range(MOST_GUESSES):
        reply = await submit(check, "login", Password(guessed.username, f"wrong-guess-{number}"))
        if reply.status in (403, 423, 429):
            return
        expect(reply.status == 401, "a 401 or a 429", str(reply))
        if time.monotonic() > give_up:
            raise NotObservable("failed logins are slow, by design or not")
    if not exists:
        raise NotObservable(
            "a name with no account is not limited; with register_path, one is made"
        )
    # A lock-out need not announce itself.
    reply = await submit(check, "login", guessed)
    expect(reply.refused, f"a limit within {MOST_GUESSES} failed logins", "none")
