"""Comparing what was written with what came back."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from threadproof.harness.client import Json
from threadproof.harness.client.reply import as_object
from threadproof.harness.verdicts import Violation, expect, shown


def same(written: Any, read: Any) -> bool:
    """Equal as JSON: `true` is not `1`, but `1.0` is, and a float may be spelt in any way."""
    if isinstance(written, dict) and isinstance(read, dict):
        return written.keys() == read.keys() and all(same(written[k], read[k]) for k in written)
    if isinstance(written, list) and isinstance(read, list):
        return len(written) == len(read) and all(map(same, written, read, strict=True))
    if isinstance(written, bool) or isinstance(read, bool):
        return written is read
    if isinstance(written, float) and isinstance(read, int):
        return written == float(str(read))
    return bool(written == read)


def expect_metadata(record: Json, written: Mapping[str, Any]) -> None:
    """The server may add keys of its own."""
    metadata = as_object(record["metadata"], "the metadata")
    for key, value in written.items():
        wanted = f"the metadata {shown({key: value})}"
        expect(key in metadata, wanted, metadata)
        expect(same(value, metadata[key]), wanted, {key: metadata[key]})


def only(record: Json, keys: Iterable[str]) -> dict[str, Any]:
    """Some of a record's metadata. Keys of the server's own may change at any time."""
    return {key: record["metadata"][key] for key in keys if key in record["metadata"]}


def moment(written: Any) -> datetime:
    try:
        if isinstance(written, str):
            return datetime.fromisoformat(written)
        return datetime.fromtimestamp(written / (1000 if written > 1e11 else 1), UTC)
    except ValueError, TypeError, OverflowError:
        raise Violation("a time", written) from None
