"""A command. It gets its own variables and a few basic ones, never Samovar's environment."""

import asyncio
import logging
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import psutil

from capabilities.kernel.documents import Json
from capabilities.upstreams.jsonrpc import GARBAGE, MAX_MESSAGE_BYTES, TOO_LARGE, Fault, Message, decode
from capabilities.upstreams.target import Target
from capabilities.upstreams.transports import PAUSE_SECONDS, Receiver
from samovar.core.masking import mask
from samovar.core.outbound import network_environment

logger = logging.getLogger(__name__)

#: Servers print banners and stray log lines among their messages.
MAX_STRAY_LINES = 100
EXIT_SECONDS = 2
EXITED = "has exited"

_STATUS_SECONDS = 1
_BASIC_VARIABLES = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")
# Leads the command's process group, and kills it when its input closes: so also when we are killed ourselves.
_GUARD = ["/bin/sh", "-c", """trap '' HUP INT TERM TTIN TTOU; read line; /bin/rm -rf "$0"; kill -s KILL 0"""]


class StdioTransport:
    def __init__(self, target: Target, receive: Receiver, on_end: Callable[[str], None]) -> None:
        self._target, self._receive, self._on_end = target, receive, on_end
        self._guard: subprocess.Popen[bytes] | None = None
        self._child: Any = None
        self._readers: list[asyncio.Task[None]] = []
        self._stderr = b""
        self._scratch = ""
        self._failed = self._closing = False

    async def open(self) -> None:
        basic = {name: os.environ[name] for name in _BASIC_VARIABLES if name in os.environ}
        try:
            # Servers save screenshots and the like where they run, and would let any caller read them there.
            self._scratch = tempfile.mkdtemp(prefix="samovar-upstream-")
            self._guard = _start_guard(self._scratch)
            self._child = await asyncio.create_subprocess_exec(
                *self._target.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=basic | network_environment() | dict(self._target.secrets),
                cwd=self._target.folder or self._scratch,
                process_group=self._guard.pid,
                limit=MAX_MESSAGE_BYTES,
            )
        except OSError as error:
            where = " in its folder" if error.filename == self._target.folder else ""
            raise Fault(f"could not be started{where}: {error.strerror}") from None
        self._readers = [asyncio.create_task(self._read()), asyncio.create_task(self._read_stderr())]

    async def send(self, message: Json, target: Target) -> None:
        with suppress(OSError):  # The reader will find that the child has gone.
            await self._child.stdin.drain()
            self._child.stdin.write(msgspec.json.encode(message) + b"\n")

    @property
    def last_words(self) -> str:
        """The last line of its stderr. It is for the admin, not for callers."""
        lines = self._target.scrub(self._stderr.decode(errors="replace")).strip().splitlines()
        return lines[-1][:300] if lines else ""

    async def close(self, target: Target) -> None:
        """Ask by closing its input, then kill it with all that it started: `npx` and `uvx` are only launchers."""
        family, self._closing = [], True
        try:
            if self._child:
                family = _family_of(self._child.pid) if self._child.returncode is None else []
                self._child.stdin.close()
                await self._wait(0 if self._failed else EXIT_SECONDS)
        finally:
            for process in family:  # A browser leaves the group.
                with suppress(psutil.Error):
                    process.kill()
            if self._guard and self._guard.returncode is None:
                with suppress(OSError):
                    os.killpg(self._guard.pid, signal.SIGKILL)
                self._guard.communicate()
            if self._scratch:
                shutil.rmtree(self._scratch, ignore_errors=True)
        if self._child:
            await self._wait(EXIT_SECONDS)
            await asyncio.wait(self._readers, timeout=EXIT_SECONDS)
            for reader in self._readers:
                reader.cancel()

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._child.wait(), seconds)

    async def _read(self) -> None:
        cause = await self._read_messages()
        self._failed = True
        if cause == EXITED and not self._closing:
            await self._wait(_STATUS_SECONDS)
            cause += f" with status {self._child.returncode}" if self._child.returncode else ""
            logger.warning("the upstream %s %s. Its last words: %r", self._target.name, cause, mask(self.last_words))
        self._on_end(cause)
        while await self._child.stdout.read(2**20):  # A process is not seen to end before its pipes do.
            pass

    async def _read_messages(self) -> str:
        strays = 0
        while strays <= MAX_STRAY_LINES:
            try:
                line = await self._child.stdout.readline()
            except ValueError:
                return TOO_LARGE
            if not line:
                return EXITED
            try:
                self._receive(message := decode(line, Message), None)
                strays = 0
                await asyncio.sleep(PAUSE_SECONDS if message.method else 0)
            except Fault:
                strays += 1
        return GARBAGE

    async def _read_stderr(self) -> None:
        while chunk := await self._child.stderr.read(2**16):
            self._stderr = (self._stderr + chunk)[-4096:]


def _start_guard(scratch: str) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        [*_GUARD, scratch], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, process_group=0
    )


def _family_of(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []
