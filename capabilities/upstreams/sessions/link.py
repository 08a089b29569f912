"""The calling side of the private socket. While no `serve` runs, a process holds its own sessions, on a thread."""

import asyncio
import atexit
import socket
import threading
import time
from contextlib import suppress

from django.conf import settings

from capabilities.kernel.definitions import Channel
from capabilities.upstreams.jsonrpc import Fault, Overdue, Undelivered
from capabilities.upstreams.sessions import frames
from capabilities.upstreams.sessions.frames import Answer, End, Progress, Question, Reply, Request
from capabilities.upstreams.sessions.server import Server
from capabilities.upstreams.target import LONGEST_CALL_SECONDS

#: How often a waiting call asks whether it was cancelled.
POLL_SECONDS = 0.1
#: How long a process of `serve` waits for the one that holds the sessions to start, or to start again.
WAIT_SECONDS = 15
SEND_SECONDS = 30

_idle: list[socket.socket] = []


class _OwnServer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._server = Server()

    def connect(self) -> socket.socket:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                sweep = self._server.keep_sweeping()
                threading.Thread(target=self._loop.run_until_complete, args=[sweep], daemon=True).start()
                atexit.register(self.end)
        ours, theirs = socket.socketpair()
        asyncio.run_coroutine_threadsafe(self._server.adopt(theirs), self._loop)
        return ours

    def end(self, upstream_id: int | None = None, account: str | None = None) -> None:
        if self._loop:
            asyncio.run_coroutine_threadsafe(self._server.registry.end(upstream_id, account), self._loop).result()


_own = _OwnServer()


def exchange(request: Request, channel: Channel) -> Reply:
    data = frames.pack(request)
    give_up_at = time.monotonic() + WAIT_SECONDS
    while not (line := _send_to_serve(data)):
        if not settings.SERVING:
            with _own.connect() as line:
                line.sendall(data)
                return _await_reply(line, channel)
        if time.monotonic() > give_up_at:
            raise Undelivered("cannot be called, as Samovar's process for upstreams is not running")
        time.sleep(POLL_SECONDS)
    try:
        reply = _await_reply(line, channel)
    except BaseException:
        line.close()
        raise
    _idle.append(line)
    return reply


def end(upstream_id: int | None = None, account: str | None = None) -> None:
    _own.end(upstream_id, account)
    if line := _send_to_serve(frames.pack(End(upstream_id, account))):
        give_up_at = time.monotonic() + WAIT_SECONDS
        with line, suppress(Fault):
            _await_reply(line, Channel(is_cancelled=lambda: time.monotonic() > give_up_at))


def _send_to_serve(data: bytes) -> socket.socket | None:
    """A frame that could not be sent whole was not acted on, so another connection may take it."""
    while True:
        try:
            line, fresh = _idle.pop(), False
        except IndexError:
            line, fresh = socket.socket(socket.AF_UNIX), True
        try:
            line.settimeout(SEND_SECONDS)
            if fresh:
                with frames.address() as address:
                    line.connect(address)
            line.sendall(data)
        except OSError:
            line.close()
            if fresh:
                return None
        else:
            return line


def _await_reply(line: socket.socket, channel: Channel) -> Reply:
    buffer, give_up_at = bytearray(), time.monotonic() + LONGEST_CALL_SECONDS

    def read(size: int) -> bytearray:
        while len(buffer) < size:
            if channel.is_cancelled():
                raise Fault("was told to stop, as the call was cancelled")
            if time.monotonic() > give_up_at:
                raise Overdue(f"did not finish within the limit of {LONGEST_CALL_SECONDS} s")
            try:
                chunk = line.recv(2**16)
            except TimeoutError:
                continue
            except OSError:
                chunk = b""
            if not chunk:
                raise Fault("lost its session during the call, as Samovar's process for upstreams ended")
            buffer.extend(chunk)
        taken = buffer[:size]
        del buffer[:size]
        return taken

    while True:
        line.settimeout(POLL_SECONDS)
        match frames.to_caller.decode(read(*frames.LENGTH.unpack(read(frames.LENGTH.size)))):
            case Reply() as reply:
                return reply
            case Progress(params) if channel.on_progress:
                channel.on_progress(params)
            case Question(params) if channel.on_elicitation:
                answer = frames.pack(Answer(channel.on_elicitation(params)))
                line.settimeout(SEND_SECONDS)
                with suppress(OSError):  # The next read finds that out.
                    line.sendall(answer)
