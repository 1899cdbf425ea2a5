import time
from urllib.parse import parse_qs

import pytest

from tests.stage.commands import threadproof
from threadproof.errors import TargetError
from threadproof.harness.deployment import deploy
from threadproof.harness.fetch import MAX_BYTES, fetch
from threadproof.harness.lifetime import free_port
from threadproof.harness.target import target_from

ANN = {"username": "ann@example.test", "password": "pass&word=é"}


def form_and_cookies(request):
    cookies = dict(pair.split("=") for pair in request.headers.get("cookie", "=").split("; "))
    if request.path == "/form":
        request.answer(200, None, ("Set-Cookie", "csrf=first-csrf; Path=/"))
    elif request.headers["X-CSRF-Token"] != cookies.get("csrf", "none"):
        request.answer(403)
    elif request.path == "/auth/login":
        if parse_qs(request.body) != {"email": [ANN["username"]], "password": [ANN["password"]]}:
            request.answer(401)
            return
        session, csrf = "session=ann-session; Secure; HttpOnly", "csrf=second-csrf"
        request.answer(303, None, ("Location", "/"), ("Set-Cookie", session), ("Set-Cookie", csrf))
    else:
        request.answer(200 if cookies.get("session") == "ann-session" else 401, [])


def test_form_login_with_cookies_and_csrf(stub_server):
    login = {"path": "/auth/login", "encoding": "form", "username_field": "email"}
    login |= {"csrf_path": "/form", "csrf_cookie": "csrf"}
    keys = {"url": stub_server(form_and_cookies) + "/api", "login": login}
    with deploy(target_from(keys | {"users": [ANN]})) as deployment:
        assert deployment.users[0].headers == {
            "Cookie": "csrf=second-csrf; session=ann-session",
            "X-CSRF-Token": "second-csrf",
        }
        assert {"ann-session", "second-csrf", ANN["password"]} <= set(deployment.secrets)
    wrong = target_from(keys | {"users": [ANN | {"password": "x"}]})
    with pytest.raises(TargetError, match="401; check the username and password"), deploy(wrong):
        pass


def test_a_nested_token_goes_in_the_chosen_header(stub_server):
    url = stub_server(lambda request: request.answer(200, {"data": {"key": "the-token"}}))
    login = {"token_field": "data.key", "token_header": "x-api-key"}
    with deploy(target_from({"url": url, "login": login, "users": [ANN]})) as deployment:
        assert deployment.users[0].headers == {"x-api-key": "the-token"}


def test_a_visitor_without_credentials_keeps_one_identity(running_reference):
    with deploy(target_from({"url": running_reference.url})) as visit:
        headers = visit.users[0].headers
        thread = fetch("POST", f"{visit.url}/threads", json={}, headers=headers).json()["thread_id"]
        assert fetch("GET", f"{visit.url}/threads/{thread}", headers=headers).ok


def test_credentials_follow_no_redirect_and_no_proxy(stub_server, monkeypatch):
    seen = []
    elsewhere = stub_server(lambda request: (seen.append(request), request.answer(200, [])))
    monkeypatch.setenv("HTTP_PROXY", elsewhere)
    url = stub_server(lambda request: request.answer(307, None, ("Location", elsewhere)))
    target = target_from({"url": url, "users": [{"headers": {"x-api-key": "the-token"}}]})
    with pytest.raises(TargetError, match="redirects"), deploy(target):
        pass
    assert not seen


def endless(chunk, pause):
    def respond(request):
        request.answer(200)
        while True:
            request.wfile.write(chunk)
            time.sleep(pause)

    return respond


def test_answers_are_bounded_in_size_and_time(stub_server):
    assert len(fetch("GET", stub_server(endless(b"x" * 65536, 0))).body) == MAX_BYTES
    with pytest.raises(TargetError, match="did not finish answering"):
        fetch("GET", stub_server(endless(b"x", 0.05)), seconds=0.3)


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        ('url = "{closed}"', "nothing accepts connections there"),
        ('url = "{url}/wrong"', "check the url's path prefix"),
        ('url = "{url}"\n[[users]]\nheaders.x-api-key = "hunter22"', "refused the credentials"),
        ('[start]\ncommand = "no-such-program ${{PORT}}"', "No such file or directory"),
        ('url = "{url}"\n[start]\ncommand = "true"', "something already listens"),
        (
            "[start]\ncommand = ['sh', '-c', 'echo bad $API_KEY; exit 3', '${{PORT}}']\n"
            "env.API_KEY = 'hunter22'",
            "exited with code 3 (bad [redacted])",
        ),
    ],
)
def test_what_cannot_be_staged_gets_one_sentence(running_reference, tmp_path, lines, says):
    closed = f"http://127.0.0.1:{free_port()}"
    (tmp_path / "t.toml").write_text(lines.format(url=running_reference.url, closed=closed))
    ran = threadproof("check", "t.toml", cwd=tmp_path)
    assert ran.returncode == 2
    [sentence] = ran.stderr.splitlines()
    assert says in sentence
    assert "hunter22" not in ran.stdout + ran.stderr
