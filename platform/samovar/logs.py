"""The ids of the request and the task that a log line belongs to."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_context: ContextVar[Mapping[str, Any]] = ContextVar("log_context")


def context() -> Mapping[str, Any]:
    return _context.get({})


def start_context(**fields: Any) -> None:
    """For the start of a job. It lasts until the thread's next, so that Celery's last word on an error has it."""
    _context.set({name: value for name, value in fields.items() if value is not None})


@contextmanager
def log_context(**fields: Any) -> Iterator[None]:
    """Add fields, named in camelCase, to every line that this thread logs in the block."""
    before = _context.set({**context(), **fields})
    try:
        yield
    finally:
        _context.reset(before)


def without_path(record: logging.LogRecord) -> bool:
    """A filter for Django's report of an exception in a view, whose path may hold a key."""
    record.msg, record.args = "a request failed", ()
    return True
