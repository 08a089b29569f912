import os
import random
import socket
import time


def until(condition, what="", *, timeout=240, every=0.1):
    """The first true value of ``condition()``. The deadline is generous: it only ends a test that has failed."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what or condition}")
        time.sleep(every)
    return value


_given_out = set()


def free_port():
    """A port below the kernel's ephemeral range, so that no outgoing connection takes it before it is used.

    Each of pytest's workers has its own share, as a test may leave its port unbound between two servers.
    """
    first = 10000 + 2750 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 8)
    while True:
        port = random.SystemRandom().randrange(first, first + 2750)
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        if port not in _given_out:
            _given_out.add(port)
            return port
