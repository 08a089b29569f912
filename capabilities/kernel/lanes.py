"""Room for calls that wait on something. Each holds a web thread, so no tool may have them all.

A lane is one capability or one upstream. It may hold twice as many places as are still free, which is two thirds
when it is alone, and it always gets its first. So a lane that hangs leaves room for the next, and for the rest of the
server.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable

from django.conf import settings

from capabilities.kernel.errors import ErrorCode, NotStarted

#: A full lane is waited for while it moves. Once its oldest call is this old, it refuses at once.
PATIENCE_SECONDS = 0.5


class Lanes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._occupied = 0
        self._entered_at: dict[str, list[float]] = defaultdict(list)
        self._vacated: dict[str, threading.Condition] = defaultdict(lambda: threading.Condition(self._lock))

    def enter(self, lane: str) -> Callable[[], None]:
        """Take a place, and return the function that gives it up."""
        with self._lock:
            inside, vacated, arrived = self._entered_at[lane], self._vacated[lane], time.monotonic()
            while inside and len(inside) >= 2 * (settings.CAPABILITY_CONCURRENCY - self._occupied):
                patience = min(arrived, inside[0]) + PATIENCE_SECONDS - time.monotonic()
                if patience <= 0:
                    raise NotStarted("The tool is busy, and this call did not start. Try again.", ErrorCode.TIMEOUT)
                vacated.wait(patience)
            inside.append(entered := time.monotonic())
            self._occupied += 1

        def leave() -> None:
            with self._lock:
                inside.remove(entered)
                self._occupied -= 1
                vacated.notify()

        return leave
