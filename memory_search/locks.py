"""One worker or command at a time, among the threads and processes of this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout


def memory_folder() -> Path:
    return settings.HOME / "memory"


@contextmanager
def exclusive(name: str, *, wait: bool = True) -> Iterator[bool]:
    """Whether the lock is ours, which it always is after a ``wait``. A killed process leaves none behind."""
    lock = FileLock(memory_folder() / f"{name}.lock")
    try:
        lock.acquire(blocking=wait, poll_interval=0.01)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
