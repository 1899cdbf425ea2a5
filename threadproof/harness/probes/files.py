"""Looks for a word in files."""

from collections.abc import Iterable
from pathlib import Path

_CHUNK = 1 << 20


def files_holding(word: str, places: Iterable[Path]) -> list[Path]:
    """The files among `places`, or anywhere under them, that hold the word as UTF-8."""
    files = (file for place in places for file in (place, *place.rglob("*")) if file.is_file())
    return sorted({file for file in files if _holds(file, word.encode())})


def _holds(file: Path, word: bytes) -> bool:
    # Not mmap: a live server may truncate the file, which would end this process with SIGBUS.
    try:
        with file.open("rb") as content:
            tail = b""
            while chunk := content.read(_CHUNK):
                if word in tail + chunk:
                    return True
                tail = chunk[-len(word) :]
    except FileNotFoundError:
        pass
    return False
