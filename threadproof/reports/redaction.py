"""The pass that every result goes through before it is saved or printed."""

import html
import json
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any
from urllib.parse import quote, quote_plus

from threadproof.reports.results import Results

REDACTED = "[redacted]"
MAX_TEXT = 20_000
_LONG = 8  # characters, from which a match is no coincidence

# Our own vocabulary. A password such as `pass` or `create` must not rewrite it.
_OWN_WORDS = frozenset(
    {"outcome", "level", "status", "purpose", "statistic", "command", "samples"}
    | {"clause", "newly_failing", "profile", "scenario", "metric"}
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}@")
# Terminal controls, what XML or UTF-8 can't hold, and marks that reorder or break lines.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def cleaned(results: Results, secrets: Collection[str]) -> Results:
    """A copy without secrets, in which every character is safe to print."""
    secret = _any_of(secrets)

    def clean(text: str, is_ours: bool) -> str:
        if not is_ours:
            text = _URL_PASSWORD.sub(rf"\1{REDACTED}@", secret.sub(REDACTED, text))
            text = _without_half_a_secret(text, secrets)
        if len(text) > MAX_TEXT:
            text = text[:MAX_TEXT] + "…"
        return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))

    return Results.model_validate(_each_text(results.model_dump(), clean, is_ours=False))


def _without_half_a_secret(text: str, secrets: Iterable[str]) -> str:
    """An answer that was cut to length may end part of the way through a secret."""
    kept = text.rstrip(".… ")
    for secret in secrets:
        start = kept.rfind(secret[:_LONG]) if len(secret) > _LONG else -1
        if start >= 0 and secret.startswith(kept[start:]):
            return kept[:start] + REDACTED
    return text


def _any_of(secrets: Iterable[str]) -> re.Pattern[str]:
    spellings = {spelling for secret in secrets if secret.strip() for spelling in _spelt(secret)}
    patterns = [
        # A short password is hidden as a word, or `a` would blank out half of the report.
        re.escape(text)
        if len(text) >= _LONG
        else rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])"
        for text in sorted(spellings, key=len, reverse=True)
    ]
    return re.compile("|".join(patterns) or "(?!)")


def _spelt(secret: str) -> set[str]:
    """The ways in which a URL, a JSON body, an error page or a shell line would carry it."""
    in_json = json.dumps(secret)[1:-1]
    return {
        secret,
        quote(secret),
        quote(secret, safe=""),
        quote_plus(secret),
        in_json,
        in_json.replace("/", "\\/"),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
        html.escape(secret),
        secret.replace("'", "'\"'\"'"),
    }


def _each_text(value: Any, clean: Callable[[str, bool], str], *, is_ours: bool) -> Any:
    if isinstance(value, str):
        return clean(value, is_ours)
    if isinstance(value, list):
        return [_each_text(item, clean, is_ours=is_ours) for item in value]
    if isinstance(value, dict):
        return {
            clean(key, True): _each_text(item, clean, is_ours=key in _OWN_WORDS)
            for key, item in value.items()
        }
    return value
