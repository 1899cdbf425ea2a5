import csv
import html
import json
from html.parser import HTMLParser
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.reports.made import load_of
from threadproof.reports.recording import recording
from threadproof.reports.redaction import cleaned
from threadproof.reports.results import Check, Dialect, Exchange, Results, Subject

MARKUP = (
    '=cmd|planted <script>alert(1)</script><img src=x onerror=alert(1)>"></pre></details>]]>\n\n'
    "# heading\n::error::forged\n[link](http://example.invalid) ![i](x) `code` | @someone "
    "[/bold] {{ 7 * 7 }} $\\frac$ \x1b[2J\x00\r\u202e\ud800"
)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def assert_inert(folder, printed, secrets):
    """Every output shows the planted text as text, and none holds a secret."""
    files = {f.name: f.read_text(encoding="utf-8") for f in folder.rglob("*") if f.is_file()}
    for name, text in (files | {"terminal": printed}).items():
        assert not {"\x1b", "\x00", "\u202e"} & set(text), name
        for secret in secrets:
            assert secret not in text + html.unescape(text), name

    page = Tags(files["report.html"])
    assert "<script>alert(1)</script>" in page.text
    assert not page.names & {"script", "img", "onerror", "src"}

    markdown = MarkdownIt("commonmark").enable("table").render(files["summary.md"])
    summary = Tags(markdown)
    assert "<script>alert(1)</script>" in summary.text
    assert not summary.names & {"script", "img", "a", "h1"}

    suites = ElementTree.fromstring(files["junit.xml"])
    assert "<script>alert(1)</script>" in "".join(suites.itertext())
    assert suites.find(".//script") is None

    for name in ("checks.csv", "measurements.csv"):
        cells = [cell for row in csv.reader(files[name].splitlines(True)) for cell in row]
        assert any("planted" in cell for cell in cells)
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]

    assert "<script>alert(1)</script>" in printed
    assert not [line for line in printed.splitlines() if line.lstrip().startswith("::")]


def test_every_field_of_every_format(tmp_path, capsys):
    text = f"{MARKUP} hunter2-token postgresql://app:db-password@db/x"
    exchange = Exchange(method=text, url=text, user=text, response_body=text, curl=text)
    fields = dict.fromkeys(("target", "rule", "message", "expected", "received"), text)
    with recording("verify", tmp_path, setting=text) as run:
        run.secrets.add("hunter2-token")
        run.results.targets += [
            Subject(name=text, url=text, details={"a": text}),
            Subject(name="b"),
        ]
        run.results.checks.append(Check(clause="c", outcome="fail", exchanges=[exchange], **fields))
        run.results.dialects.append(Dialect(id="d", question=text, answer=text, target=text))
        run.results.notices.append(text)
        doubtful = {"doubts": [text], "error_examples": {"http-503": text}}
        run.add_load(load_of(tmp_path, [1, 2], errors=1, target=text, **doubtful))
        assert run.finish() == 1
    assert_inert(tmp_path, capsys.readouterr().out, ["hunter2-token", "db-password"])


def received(text, *secrets):
    results = Results(checks=[Check(clause="c", outcome="fail", received=text)])
    return cleaned(results, secrets).checks[0].received


@pytest.mark.parametrize("spelt", [str, quote, html.escape, lambda s: json.dumps(s)[1:-1]])
def test_a_secret_is_found_however_it_is_spelt(spelt):
    secret = 'pä55 "w/ord" <&>'
    assert received(f"x{spelt(secret)}y", secret) == "x[redacted]y"


def test_a_secret_that_was_cut_short():
    assert received("token 0123456789ab...", "0123456789abcdef") == "token [redacted]"


def test_a_short_password_spoils_neither_other_words_nor_the_outcome():
    assert received("fail failed", "fail", "") == "[redacted] failed"
