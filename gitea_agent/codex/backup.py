"""Which of Codex's files a backup needs."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from samovar.core.backups.parts import Saved


def threads() -> Iterator[Saved]:
    """Not Codex's SQLite files: they hold absolute paths, and it builds them again from the logs."""
    for name in ("config.toml", "samovar-revision", "auth.json", "AGENTS.md"):
        if (settings.CODEX_HOME / name).is_file():
            yield Saved(settings.CODEX_HOME / name)
    for log in settings.CODEX_HOME.glob("sessions/**/rollout-*"):
        with suppress(FileNotFoundError):
            yield Saved(log, _whole_lines(log) if log.suffix == ".jsonl" else None)


def _whole_lines(log: Path) -> int:
    """Codex may be in the middle of the last one."""
    if not log.stat().st_size:
        return 0
    with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(b"\n") + 1
