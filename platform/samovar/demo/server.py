"""What the demo's Gitea and Samovar have in common: a process on loopback, with a log and a REST API."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx2

from samovar.core.errors import SamovarError
from samovar.demo import scratch

T = TypeVar("T")
HOST = "127.0.0.1"
PATIENCE_SECONDS = 300
_PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


class Server:
    name: str
    health_path: str

    def __init__(self, folder: Path, program: list[str], environment: dict[str, str], **account: Any) -> None:
        self.folder, self.program = folder, program
        self.options = {"cwd": folder, "env": environment, **account}
        self.log = folder / "output.log"
        self.process: subprocess.Popen[str] | None = None
        # Held until the server starts, so that nothing else is given the port meanwhile.
        self._reservation = socket.socket()
        self._reservation.bind((HOST, 0))
        self.port = self._reservation.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self.http = httpx2.Client(base_url=f"{self.url}/api/v1/", timeout=PATIENCE_SECONDS, trust_env=False)

    def run(self, *arguments: str, stdin: str = "") -> str:
        """Run one of the program's commands, and return what it prints."""
        return self._finish(self._spawn(arguments, **_PIPES), arguments, stdin)

    @contextmanager
    def running(self, *arguments: str) -> Iterator[None]:
        """Run a command while the block does something else, and wait for it at the end."""
        process = self._spawn(arguments, **_PIPES)
        yield
        self._finish(process, arguments)

    def start(self, *arguments: str) -> None:
        self._reservation.close()
        with self.log.open("w") as log:
            self.process = self._spawn(arguments, stdout=log, stderr=log)

    def wait_until_ready(self) -> None:
        self.wait_for(self._answers, f"{self.name} to start")

    def wait_for(self, find: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS) -> T:
        give_up_at = time.monotonic() + seconds
        while not (found := find()):
            if self.process and self.process.poll() is not None:
                raise self._failure(f"{self.name} ended with status {self.process.returncode}.")
            if time.monotonic() > give_up_at:
                raise self._failure(f"The demo waited {seconds:g} seconds for {what}, and gave up.")
            time.sleep(0.25)
        return found

    def sign_in(self, token: str) -> None:
        self.http.headers["Authorization"] = f"Bearer {token}"

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, params=query)

    def post(self, path: str, /, **fields: Any) -> Any:
        return self.request("POST", path, json=fields)

    def request(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = self.http.request(method, path, **options)
        except httpx2.TransportError as error:
            raise self._failure(f"{self.name} did not answer: {error}.") from None
        if not response.is_success:
            message = f"{self.name} answered {method} {path} with status {response.status_code}."
            raise SamovarError("demo_failed", message, hint=_ending(response.text))
        return response.json() if response.content else None

    def _spawn(self, arguments: Sequence[str], **streams: Any) -> subprocess.Popen[str]:
        try:
            return scratch.start([*self.program, *arguments], **self.options, **streams)
        except OSError as error:
            message = f"{self.name} could not be started: {error.strerror}."
            raise SamovarError("demo_failed", message, hint=f"Check that {self.program[0]} runs here.") from None

    def _finish(self, process: subprocess.Popen[str], arguments: Sequence[str], stdin: str = "") -> str:
        output, errors = process.communicate(stdin)
        if process.returncode:
            command = " ".join([self.name.lower(), *arguments[:2]])
            raise SamovarError("demo_failed", f"`{command}` failed.", hint=_ending(errors or output))
        return output

    def _answers(self) -> bool:
        with suppress(httpx2.TransportError):
            return self.http.get(self.url + self.health_path, timeout=5).is_success
        return False

    def _failure(self, message: str) -> SamovarError:
        """With the end of the log, which is about to be removed."""
        return SamovarError("demo_failed", message, hint=_ending(self.log.read_text("utf-8", "replace")))


def _ending(text: str) -> str:
    return "\n".join(text.strip().removeprefix("CommandError: ").splitlines()[-15:])
