"""The raw sample format: CSV, one line for each metric of each operation.

    metric,start_s,latency_ms,error
    create,0.012345,1.234,
    create,0.020001,30000.000,timeout

`start_s` is the operation's intended start, in seconds since measuring began; warm-up is negative,
or left out. `error` is empty for a success. The load generator imports this module, so it uses
only the standard library.
"""

import re
from pathlib import Path

HEADER = "metric,start_s,latency_ms,error\n"
_LABEL = re.compile(r"[a-z][a-z0-9_-]{0,39}")


class SampleWriter:
    """Appends samples to a new file. Flush it often: a killed worker keeps what was flushed."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("x", encoding="ascii")
        self._file.write(HEADER)
        self._file.flush()

    def write(self, metric: str, start_s: float, latency_ms: float, error: str = "") -> None:
        """`error` is a label such as `timeout` or `http-503`, never text from the server."""
        if error and not _LABEL.fullmatch(error):
            error = "other"
        self._file.write(f"{metric},{start_s:.6f},{latency_ms:.3f},{error}\n")

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()
