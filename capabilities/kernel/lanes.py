"""Room for calls that wait on something. Each holds a web thread, so no tool may have them all.

A lane is one capability or one upstream. It may hold twice as many places as are still free, which is two thirds
when it is alone, and it always gets its first. So a lane that hangs leaves room for the next, and for the rest of the
server.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.conf import settings

from capabilities.kernel.errors import ErrorCode, NotStarted

#: A full lane is waited for this long. Once its oldest call is this old, it refuses at once.
PATIENCE_SECONDS = 0.5


@dataclass(eq=False)
class _Place:
    since: float
    given: threading.Event | None = None


class Lanes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._occupied = 0
        self._inside: dict[str, list[_Place]] = defaultdict(list)
        self._queues: dict[str, list[_Place]] = defaultdict(list)

    def enter(self, lane: str) -> Callable[[], None]:
        """Take a place, in order of arrival, and return the function that gives it up."""
        place = _Place(time.monotonic())
        leave = partial(self._leave, lane, place)
        with self._lock:
            if not self._queues[lane] and self._has_room(lane):
                self._admit(lane, place)
                return leave
            place.given = threading.Event()
            self._queues[lane].append(place)
            stuck = self._inside[lane][0].since + PATIENCE_SECONDS <= place.since
        place.given.wait(0 if stuck else PATIENCE_SECONDS)
        with self._lock:
            if place.given.is_set():
                return leave
            self._queues[lane].remove(place)
        raise NotStarted("The tool is busy, and this call did not start. Try again.", ErrorCode.TIMEOUT)

    def _has_room(self, lane: str) -> bool:
        return len(self._inside[lane]) < max(1, 2 * (settings.CAPABILITY_CONCURRENCY - self._occupied))

    def _admit(self, lane: str, place: _Place) -> None:
        self._inside[lane].append(place)
        self._occupied += 1
        if place.given:
            place.since = time.monotonic()
            place.given.set()

    def _leave(self, lane: str, place: _Place) -> None:
        with self._lock:
            self._inside[lane].remove(place)
            self._occupied -= 1
            while self._queues[lane] and self._has_room(lane):
                self._admit(lane, self._queues[lane].pop(0))


lanes = Lanes()
