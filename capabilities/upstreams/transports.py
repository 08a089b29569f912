"""The SDK's two transports, with the limit that they lack: on the size of one message."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import psutil
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from capabilities.upstreams.target import Target
from samovar.core.outbound import network_environment, tls_context

MAX_MESSAGE_BYTES = 8 * 2**20
CONNECT_SECONDS = 10
#: Servers print banners and stray log lines among their messages.
MAX_STRAY_LINES = 100
EXIT_SECONDS = 2

TOO_LARGE = f"sent a message larger than the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"
GARBAGE = "sent something that is not MCP"


class Fault(httpx2.RequestError):
    """Its text is ours, and completes "The upstream NAME ...". The SDK passes on errors of this family."""


class HttpTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        #: The status of the last answer, if that was a failure. The SDK does not pass it on.
        self.fault = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        client = httpx2.AsyncClient(
            headers={**dict(self._target.secrets), "Accept-Encoding": "identity"},
            verify=tls_context(),
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            # Shorter than the five seconds after which many servers hang up, perhaps as a call is on its way.
            limits=httpx2.Limits(max_connections=100, max_keepalive_connections=32, keepalive_expiry=4),
            event_hooks={"response": [self._inspect]},
        )
        # The SDK follows a redirect only within the URL's own origin.
        transport = streamable_http_client(
            self._target.url, http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.fault = f"answered with HTTP {response.status_code}" if response.status_code >= 300 else ""
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise Fault("sent a compressed answer, though asked not to")
        response.stream = _CappedStream(response.stream)


class _CappedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise Fault(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class StdioTransport:
    """A child process. It gets its own variables and a few basic ones, never Samovar's environment."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._stderr = b""
        #: Why the child is of no more use, once it is not.
        self.fault = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        environment = get_default_environment() | network_environment() | dict(self._target.secrets)
        pipe = asyncio.subprocess.PIPE
        try:
            child = await asyncio.create_subprocess_exec(
                *self._target.command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, limit=MAX_MESSAGE_BYTES
            )
        except OSError as error:
            raise Fault(f"could not be started: {error.strerror}") from None
        to_session, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()
        pumps = [self._read(child, to_session), self._write(child, from_session), self._watch(child)]
        tasks = [asyncio.create_task(pump) for pump in pumps]
        try:
            with incoming, outgoing:
                yield incoming, outgoing
        finally:
            with anyio.CancelScope(shield=True):
                for task in tasks:
                    task.cancel()
                await _stop(child, grace=0 if self.fault else EXIT_SECONDS)

    @property
    def last_words(self) -> str:
        lines = self._target.scrub(self._stderr.decode(errors="replace")).strip().splitlines()
        return lines[-1][:300] if lines else ""

    async def _read(self, child: Any, session: ObjectSendStream[SessionMessage | Exception]) -> None:
        strays = 0
        async with session:
            with suppress(anyio.BrokenResourceError):
                while not self.fault:
                    try:
                        line = await child.stdout.readline()
                    except ValueError:
                        self.fault = TOO_LARGE
                        return
                    try:
                        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                    except ValueError:
                        strays += 1
                        self.fault = "has exited" if not line else GARBAGE if strays > MAX_STRAY_LINES else ""
                    else:
                        strays = 0
                        await session.send(SessionMessage(message))

    async def _write(self, child: Any, session: ObjectReceiveStream[SessionMessage]) -> None:
        async with session:
            async for each in session:
                with suppress(OSError):  # The reader will find that the child has gone.
                    child.stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                    await child.stdin.drain()

    async def _watch(self, child: Any) -> None:
        while chunk := await child.stderr.read(2**16):
            self._stderr = (self._stderr + chunk)[-4096:]


async def _stop(child: Any, grace: float) -> None:
    """Ask by closing its input, then kill it with all that it started: `npx` and `uvx` are only launchers."""
    family = []
    with suppress(psutil.Error):
        if child.returncode is None:
            family = [process := psutil.Process(child.pid), *process.children(recursive=True)]
    child.stdin.close()
    with anyio.move_on_after(grace):
        await child.wait()
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    with anyio.move_on_after(EXIT_SECONDS):
        # `wait` also waits for the pipes to end, which takes reading them.
        for pipe in (child.stdout, child.stderr):
            while await pipe.read(2**16):
                pass
        await child.wait()
