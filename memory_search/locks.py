"""One worker or command at a time, among the threads and processes of this machine."""

from contextlib import AbstractContextManager
from pathlib import Path

from django.conf import settings
from filelock import FileLock


def memory_folder() -> Path:
    return settings.HOME / "memory"


def exclusive(name: str, *, wait: bool = True) -> AbstractContextManager[object]:
    """Without ``wait``, a lock that is taken raises ``filelock.Timeout``. A killed process leaves none behind."""
    return FileLock(memory_folder() / f"{name}.lock").acquire(blocking=wait, poll_interval=0.01)
