"""Folders and processes that end with the demo, however it ends. It needs no Django."""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import psutil

STARTED = time.monotonic()
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
#: What a real provider needs.
_KEPT = ("SAMOVAR_MODEL_KEY", "SAMOVAR_CA_BUNDLE")


@contextmanager
def own_settings() -> Iterator[None]:
    """Loading the settings makes a home, and stops at a bad variable. So the user's are hidden first."""
    for name in [*os.environ]:
        if name.startswith(("SAMOVAR_", "DJANGO_", "CELERY_")) and name not in _KEPT:
            del os.environ[name]
    with folder() as home:
        os.environ["SAMOVAR_HOME"] = str(home)
        yield


@contextmanager
def folder() -> Iterator[Path]:
    """A private folder. Before it is removed, every process that this one started is killed, with its descendants."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans stay ours
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    with tempfile.TemporaryDirectory(prefix="samovar-demo-") as name:
        try:
            yield Path(name).resolve()
        finally:
            _ignore_signals()
            _kill_descendants()


def start(command: list[str], **options: Any) -> subprocess.Popen[str]:
    """Ctrl-C does not reach the process, and it is told to stop even if the demo is killed outright."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        command,
        **{"stdin": subprocess.DEVNULL, **options},
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0),
    )


def _stop(number: int, frame: FrameType | None) -> None:
    _ignore_signals()
    raise SystemExit(128 + number)


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut the cleaning short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _kill_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=1)
