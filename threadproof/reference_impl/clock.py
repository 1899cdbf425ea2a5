"""Times are whole microseconds since 1970, which no database rounds or shifts."""

import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now(plus_seconds: float = 0) -> int:
    return time.time_ns() // 1000 + int(plus_seconds * 1e6)


def iso(microseconds: int) -> str:
    return (_EPOCH + timedelta(microseconds=microseconds)).isoformat(timespec="microseconds")
