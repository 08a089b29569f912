"""The process that holds a machine's sessions, all on one event loop. `serve` runs ``main``."""

import asyncio
import fcntl
import resource
import signal
import socket
from contextlib import suppress

import msgspec
from django.db import connection

from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode
from capabilities.kernel.execution import contain
from capabilities.upstreams.connection import Listener
from capabilities.upstreams.sessions import frames
from capabilities.upstreams.sessions.frames import Answer, End, Failure, Progress, Question, Reply, Request
from capabilities.upstreams.sessions.registry import Registry
from samovar.celery import app, send

SWEEP_SECONDS = 5
REFRESH_SECONDS = 5
#: Progress is dropped while this much of it waits for a slow caller.
MAX_BACKLOG_BYTES = 2**20

_CANCELLED = {"action": "cancel"}


class Server:
    def __init__(self) -> None:
        self.registry = Registry(self._note_list_change)
        self._changed: set[int] = set()
        self._refreshers: dict[int, asyncio.Task[None]] = {}
        self._callers: set[asyncio.Task[object] | None] = set()

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            self.registry.sweep()

    async def adopt(self, end: socket.socket) -> None:
        await self.attend(*await asyncio.open_unix_connection(sock=end))

    async def attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        exchange = None
        self._callers.add(asyncio.current_task())  # The loop itself keeps no task alive.
        try:
            with suppress(EOFError, OSError, asyncio.CancelledError):
                while True:
                    [length] = frames.LENGTH.unpack(await reader.readexactly(frames.LENGTH.size))
                    frame = frames.from_caller.decode(await reader.readexactly(length))
                    if not isinstance(frame, Answer):
                        exchange = _Exchange(self.registry, frame, writer)
                    elif exchange:
                        exchange.answers.put_nowait(frame.result)
        finally:
            self._callers.discard(asyncio.current_task())
            if exchange:
                exchange.task.cancel()
            writer.close()

    def _note_list_change(self, upstream_id: int) -> None:
        self._changed.add(upstream_id)
        if upstream_id not in self._refreshers:
            self._refreshers[upstream_id] = asyncio.create_task(self._refresh_while_changing(upstream_id))

    async def _refresh_while_changing(self, upstream_id: int) -> None:
        try:
            while upstream_id in self._changed:
                self._changed.remove(upstream_id)
                await asyncio.to_thread(wake_refresh, upstream_id)
                await asyncio.sleep(REFRESH_SECONDS)
        finally:
            del self._refreshers[upstream_id]


class _Exchange:
    """One request of a caller, with the progress and the questions that come before its reply."""

    def __init__(self, registry: Registry, frame: Request | End, writer: asyncio.StreamWriter) -> None:
        self._registry, self._writer = registry, writer
        self.answers: asyncio.Queue[Json] = asyncio.Queue()
        self._turn = asyncio.Lock()
        self.task = asyncio.create_task(self._run(frame))
        self.task.add_done_callback(lambda task: self.answers.put_nowait(_CANCELLED))

    async def _run(self, frame: Request | End) -> None:
        try:
            self._send(await self._reply_to(frame))
        except Exception as error:
            contain(error, "upstreams", ErrorCode.INTERNAL_ERROR)
            self._send(Reply(failure=Failure("Fault", "could not be asked. The server's log has the place")))

    async def _reply_to(self, frame: Request | End) -> Reply:
        if isinstance(frame, End):
            await self._registry.end(frame.upstream_id, frame.account)
            return Reply()
        report, ask = self._report if frame.wants_progress else None, self._ask if frame.can_elicit else None
        return await self._registry.request(frame, Listener(frame.caller, report, ask))

    def _report(self, params: Json) -> None:
        if self._writer.transport.get_write_buffer_size() < MAX_BACKLOG_BYTES:
            self._send(Progress(params))

    async def _ask(self, params: Json) -> Json:
        async with self._turn:
            if self.task.done():
                return _CANCELLED
            self._send(Question(params))
            return await self.answers.get()

    def _send(self, frame: msgspec.Struct) -> None:
        if not self._writer.is_closing():
            self._writer.write(frames.pack(frame))


def wake_refresh(upstream_id: int) -> None:
    try:
        app.loader.import_default_modules()
        send(app.tasks["capabilities.tasks.refresh_upstream"], (upstream_id,))
    finally:
        connection.close()


def main() -> None:
    """Where a home has a `serve` for each role, one of them holds the sessions and the others stand by."""
    frames.folder().mkdir(exist_ok=True)
    frames.folder().chmod(0o700)  # Whoever reaches the socket can run a command.
    with suppress(ValueError, OSError):  # A command takes four descriptors.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
    with (frames.folder() / "upstreams.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        asyncio.run(_serve())


async def _serve() -> None:
    server = Server()
    sweeper = asyncio.create_task(server.keep_sweeping())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, sweeper.cancel)
    with frames.address() as address:
        listener = await asyncio.start_unix_server(server.attend, address, backlog=1024)
    await asyncio.wait([sweeper])
    listener.close()
    await server.registry.end()
