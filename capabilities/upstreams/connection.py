"""The SDK's client, behind blocking calls. Each connection has a thread and an event loop of its own.

A process keeps one open for each upstream, which all of its callers share.
"""

import asyncio
import atexit
import logging
import math
import ssl
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from capabilities.kernel.errors import ErrorCode, NotStarted, Refusal
from capabilities.upstreams.target import Target
from capabilities.upstreams.transports import GARBAGE, Fault, HttpTransport, StdioTransport
from samovar import __version__
from samovar.core.errors import SamovarError

T = TypeVar("T")

MAX_ERROR_LENGTH = 4000
#: A call gives up sooner, but a server that is slow to start may go on starting for the next.
OPEN_SECONDS = 120

# The SDK's complaints quote the messages that they are about.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class SessionLost(NotStarted):
    """The upstream has restarted, and did not take the request."""


class Connection:
    def __init__(self, target: Target, **client_options: Any) -> None:
        self.target = target
        self._suspect = False
        self._transport = StdioTransport(target) if target.command else HttpTransport(target)
        self._opened: Future[Client] = Future()
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=[client_options], name="upstream", daemon=True)
        self._thread.start()

    @property
    def sound(self) -> bool:
        return not self._suspect and not (self.target.command and self._transport.fault)

    @property
    def last_words(self) -> str:
        """The last line of a command's stderr. It is for the admin, not for callers."""
        return self._transport.last_words if isinstance(self._transport, StdioTransport) else ""

    def request(self, operation: Callable[[Client], Coroutine[Any, Any, T]], deadline: float) -> T:
        """Raises only ``Refusal``: ``NotStarted`` if it is certain that the upstream did nothing."""
        too_late = self._say(f"did not answer within {self.target.timeout} s")
        if not wait([self._opened], deadline - time.monotonic()).done:
            raise NotStarted(too_late, ErrorCode.TIMEOUT)
        if failure := self._opened.exception():
            raise NotStarted(self._say(self._describe(failure)))
        answer = asyncio.run_coroutine_threadsafe(operation(self._opened.result()), self._loop)
        if not wait([answer], deadline - time.monotonic()).done:
            answer.cancel()
            self._suspect = True
            raise Refusal(too_late, ErrorCode.TIMEOUT)
        try:
            return answer.result()
        except Exception as error:
            raise self._refusal(error) from None

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)

    def wait_closed(self) -> None:
        self._thread.join(15)

    def _run(self, client_options: dict[str, Any]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._live(client_options))

    async def _live(self, client_options: dict[str, Any]) -> None:
        # The loop outlives a broken session, so that no request is ever handed to a loop that has gone.
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._hold, client_options)
            await self._closing.wait()
            tasks.cancel_scope.cancel()

    async def _hold(self, client_options: dict[str, Any]) -> None:
        us = mcp_types.Implementation(name="samovar", version=__version__)
        # The kernel checks results itself, against the schema that an admin accepted.
        options = {"client_info": us, "cache": None, "validate_tool_results": False, **client_options}
        try:
            with anyio.fail_after(OPEN_SECONDS) as opening:
                async with Client(self._transport.open(), **options) as client:
                    opening.deadline = math.inf
                    self._opened.set_result(client)
                    await anyio.sleep_forever()
        except Exception as error:
            self._suspect = True
            if not self._opened.done():
                self._opened.set_exception(error)

    def _refusal(self, error: Exception) -> Refusal:
        if type(error) is not MCPError or error.code not in (mcp_types.INVALID_PARAMS, mcp_types.INTERNAL_ERROR):
            self._suspect = True
        message = self._say(self._describe(error))
        if isinstance(error, SessionNotFoundError):
            return SessionLost(message)
        # The SDK gives the same cause when it cannot resume the answer to a call that was delivered.
        post_failed = isinstance(error, MCPError) and error.message.startswith("HTTP request failed")
        if post_failed and isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return NotStarted(message)
        return Refusal(message, ErrorCode.EXECUTION_FAILED)

    def _describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        causes = [error]
        while len(causes) < 10 and (cause := causes[-1].__cause__ or causes[-1].__context__):
            causes.append(cause)
        for cause in causes:
            if isinstance(cause, Fault):
                return str(cause)
            if isinstance(cause, ssl.SSLCertVerificationError):
                return "has a certificate that is not trusted (see SAMOVAR_CA_BUNDLE)"
        if any(isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) for cause in causes):
            return "cannot be reached"
        if self._transport.fault:
            return self._transport.fault
        if isinstance(error, ConnectionClosedError | TimeoutError):
            return "broke off without an answer"
        if isinstance(error, MCPError) and error.code not in (mcp_types.PARSE_ERROR, mcp_types.INVALID_REQUEST):
            return f"refused the request: {self.target.scrub(error.message[:MAX_ERROR_LENGTH]).rstrip('.')}"
        return GARBAGE

    def _say(self, predicate: str) -> str:
        return f"The upstream {self.target.name} {predicate}."


IDLE_SECONDS = 600


@dataclass(eq=False)
class _PoolEntry:
    connection: Connection
    users: int = 0
    used_at: float = 0


_lock = threading.Lock()
_current: dict[int, _PoolEntry] = {}


@contextmanager
def connection_to(target: Target) -> Iterator[Connection]:
    """One that has failed, or whose upstream has changed, is replaced. It closes once its last call has ended."""
    try:
        target.check_allowed()
    except SamovarError:
        raise NotStarted(f"The operator does not allow the address of the upstream {target.name}.") from None
    with _lock:
        _start_reaper()
        shared = _current.get(target.upstream_id)
        if shared is None or not shared.connection.sound or shared.connection.target != target:
            if shared and not shared.users:
                shared.connection.close()
            shared = _current[target.upstream_id] = _PoolEntry(Connection(target))
        shared.users += 1
    try:
        yield shared.connection
    finally:
        with _lock:
            shared.users, shared.used_at = shared.users - 1, time.monotonic()
            if _current.get(target.upstream_id) is shared and not shared.connection.sound:
                del _current[target.upstream_id]
            if _current.get(target.upstream_id) is not shared and not shared.users:
                shared.connection.close()


def close_idle(seconds: float = 0) -> None:
    with _lock:
        idle = [key for key, it in _current.items() if not it.users and it.used_at <= time.monotonic() - seconds]
        connections = [_current.pop(key).connection for key in idle]
    for connection in connections:
        connection.close()
    for connection in connections:
        connection.wait_closed()


@cache
def _start_reaper() -> None:
    def reap() -> None:
        while True:
            time.sleep(60)
            close_idle(IDLE_SECONDS)

    atexit.register(close_idle)
    threading.Thread(target=reap, name="upstream-reaper", daemon=True).start()
