"""Running an executor so that it can hurt nobody else: a deadline, a lane, and a checked result.

A call that waits on something holds a web thread, so no tool may have them all.
A lane is one capability or one upstream. It may hold twice as many places as are still free, which is two thirds
when it is alone, and it gets its first until the spare places are gone too. So a lane that hangs leaves room for the
next, and many that hang leave room for the rest of the server.
"""

import logging
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from django.conf import settings
from django.db import close_old_connections, connection

from capabilities.kernel.definitions import Call, Content, Definition
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, NotStarted, Refusal
from samovar.core.lib.outages import DATABASE_OUTAGES
from samovar.logs import log_context

#: A full lane is waited for this long. Once its oldest call is this old, it refuses at once.
PATIENCE_SECONDS = 0.5
#: Places beyond ``CAPABILITY_CONCURRENCY``, for the first call of a lane.
SPARE_PLACES = 4
logger = logging.getLogger(__name__)

_IDLE_SECONDS = 60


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


class _Pool:
    """Reused daemon threads. `ThreadPoolExecutor` would wait at exit for a call that hangs."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, job: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((job, future))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="capability", daemon=True).start()
        return future

    def _work(self) -> None:
        while True:
            try:
                job, future = self._jobs.get(timeout=_IDLE_SECONDS)
            except Empty:
                if not self._idle.acquire(blocking=False):
                    continue  # A job has just been promised this thread.
                connection.close()  # A database server has only so many.
                return
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
            self._idle.release()


pool = _Pool()


def execute(definition: Definition, call: Call, arguments: Json) -> Content:
    """Run the executor on arguments that have been checked. Raises only `Refusal`."""
    answer = (_run if definition.timeout is None else _run_in_lane)(definition, call, arguments)
    content = answer if isinstance(answer, Content) else Content([], answer)
    if definition.output and (violation := definition.output.violation(content.data)):
        raise Refusal(
            "The capability's result does not match its output schema, and was withheld.",
            ErrorCode.OUTPUT_SCHEMA_INVALID,
            schema_path=violation.schema_path,
        )
    return content


def _run(definition: Definition, call: Call, arguments: Json) -> Any:
    try:
        return definition.executor(call, arguments)
    except Refusal:
        raise
    except (Exception, SystemExit) as error:
        raise contain(error, call.request_id, ErrorCode.EXECUTION_FAILED) from None


def _run_in_lane(definition: Definition, call: Call, arguments: Json) -> Any:
    leave = lanes.enter(f"{call.caller.tenant}/{definition.upstream}" if definition.upstream else definition.code)
    # An upstream's client keeps the deadline itself. And another thread could not see the rows
    # of an open transaction, but would wait for its locks.
    if definition.upstream or connection.in_atomic_block:
        try:
            return _run(definition, call, arguments)
        finally:
            leave()

    def run_apart() -> Any:
        try:
            close_old_connections()
            return _run(definition, call, arguments)
        finally:
            # A thread cannot be stopped, so one that is past its deadline keeps its place in the lane.
            leave()
            close_old_connections()

    future = pool.submit(run_apart)
    if not wait([future], definition.timeout).done:
        message = f"The capability did not finish within {definition.timeout:g} s."
        raise Refusal(message, ErrorCode.TIMEOUT)
    return future.result()


def contain(error: BaseException, request_id: str, code: ErrorCode) -> Refusal:
    """Log where an exception came from. Its text and its class may tell secrets: both stay out."""
    frames = traceback.extract_tb(error.__traceback__)[-5:]
    places = " < ".join(f"{frame.filename}:{frame.lineno}" for frame in reversed(frames))
    with log_context(requestId=request_id):
        logger.error("request=%s failed at %s", request_id, places)
    if isinstance(error, DATABASE_OUTAGES):
        message = "The database is not available. Try again shortly."
        return Refusal(message, ErrorCode.UNAVAILABLE, retry_after=5)
    return Refusal(f"The call failed. The server's log has it as request {request_id}.", code)
