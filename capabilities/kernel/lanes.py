"""Room for calls that wait on something. Each holds a web thread, so no tool may have them all.

A lane is one capability or one upstream. It may hold twice as many places as are still free, which is two thirds
when it is alone, and it gets its first until the spare places are gone too. So a lane that hangs leaves room for the
next, and many that hang leave room for the rest of the server.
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
#: Places beyond ``CAPABILITY_CONCURRENCY``, for the first call of a lane.
SPARE_PLACES = 4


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
            # Only a call that leaves this lane wakes its queue, so an empty lane has nothing to wait for.
            stuck = not self._inside[lane] or self._inside[lane][0].since + PATIENCE_SECONDS <= place.since
        place.given.wait(0 if stuck else PATIENCE_SECONDS)
        with self._lock:
            if place.given.is_set():
                return leave
            self._queues[lane].remove(place)
        raise NotStarted("The tool is busy, and this call did not start. Try again.", ErrorCode.TIMEOUT)

    def _has_room(self, lane: str) -> bool:
        free: int = settings.CAPABILITY_CONCURRENCY - self._occupied
        return free + SPARE_PLACES > 0 and len(self._inside[lane]) < max(1, 2 * free)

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
