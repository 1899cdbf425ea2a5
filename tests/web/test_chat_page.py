"""The chat page in real Chromium. Needs `chromium` on the PATH."""

import re
import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from threadproof.harness.script import Script

pytestmark = pytest.mark.long

PASSWORD = "correct horse battery"
ENDLESS = Script(tokens=5000, pace=0.02)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install chromium, so that it is on the PATH"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, reference):
    """Opens the page as a new visitor. It may throw nothing, and load nothing from elsewhere."""
    contexts, faults = [], []

    def on_request(request):
        if not request.url.startswith(reference.url):
            faults.append(request.url)

    def on_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def open_page(**options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", on_request)
        page.on("console", on_console)
        page.goto(reference.url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def sign_in(page, username, action="Sign in", password=PASSWORD):
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    button(page, action).click()


def as_new_account(page):
    username = f"user-{uuid.uuid4().hex[:8]}"
    sign_in(page, username, "Register")
    expect(page.locator("#who")).to_have_text(username)
    return username


def as_guest(page):
    button(page, "Continue as a guest").click()
    expect(page.locator("#guest-banner")).to_contain_text("A guest's chats are not kept")
    return page


def texts(page):
    return page.locator(".message p")


def send(page, text):
    expect(button(page, "Send")).to_be_enabled()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def chat(page, text):
    """One whole turn. Returns its two messages."""
    script = Script(tag=uuid.uuid4().hex[:6], tokens=3)
    send(page, script.message(text))
    expect(texts(page).last).to_have_text(script.answer())
    expect(button(page, "Send")).to_be_visible()
    return [script.message(text), script.answer()]


def test_a_restart_keeps_an_accounts_chat_and_forgets_a_guests(visit, reference):
    member, guest = visit(), as_guest(visit())
    as_new_account(member)
    kept, lost = chat(member, "keep this"), chat(guest, "lose this")
    guest.reload()
    expect(texts(guest)).to_have_text(lost)

    reference.server.restart()
    member.reload()
    guest.reload()

    expect(texts(member)).to_have_text(kept)
    expect(member.get_by_role("link")).to_have_text([kept[0]])
    expect(member.locator("#guest-banner")).to_be_hidden()
    expect(guest.get_by_role("alert")).to_contain_text("has forgotten this guest")
    chat(as_guest(guest), "again")
    expect(guest.get_by_role("link")).to_have_count(1)
    assert "lose this" not in guest.content()


def test_two_guests_with_one_session_id_never_meet(visit, reference):
    guests = {name: as_guest(visit()) for name in ("first", "second")}
    for name, page in guests.items():
        page.evaluate(
            """async (message) => {
                const { token } = JSON.parse(localStorage.getItem("threadproof.identity"));
                const body = JSON.stringify({ message, token, session_id: "shared" });
                const headers = { "Content-Type": "application/json" };
                await (await fetch("chat", { method: "POST", headers, body })).text();
            }""",
            Script(tag=name).message(name),
        )
    for name, page in guests.items():
        page.goto(f"{reference.url}/#chat=shared")
        own = [Script(tag=name).message(name), Script(tag=name).answer()]
        expect(texts(page)).to_have_text(own)
        own += chat(page, "more")
        page.reload()
        expect(texts(page)).to_have_text(own)


def test_markup_in_a_message_or_title_shows_as_text(visit):
    page = as_guest(visit())
    turn = chat(page, "<img id=planted src=x><b>bold</b>&amp;")
    for _ in ("as sent", "as read back"):
        expect(texts(page)).to_have_text(turn)
        expect(page.get_by_role("link")).to_have_text(turn[0])
        expect(page.locator("#title")).to_have_text(turn[0])
        expect(page.locator("#planted")).to_have_count(0)
        page.reload()


def test_a_reload_in_mid_answer_rejoins_and_can_stop(visit):
    page = visit()
    as_new_account(page)
    earlier = chat(page, "earlier")
    send(page, ENDLESS.message())
    expect(texts(page).last).to_contain_text("word-3 ")

    page.reload()
    expect(texts(page).last).to_contain_text("word-3 ")
    later = len(texts(page).last.text_content().split()) + 10
    expect(texts(page).last).to_contain_text(f"word-{later} ")
    button(page, "Stop").click()

    *before, partial = texts(page).all_text_contents()
    assert before == [*earlier, ENDLESS.message()]
    assert ENDLESS.answer().startswith(partial)
    chat(page, "the thread is free again")


def test_a_crash_in_mid_answer_keeps_the_text_and_the_chat_goes_on(visit, reference):
    page = visit()
    as_new_account(page)
    send(page, ENDLESS.message())
    expect(texts(page).last).to_contain_text("word-3 ")

    reference.server.kill()
    reference.server.restart()

    expect(page.get_by_role("alert")).to_contain_text(re.compile("failed|error|lost"))
    expect(texts(page).last).to_contain_text("word-3 ")
    chat(page, "again")


def test_stop_keeps_the_text_and_ends_the_run(visit):
    page = as_guest(visit())
    send(page, ENDLESS.message())
    expect(texts(page).last).to_contain_text("word-3 ")
    with page.expect_response(re.compile("/history")):
        button(page, "Stop").click()
    expect(page.get_by_role("status")).to_be_hidden()
    expect(texts(page).last).to_contain_text("word-3 ")
    expect(page.get_by_role("alert")).to_be_hidden()

    page.reload()
    expect(texts(page)).to_have_text([ENDLESS.message()])
    expect(button(page, "Send")).to_be_enabled()


def test_switching_in_mid_answer_keeps_the_chats_apart(visit):
    page = as_guest(visit())
    quiet = chat(page, "quiet")
    button(page, "New chat").click()
    send(page, ENDLESS.message("busy"))
    expect(texts(page).last).to_contain_text("word-3 ")

    page.get_by_role("link", name="quiet").click()
    expect(texts(page)).to_have_text(quiet)
    quiet += chat(page, "still quiet")
    expect(texts(page)).to_have_text(quiet)

    page.go_back()
    expect(texts(page).last).to_contain_text("word-3 ")
    button(page, "Stop").click()


def test_the_input_is_free_and_times_are_shown_while_history_is_held(visit):
    page = as_guest(visit())
    held = []
    page.route("**/history", lambda route: held.append(route))
    chat(page, "one")
    chat(page, "two")
    expect(page.get_by_role("status")).to_have_text("Syncing…")
    later_turn = r"first token \d+ msinput free \d+ ms$"
    expect(page.locator(".times:not(:empty)")).to_have_text(
        [re.compile(rf"^create \d+ ms{later_turn}"), re.compile(f"^{later_turn}")]
    )
    for route in held:
        route.abort()


def test_a_failure_and_a_question_are_shown_and_the_chat_goes_on(visit):
    page = as_guest(visit())
    send(page, Script(fail_after=2).message())
    expect(page.get_by_role("alert")).to_contain_text("failed")
    expect(texts(page).last).to_have_text("word-0 word-1")

    send(page, Script(interrupt=1, tag="sure", tokens=1).message())
    expect(page.get_by_role("alert")).to_contain_text("paused to ask")
    send(page, "yes")
    expect(texts(page).last).to_have_text("sure-0")


def test_a_message_that_can_not_be_sent_is_offered_again(visit):
    page = as_guest(visit())
    page.context.set_offline(True)
    send(page, "hard to type")
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    expect(page.get_by_label("Message")).to_have_value("hard to type")


def test_signing_out_leaves_nothing_and_signing_in_brings_it_back(visit):
    page = visit()
    username = as_new_account(page)
    turn = chat(page, "private")
    button(page, "Sign out").click()
    sign_in(page, username, password="not the password")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("#app")).not_to_contain_text("private")
    assert page.evaluate("localStorage.length") == 0

    sign_in(page, username)
    page.get_by_role("link", name="private").click()
    expect(texts(page)).to_have_text(turn)

    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete").click()
    expect(page.get_by_role("link")).to_have_count(0)


def tab_to(page, target, key="Tab"):
    for _ in range(15):
        page.keyboard.press(key)
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"the keyboard can't reach {target}")


@pytest.mark.parametrize("width", [1200, 360])
def test_it_works_by_keyboard_alone(visit, width):
    page = visit(viewport={"width": width, "height": 700})
    keys, message = page.keyboard, page.get_by_label("Message")

    def choose(target):
        if button(page, "Chats").is_visible():
            tab_to(page, button(page, "Chats"), "Shift+Tab")
            keys.press("Enter")
        tab_to(page, target)
        keys.press("Enter")
        expect(message).to_be_focused()

    tab_to(page, button(page, "Continue as a guest"))
    keys.press("Enter")
    expect(message).to_be_focused()
    keys.type("x" * 90)
    keys.press("Shift+Enter")
    keys.type(ENDLESS.message())
    keys.press("Enter")
    expect(texts(page).last).to_contain_text("word-3 ")
    keys.press("Escape")
    expect(button(page, "Send")).to_be_visible()
    assert texts(page).first.text_content() == f"{'x' * 90}\n{ENDLESS.message()}"
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    choose(button(page, "New chat"))
    expect(texts(page)).to_have_count(0)
    choose(page.get_by_role("link"))
    expect(texts(page).first).to_contain_text("xxx")
