"""Turns a target's users into the headers that their requests carry."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from threadproof.errors import TargetError
from threadproof.harness.fetch import Answer, fetch, origin_of
from threadproof.harness.target_model import Login, User


@dataclass(frozen=True)
class Account:
    name: str  # the username, or a label such as "user 2"
    headers: dict[str, str] = field(repr=False)  # complete: token, cookies and CSRF
    username: str | None = None
    password: str | None = field(default=None, repr=False)


def sign_in(url: str, user: User, login: Login | None, *, label: str, register: bool) -> Account:
    headers = dict(user.headers)
    if login and user.username:
        headers = _log_in(origin_of(url), user, login, register=register)
    if not headers:  # a server may know a visitor by a cookie that it sets at first contact
        headers = _sendable(_cookie_header(search_as(url, {}).cookies()))
    account = Account(user.username or label, headers, user.username, user.password)
    _try_out(url, account)
    return account


def _log_in(origin: str, user: User, login: Login, *, register: bool) -> dict[str, str]:
    cookies: dict[str, str] = {}

    def session_headers() -> dict[str, str]:
        headers = user.headers | _cookie_header(cookies)
        if login.csrf_cookie in cookies:
            headers[login.csrf_header] = unquote(cookies[login.csrf_cookie].strip('"'))
        return _sendable(headers)

    def submit(path: str) -> Answer:
        fields = {
            **login.extra_fields,
            login.username_field: user.username,
            login.password_field: user.password,
        }
        body: dict[str, Any] = {"json" if login.encoding == "json" else "data": fields}
        answer = fetch("POST", origin + path, headers=session_headers(), **body)
        cookies.update(answer.cookies())
        return answer

    if login.csrf_path:
        cookies.update(fetch("GET", origin + login.csrf_path, headers=user.headers).cookies())
    failed = f"{user.username} can't log in at {origin}{login.path}"
    # A refusal here usually means that the account exists; the login decides.
    if register and login.register_path and not (registered := submit(login.register_path)).ok:
        failed += f" (registering gave {registered.status})"
    answer = submit(login.path)
    if answer.status >= 400:
        hint = "the username and password" if answer.status in (401, 403) else "[login]"
        raise TargetError(f"{failed}: it answered {answer.status}; check {hint}")
    if login.csrf_cookie and login.csrf_cookie not in cookies:
        raise TargetError(f"{failed}: it set no cookie named {login.csrf_cookie}")
    if login.token_field is None:
        if not cookies:
            raise TargetError(f"{failed}: it set no cookie; if it gives a token, set token_field")
        return session_headers()
    token = answer.json()
    for key in login.token_field.split("."):
        token = token.get(key) if isinstance(token, dict) else None
    if not token or not isinstance(token, str):
        raise TargetError(f"{failed}: its answer has no {login.token_field}")
    prefix = login.token_prefix
    if prefix is None:
        prefix = "Bearer " if login.token_header.lower() == "authorization" else ""
    others = session_headers() if login.csrf_cookie else user.headers
    return _sendable({**others, login.token_header: prefix + token})


def _cookie_header(cookies: dict[str, str]) -> dict[str, str]:
    pairs = [f"{name}={value}" for name, value in cookies.items()]
    return {"Cookie": "; ".join(pairs)} if pairs else {}


def _sendable(headers: dict[str, str]) -> dict[str, str]:
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise TargetError("the server gave a credential that no header can carry")
    return headers


def search_as(url: str, headers: dict[str, str]) -> Answer:
    """A harmless request that every thread API has, and guards."""
    return fetch("POST", f"{url}/threads/search", headers=headers, json={"limit": 1})


def _try_out(url: str, account: Account) -> None:
    """Tells a wrong target file from a faulty server, which is for the checks to judge."""
    status = search_as(url, account.headers).status
    if status in (401, 403):
        if not account.headers:
            raise TargetError(f"{url} answered {status}: add [[users]] with their credentials")
        raise TargetError(f"{url} refused the credentials of {account.name} with {status}")
    if 300 <= status < 400:
        raise TargetError(
            f"{url} redirects ({status}), and redirects are not followed: "
            "check the url and the credentials"
        )
    if status == 404 and fetch("GET", f"{url}/threads", headers=account.headers).status == 404:
        raise TargetError(f"{url} has no /threads routes: check the url's path prefix")
