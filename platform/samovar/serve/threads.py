"""The web threads. ``run_in_executor`` would do, but its two futures and their locks cost a third of a tool call."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

A = TypeVar("A")
T = TypeVar("T")


class Threads:
    """For one event loop. A thread starts when all are busy, up to ``size``."""

    def __init__(self, size: int, name: str) -> None:
        self._size, self._name = size, name
        self._started = self._unfinished = 0
        self._jobs: SimpleQueue[tuple[Callable[[Any], Any], Any, asyncio.Future[Any]]] = SimpleQueue()
        self._done: deque[tuple[asyncio.Future[Any], Callable[[Any], None], Any]] = deque()
        self._loop_is_woken = False

    def run(self, function: Callable[[A], T], argument: A) -> asyncio.Future[T]:
        future = asyncio.get_running_loop().create_future()
        self._unfinished += 1
        if self._started < min(self._unfinished, self._size):
            threading.Thread(target=self._work, name=f"{self._name}_{self._started}", daemon=True).start()
            self._started += 1
        self._jobs.put((function, argument, future))
        return future

    def _work(self) -> None:
        while True:
            self._do(*self._jobs.get())

    def _do(self, function: Callable[[Any], Any], argument: Any, future: asyncio.Future[Any]) -> None:
        try:
            outcome = future.set_result, function(argument)
        except BaseException as error:
            outcome = future.set_exception, error
        self._done.append((future, *outcome))
        if not self._loop_is_woken and not (loop := future.get_loop()).is_closed():
            self._loop_is_woken = True
            loop.call_soon_threadsafe(self._settle)

    def _settle(self) -> None:
        self._loop_is_woken = False  # First, so that what is added from now on is either seen below or wakes it anew.
        while self._done:
            future, settle, value = self._done.popleft()
            self._unfinished -= 1
            if not future.cancelled():
                settle(value)
