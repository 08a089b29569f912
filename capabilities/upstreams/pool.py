"""This process's open connections: one for each upstream, shared by all of its callers."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from capabilities.kernel.errors import NotStarted
from capabilities.upstreams.connection import Connection
from capabilities.upstreams.target import Target
from samovar.core.errors import SamovarError

IDLE_SECONDS = 600


@dataclass(eq=False)
class _Shared:
    connection: Connection
    users: int = 0
    used_at: float = 0


_lock = threading.Lock()
_current: dict[int, _Shared] = {}


@contextmanager
def connection_to(target: Target) -> Iterator[Connection]:
    """One that has failed, or whose upstream has changed, is replaced. It closes once its last call has ended."""
    try:
        target.check_allowed()
    except SamovarError:
        raise NotStarted(f"The operator does not allow the address of the upstream {target.name}.") from None
    with _lock:
        _start_reaper()
        shared = _current.get(target.upstream_id)
        if shared is None or not shared.connection.sound or shared.connection.target != target:
            if shared and not shared.users:
                shared.connection.close()
            shared = _current[target.upstream_id] = _Shared(Connection(target))
        shared.users += 1
    try:
        yield shared.connection
    finally:
        with _lock:
            shared.users, shared.used_at = shared.users - 1, time.monotonic()
            if _current.get(target.upstream_id) is shared and not shared.connection.sound:
                del _current[target.upstream_id]
            if _current.get(target.upstream_id) is not shared and not shared.users:
                shared.connection.close()


def close_idle(seconds: float = 0) -> None:
    with _lock:
        idle = [key for key, it in _current.items() if not it.users and it.used_at <= time.monotonic() - seconds]
        connections = [_current.pop(key).connection for key in idle]
    for connection in connections:
        connection.close()
    for connection in connections:
        connection.wait_closed()


@cache
def _start_reaper() -> None:
    def reap() -> None:
        while True:
            time.sleep(60)
            close_idle(IDLE_SECONDS)

    atexit.register(close_idle)
    threading.Thread(target=reap, name="upstream-reaper", daemon=True).start()
