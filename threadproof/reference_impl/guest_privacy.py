"""Keeps guests' words out of what LangGraph, the graph and other libraries log or warn of."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# A run's tasks and its nodes' threads inherit this from the request that started them.
serving_a_guest = ContextVar("serving_a_guest", default=False)


@contextmanager
def withheld_from_logs() -> Iterator[None]:
    """Acts where records are made, so it also covers handlers that a graph has added."""
    make_record = logging.getLogRecordFactory()

    def make_private_record(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*arguments, **options)
        if serving_a_guest.get() and record.name != "threadproof":
            error = record.exc_info and record.exc_info[0]
            record.msg = "%s:%d logged %s for a guest, which is withheld."
            record.args = record.name, record.lineno, error.__name__ if error else "a message"
            record.exc_info = None
        return record

    warnings, to_stderr = logging.getLogger("py.warnings"), logging.StreamHandler()
    warnings.addHandler(to_stderr)
    logging.captureWarnings(True)
    logging.setLogRecordFactory(make_private_record)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make_record)
        logging.captureWarnings(False)
        warnings.removeHandler(to_stderr)
