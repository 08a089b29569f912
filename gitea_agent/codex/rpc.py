"""JSON-RPC with a child process, one message a line. No wait is without a deadline."""

import json
import os
import queue
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from gitea_agent.sandbox import processes

Json = dict[str, Any]

TICK_SECONDS = 0.1
EXIT_SECONDS = 3
LOG_TAIL = 2000


class ProcessExited(Exception):
    """The process has ended. The argument is the end of its log."""


class RpcError(Exception):
    """It answered a request with an error."""


class RpcProcess:
    """``watch`` is called throughout every wait, and ends it by raising."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], folder: Path, watch: Callable[[], None]
    ) -> None:
        self._watch = watch
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command, env=environment, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
        )
        self._ids = count(1)
        self._inbox: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._early: deque[Json] = deque()
        for job in (self._read, self._write):
            threading.Thread(target=job, daemon=True).start()

    def send(self, **message: Any) -> None:
        self._outbox.put({"jsonrpc": "2.0", **message})

    def request(self, method: str, params: Json) -> None:
        """From any thread. The answer is not waited for, and goes to ``receive``."""
        self.send(id=next(self._ids), method=method, params=params)

    def call(self, method: str, params: Json, seconds: float, listener: Callable[[Json], None] | None = None) -> Any:
        """The result. What the process sends of its own accord meanwhile goes to ``listener``, or to ``receive``."""
        request_id, deadline = next(self._ids), time.monotonic() + seconds
        self.send(id=request_id, method=method, params=params)
        # The other side numbers its own requests, and those numbers overlap ours.
        while "method" in (message := self._next(deadline)) or message.get("id") != request_id:
            (listener or self._early.append)(message)
            if time.monotonic() > deadline:  # it may never fall silent
                raise TimeoutError
        if "error" in message:
            error = message["error"]
            raise RpcError(str(error.get("message") if isinstance(error, dict) else error))
        return message.get("result")

    def receive(self, seconds: float) -> Json:
        return self._early.popleft() if self._early else self._next(time.monotonic() + seconds)

    def close(self) -> None:
        """End the process and all that it started."""
        descendants = processes.descendants(self.process.pid) if self.process.poll() is None else []
        self._outbox.put(None)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(EXIT_SECONDS)
        self.process.kill()
        self.process.wait()
        processes.kill(descendants)
        self._log.close()

    def _next(self, deadline: float) -> Json:
        while True:
            self._watch()
            try:
                message = self._inbox.get(timeout=TICK_SECONDS)
            except queue.Empty:
                message = {}
            if message is None:
                self._inbox.put(None)
                size = os.fstat(self._log.fileno()).st_size
                raise ProcessExited(
                    os.pread(self._log.fileno(), LOG_TAIL, max(0, size - LOG_TAIL)).decode(errors="replace")
                )
            if message:
                return message
            if time.monotonic() > deadline:
                raise TimeoutError

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with suppress(ValueError):
                    if isinstance(message := json.loads(line), dict):
                        self._inbox.put(message)
        self._inbox.put(None)

    def _write(self) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            for message in iter(self._outbox.get, None):
                pipe.write(json.dumps(message).encode() + b"\n")
                pipe.flush()
