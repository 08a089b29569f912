"""Receiving request bodies on the event loop, where a client that stalls holds no thread."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from django.conf import settings

from samovar.core.errors import SamovarError, TooLarge

#: Each view has a lower limit of its own.
LARGEST_BODY = 32 * 2**20
#: What the bodies of one web process may take together: of its connections while they arrive, and of memory.
MOST_ARRIVING = 256
MOST_BYTES = 256 * 2**20
SLOWEST_BYTES_A_SECOND = 1024

Receive = Callable[[], Awaitable[Mapping[str, Any]]]


class TooSlow(SamovarError):
    status = 408

    def __init__(self) -> None:
        super().__init__("body_too_slow", "The request's body did not arrive in time.", hint="Send it again.")


class NoRoom(SamovarError):
    status = 503

    def __init__(self) -> None:
        super().__init__("too_many_bodies", "Too many requests are arriving at once.", hint="Try again shortly.")


class Uploads:
    """When room is short, the quietest or the largest gives way, so that those who stall cannot keep others out."""

    def __init__(self) -> None:
        #: The one that has been silent for longest comes first.
        self._arriving: dict[BytesIO, asyncio.Timeout] = {}
        self._bytes = 0

    @contextmanager
    def buffer(self) -> Iterator[BytesIO]:
        """A place for one body, which counts against ``MOST_BYTES`` until the block ends."""
        body = BytesIO()
        try:
            yield body
        finally:
            self._discard(body)

    async def fill(self, body: BytesIO, receive: Receive, length: int | None) -> None:
        """``length`` is None for a body that comes in chunks."""
        _check_size(length or 0)
        clock = asyncio.get_running_loop().time
        grace_ends = clock() + settings.BODY_SECONDS
        if len(self._arriving) >= MOST_ARRIVING:
            self._turn_away(next(iter(self._arriving)))
        try:
            async with asyncio.timeout_at(grace_ends) as deadline:
                self._arriving[body] = deadline
                while await self._add_a_part(body, receive, length):
                    earned = grace_ends + body.tell() / SLOWEST_BYTES_A_SECOND
                    deadline.reschedule(min(earned, clock() + settings.BODY_SECONDS))
                    self._arriving[body] = self._arriving.pop(body)
                    while self._bytes > MOST_BYTES and body in self._arriving:
                        self._turn_away(max(self._arriving, key=BytesIO.tell))
        except TimeoutError:
            raise (TooSlow() if body in self._arriving else NoRoom()) from None
        finally:
            self._arriving.pop(body, None)

    async def _add_a_part(self, body: BytesIO, receive: Receive, length: int | None) -> bool:
        """Tell whether more is to come."""
        message = await receive()
        if body not in self._arriving:
            raise NoRoom
        self._bytes += body.write(message.get("body", b""))
        _check_size(body.tell())
        if body.tell() == length:
            return False
        if message.get("more_body"):
            return True
        if length or message["type"] == "http.disconnect":
            raise SamovarError("body_cut_off", "The request's body was cut off.", hint="Send it again.")
        return False

    def _turn_away(self, body: BytesIO) -> None:
        self._discard(body)
        if not (deadline := self._arriving.pop(body)).expired():
            deadline.reschedule(0)

    def _discard(self, body: BytesIO) -> None:
        self._bytes -= body.tell()
        body.seek(0)
        body.truncate()


def _check_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise TooLarge("body_too_large", f"The body is larger than {LARGEST_BODY:,} bytes, which no request may be.")
