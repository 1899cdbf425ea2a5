"""How figures read, the same in every format."""

from threadproof.reports.results import Load, Measurement


def figure(value: float) -> str:
    """Three significant digits or so, with no exponent."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def milliseconds(value: float | None) -> str:
    return "n/a" if value is None else f"{figure(value)} ms"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def offered(load: Load | Measurement) -> str:
    return f"{load.rate:g}/s" if load.rate is not None else counted(load.clients or 0, "client")
