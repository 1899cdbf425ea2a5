"""Reduces metadata to digests, so that SQL can compare it exactly as Python's == does.

JSON functions can't: they round numbers, drop NUL, follow collations and confuse containment with
equality, each database in its own way. A row holds a 128-bit digest for each non-null key, and one
for each key with its value. A filter on a value needs the second present, a null the first absent.
"""

import json
from collections.abc import Mapping
from enum import IntEnum
from hashlib import blake2b
from typing import Any

from threadproof.reference_impl import jsontext, limits
from threadproof.reference_impl.refusals import Invalid

Metadata = Mapping[str, Any]
_sorted_json = json.JSONEncoder(sort_keys=True).encode


class Visibility(IntEnum):
    LISTED = 0
    SYSTEM = 1  # listed only with include_system
    TEMPORARY = 2  # a threadless run's: never listed


def _one_form(value: Any) -> Any:
    """One representative for all values that are equal in Python, such as True, 1 and 1.0."""
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    if isinstance(value, list):
        return [_one_form(item) for item in value]
    if isinstance(value, dict):
        return {key: _one_form(item) for key, item in value.items()}
    return value


def _digest(value: Any) -> bytes:
    return blake2b(_sorted_json(value).encode(), digest_size=16).digest()


def key_digest(key: str) -> bytes:
    return _digest(key)


def pair_digests(metadata: Metadata) -> list[bytes]:
    return [
        _digest([key, _one_form(value)]) for key, value in metadata.items() if value is not None
    ]


def term(owner: str, pair: bytes) -> int:
    """64 bits do for the inverted index: it only offers candidates, and the row decides."""
    return int.from_bytes(blake2b(pair + owner.encode(), digest_size=8).digest(), signed=True)


def terms(owner: str, metadata: Metadata) -> set[int]:
    return {term(owner, pair) for pair in pair_digests(metadata)}


def fold(title: str) -> bytes:
    return title.casefold().encode(errors="surrogatepass")


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def task_digest(metadata: Metadata, share_by: str | None) -> bytes | None:
    if share_by is None or _is_blank(metadata.get(share_by)):
        return None
    return pair_digests({share_by: metadata[share_by]})[0]


def _visibility(metadata: Metadata) -> Visibility:
    is_system = (
        metadata.get("system")
        or str(metadata.get("task_analysis_seat") or "").strip()
        or metadata.get("thread_type") in ("system", "scheduler")
    )
    return Visibility.SYSTEM if is_system else Visibility.LISTED


def checked_text(metadata: Metadata) -> str:
    if len(metadata) > limits.METADATA_KEYS:
        raise Invalid(f"Metadata has more than the limit of {limits.METADATA_KEYS} keys.")
    if len(text := jsontext.exact(metadata)) > limits.METADATA_BYTES:
        raise Invalid(f"Metadata is larger than the limit of {limits.METADATA_BYTES} bytes.")
    return text


def columns(metadata: Metadata, share_by: str | None) -> dict[str, Any]:
    """Everything in a thread's row that follows from its metadata."""
    text = checked_text(metadata)
    keys = [key_digest(key) for key, value in metadata.items() if value is not None]
    title = metadata.get("title")
    return {
        "metadata": text,
        "digests": b"".join([*pair_digests(metadata), *keys]),
        "folded_title": fold(title) if isinstance(title, str) else None,
        "visibility": int(_visibility(metadata)),
        "task": task_digest(metadata, share_by),
    }
