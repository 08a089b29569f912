"""Starts the server's processes, restarts one that dies, and stops them all.

It runs without Django, so that it stays small and has nothing to fail on.
"""

import json
import logging.config
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType

logger = logging.getLogger("samovar.serve")

LONGEST_PAUSE = 30.0
STEADY_AFTER = 30.0


@dataclass
class Child:
    arguments: list[str]
    process: subprocess.Popen[bytes] | None = None
    start_at: float = 0.0
    pause: float = 0.5

    def tend(self) -> None:
        now = time.monotonic()
        if self.process is None:
            if now >= self.start_at:
                # The pipe is a lifeline: it closes however the supervisor ends, and the child follows.
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "samovar.serve.child", *self.arguments],
                    stdin=subprocess.PIPE,
                    start_new_session=True,
                )
        elif (status := self.process.poll()) is not None:
            self.kill()
            self.pause = 0.5 if now - self.start_at > STEADY_AFTER else min(self.pause * 2, LONGEST_PAUSE)
            self.start_at = now + self.pause
            name = " ".join(self.arguments[:2])
            logger.error("%s ended with status %s; restarting it in %g s", name, status, self.pause)

    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def kill(self) -> None:
        """End the child and whatever it started."""
        if self.process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()
            self.process = None


def supervise(children: list[Child], deadline: float) -> None:
    stop_requests: list[int] = []

    def request_stop(number: int, frame: FrameType | None) -> None:
        stop_requests.append(number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, request_stop)

    while not stop_requests:
        for child in children:
            child.tend()
        time.sleep(0.2)

    for child in children:
        if child.process is not None:
            child.process.terminate()
    give_up_at = time.monotonic() + deadline
    # A second Ctrl-C stops at once.
    while (
        any(map(Child.running, children)) and time.monotonic() < give_up_at and stop_requests.count(signal.SIGINT) < 2
    ):
        time.sleep(0.05)
    for child in children:
        child.kill()


if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    logging.config.dictConfig(plan["logging"])
    supervise([Child(arguments) for arguments in plan["children"]], plan["deadline"])
