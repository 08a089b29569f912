"""What an app adds to a backup and a restore, in a module named ``backup``. Its tables need no mention."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from django.utils.module_loading import autodiscover_modules


class Saved(NamedTuple):
    """A file to save: all of it, its first ``size`` bytes, or ``content`` in its place."""

    path: Path
    size: int | None = None
    content: bytes | None = None


Lister = Callable[[], Iterable[Saved]]


@dataclass(frozen=True)
class Part:
    folder: Callable[[], Path]
    files: Lister


@dataclass(frozen=True)
class Restored:
    #: The machine that made the backup, and where each part was on it. This machine takes over from it.
    host: str
    folders: dict[str, str]
    #: Whether the database has gone back in time, rather than only the files having moved.
    rewound: bool
    made_at: datetime


Hook = Callable[[Restored], None]

_PARTS: dict[str, Part] = {}
_HOOKS: list[Hook] = []


def saves(name: str, folder: Callable[[], Path]) -> Callable[[Lister], Lister]:
    """Register the files under ``folder`` that cannot be rebuilt.

    They are listed while the server runs, and before an upgrade, when the models do not fit the tables: so no queries.
    """

    def register(files: Lister) -> Lister:
        _PARTS[name] = Part(folder, files)
        return files

    return register


def on_restore(hook: Hook) -> Hook:
    """Register what brings the restored rows in line with this machine and with a world that has moved on."""
    _HOOKS.append(hook)
    return hook


def parts() -> dict[str, Part]:
    autodiscover_modules("backup")
    return _PARTS


def hooks() -> list[Hook]:
    autodiscover_modules("backup")
    return _HOOKS
