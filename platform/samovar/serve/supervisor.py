"""Starts the server's processes, restarts one that dies, and stops them all.

They are forks of this one, so the code is loaded once and its memory is shared.
"""

import fcntl
import gc
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from types import FrameType

from django.conf import settings
from django.db import connections

from samovar.core.errors import Conflict
from samovar.core.web.address import local_url
from samovar.serve import child

#: Each runs once on a home.
ROLES = ("web", "worker", "beat")
logger = logging.getLogger("samovar.serve")

LONGEST_PAUSE = 30.0
STEADY_AFTER = 30.0
SERVICE_STOP_SECONDS = 5.0
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@contextmanager
def lock_roles(roles: Iterable[str]) -> Iterator[None]:
    """The server's forks share these locks, so a role is free when the last of them has ended, however it ended."""
    with ExitStack() as files:
        taken = []
        for role in sorted(set(roles), key=ROLES.index):
            file = files.enter_context((settings.HOME / f"serve-{role}.lock").open("a"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                taken.append(f"web at {local_url()}/" if role == "web" else role)
        if taken:
            raise Conflict(
                "already_serving",
                f"Samovar is already running on {settings.HOME}: {', '.join(taken)}.",
                hint="Stop it first, give this one another SAMOVAR_HOME, or add only a --role that is not running.",
            )
        yield


@dataclass
class Child:
    arguments: list[str]
    #: The two ends of a pipe, which closes however the supervisor ends. The child then follows.
    lifeline: tuple[int, int]
    process: BaseProcess | None = None
    start_at: float = 0.0
    pause: float = 0.5

    def tend(self) -> None:
        now = time.monotonic()
        if self.process is None:
            if now >= self.start_at:
                self.process = multiprocessing.get_context("fork").Process(target=self._live)
                self.process.start()
        elif (status := self.process.exitcode) is not None:
            self.kill()
            self.pause = 0.5 if now - self.start_at > STEADY_AFTER else min(self.pause * 2, LONGEST_PAUSE)
            self.start_at = now + self.pause
            name = " ".join(self.arguments[:2])
            logger.error("%s ended with status %s; restarting it in %g s", name, status, self.pause)

    def running(self) -> bool:
        return self.process is not None and self.process.is_alive()

    def kill(self) -> None:
        """End the child and whatever it started."""
        if self.process is not None and self.process.pid:
            self.process.kill()
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.join()
            self.process.close()
            self.process = None

    def _live(self) -> None:
        os.setsid()
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        os.close(self.lifeline[1])
        try:
            child.run(self.arguments, self.lifeline[0])
        except Exception:
            logger.exception("%s failed", self.arguments[0])
            raise SystemExit(1) from None


def supervise(roles: list[list[str]], deadline: float) -> None:
    """``deadline`` is how many seconds the children get to stop."""
    settings.SERVING = True
    child.preload()
    connections.close_all()
    gc.freeze()  # or each child's collector would write to every shared page
    lifeline = os.pipe()
    children = [Child(arguments, lifeline) for arguments in roles]
    stop_requests: list[int] = []

    def request_stop(number: int, frame: FrameType | None) -> None:
        stop_requests.append(number)

    for number in STOP_SIGNALS:
        signal.signal(number, request_stop)

    while not stop_requests:
        for each in children:
            each.tend()
        time.sleep(0.2)

    # The services go last, since the work that the others finish may need them.
    services = [each for each in children if each.arguments[0] in settings.SERVICES]
    _stop([each for each in children if each not in services], deadline, stop_requests)
    _stop(services, SERVICE_STOP_SECONDS, stop_requests)


def _stop(children: list[Child], deadline: float, stop_requests: list[int]) -> None:
    for each in children:
        if each.process is not None:
            each.process.terminate()
    give_up_at = time.monotonic() + deadline
    # A second Ctrl-C stops at once.
    while (
        any(map(Child.running, children)) and time.monotonic() < give_up_at and stop_requests.count(signal.SIGINT) < 2
    ):
        time.sleep(0.05)
    for each in children:
        each.kill()
