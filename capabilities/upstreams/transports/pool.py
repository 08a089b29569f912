"""HTTP/1.1 connections to one origin, for httpx2. Its own pool would take most of the time of a proxied call."""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

import h11
import httpx2

CONNECT_SECONDS = 10
#: Shorter than the five seconds after which many servers hang up, perhaps as a call is on its way.
KEEP_SECONDS = 4
MAX_HEADER_BYTES = 100 * 1024


class Pool(httpx2.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._idle: deque[_Line] = deque()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        line = self._take_idle() or await self._connect(request.url)
        try:
            head = await line.ask(request)
        except BaseException:
            line.abort()
            raise
        return httpx2.Response(head.status_code, headers=head.headers.raw_items(), stream=line, request=request)

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().abort()

    def _take_idle(self) -> "_Line | None":
        while self._idle and not self._idle[0].is_usable():
            self._idle.popleft().abort()
        while self._idle:
            if (line := self._idle.pop()).is_usable():
                return line
            line.abort()
        return None

    async def _connect(self, url: httpx2.URL) -> "_Line":
        tls, usual_port = (self._tls, 443) if url.scheme == "https" else (None, 80)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                ends = await asyncio.open_connection(
                    url.raw_host.decode(), url.port or usual_port, ssl=tls, happy_eyeballs_delay=0.25
                )
        except OSError as error:
            raise httpx2.ConnectError("The connection failed.") from error
        return _Line(*ends, self._idle)


class _Line(httpx2.AsyncByteStream):
    """One connection, which is also the body of the answer that it is receiving."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, idle: "deque[_Line]") -> None:
        self._reader, self._writer, self._idle = reader, writer, idle
        self._http = h11.Connection(h11.CLIENT, MAX_HEADER_BYTES)
        self._kept_until = 0.0

    def is_usable(self) -> bool:
        return time.monotonic() < self._kept_until and not (self._reader.at_eof() or self._writer.is_closing())

    def abort(self) -> None:
        self._writer.transport.abort()

    async def ask(self, request: httpx2.Request) -> h11.Response:
        try:
            head = h11.Request(method=request.method, target=request.url.raw_path, headers=request.headers.raw)
            parts = [self._http.send(event) for event in (head, h11.Data(request.content), h11.EndOfMessage())]
        except h11.LocalProtocolError:
            raise httpx2.LocalProtocolError("HTTP cannot carry this request.") from None
        self._writer.write(b"".join(filter(None, parts)))
        while not isinstance(event := await self._next_event(), h11.Response):
            await asyncio.sleep(0)  # After an interim answer, such as 103.
        return event

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        if self._http.our_state is self._http.their_state is h11.DONE and not self._http.trailing_data[0]:
            self._http.start_next_cycle()
            self._kept_until = time.monotonic() + KEEP_SECONDS
            self._idle.append(self)
        else:
            self.abort()

    async def _next_event(self) -> Any:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._reader.read(2**16))
        except (h11.RemoteProtocolError, OSError):
            raise httpx2.ReadError("The answer broke off, or is not HTTP.") from None
        return event
