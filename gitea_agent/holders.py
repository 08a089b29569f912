"""Names for the processes that hold leases, by which a machine can tell at once that one of its own has died.

Each keeps a file locked while it lives. A dead holder on another machine is known only by its lease running out.
"""

import os
import threading
import uuid
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from filelock import BaseFileLock, FileLock, Timeout

_mine: dict[tuple[int, Path], tuple[str, BaseFileLock]] = {}
_naming = threading.Lock()


def me() -> str:
    with _naming:
        if (key := (os.getpid(), settings.HOME)) not in _mine:
            name = f"{settings.HOST_ID}.{uuid.uuid4().hex}"
            lock = FileLock(_folder() / name, thread_local=False)
            lock.acquire()
            _mine[key] = name, lock
        return _mine[key][0]


def is_dead(holder: str) -> bool:
    if not holder.startswith(f"{settings.HOST_ID}."):
        return False
    file = _folder() / holder
    with suppress(Timeout), FileLock(file, blocking=False):
        file.unlink(missing_ok=True)
        return True
    return False


def forget_dead_holders() -> None:
    for file in _folder().iterdir():
        is_dead(file.name)


def _folder() -> Path:
    folder = settings.HOME / "gitea" / "holders"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
