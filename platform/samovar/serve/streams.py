"""Answers that are sent in parts. The event loop sends them, so a client that reads slowly holds no thread."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from samovar.core.web.streams import Headers, Poll
from samovar.serve.uploads import Receive

#: Of one web process's 1,024 connections, those that may be kept open.
MOST_KEPT = 512
#: A client that is this many parts behind counts as gone.
MOST_UNSENT = 10_000

Send = Callable[[dict[str, Any]], Awaitable[None]]

_kept: dict["ResponseStream", str] = {}


def start_message(status: int, headers: Headers) -> dict[str, Any]:
    encoded = [(name.encode(), value.strip().encode("latin-1")) for name, value in headers]
    return {"type": "http.response.start", "status": status, "headers": encoded}


class ResponseStream:
    """A ``samovar.core.web.streams.Stream``. It costs nothing until a view uses it."""

    is_open = False
    _gone = False
    _watcher: asyncio.Task[None] | None = None
    _keeping: tuple[str, Poll, float] | None = None

    def __init__(self, loop: asyncio.AbstractEventLoop, receive: Receive, send: Send) -> None:
        self._loop, self._receive, self._send = loop, receive, send

    def open(self, headers: Headers) -> None:
        self.is_open = True
        self._loop.call_soon_threadsafe(self._start, headers)

    def write(self, part: bytes) -> None:
        self._loop.call_soon_threadsafe(self._add, part)

    def is_gone(self) -> bool:
        if self._watcher is None:
            self._loop.call_soon_threadsafe(self._watch)
        return self._gone

    def keep(self, owner: str, poll: Poll, seconds: float) -> None:
        self._keeping = owner, poll, seconds

    async def finish(self, last: bytes, in_thread: Callable[[Poll], Awaitable[bytes | None]]) -> None:
        """Send the rest of an open stream."""
        self._add(last)
        try:
            if self._keeping:
                await self._poll(*self._keeping, in_thread)
        finally:
            _kept.pop(self, None)
            self._unsent.put_nowait(None)
            await self._writer

    def close(self) -> None:
        self._gone = True
        if self._watcher:
            self._watcher.cancel()

    async def _poll(
        self, owner: str, poll: Poll, seconds: float, in_thread: Callable[[Poll], Awaitable[bytes | None]]
    ) -> None:
        _kept[self] = owner
        if len(_kept) > MOST_KEPT:  # Whoever has the most gives up their oldest.
            [(greediest, _)] = Counter(_kept.values()).most_common(1)
            del _kept[oldest := next(stream for stream, held_by in _kept.items() if held_by == greediest)]
            oldest.close()
        while self._watcher and not self._gone:
            await asyncio.wait([self._watcher], timeout=seconds)
            if self._gone or (part := await in_thread(poll)) is None:
                return
            self._add(part)

    def _start(self, headers: Headers) -> None:
        self._unsent: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._writer = self._loop.create_task(self._write(headers))
        self._watch()

    def _add(self, part: bytes) -> None:
        if self._unsent.qsize() >= MOST_UNSENT:
            self.close()
        elif part and not self._gone:
            self._unsent.put_nowait(part)

    async def _write(self, headers: Headers) -> None:
        with suppress(OSError, RuntimeError):  # granian's ways to say that the client has gone
            await self._send(start_message(200, headers))
            while (part := await self._unsent.get()) is not None:
                await self._send({"type": "http.response.body", "body": part, "more_body": True})
            await self._send({"type": "http.response.body", "body": b""})
        self._gone = True

    def _watch(self) -> None:
        if self._watcher is None and not self._gone:
            self._watcher = self._loop.create_task(self._wait_for_disconnect())

    async def _wait_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._gone = True
