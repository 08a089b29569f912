"""Finding the logs under a path, and the repository that a working folder belongs to."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from memory_search.readers import opencode_storage
from samovar.core.remotes import remote_key

_SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.zstd")
_NOT_TRANSCRIPTS = ("history.jsonl", "journal.jsonl", "session_index.jsonl")
_NOT_ENTERED = (".git", "node_modules")
_GENERATION = re.compile(r"(?P<log>.*?)(?:(?<=^session)\.v(?P<format>\d{1,9}))?\.jsonl(?P<packed>\.zstd?)?", re.S)
_REMOTES_KEPT_SECONDS = 60
#: A folder that changed more lately than this could change again and keep its time.
_COARSEST_CLOCK_NS = 3 * 10**9


class FoundFile(NamedTuple):
    path: str
    size: int = 0
    modified: int = 0
    error: str = ""

    @property
    def signature(self) -> str:
        return self.error or f"{self.size}:{self.modified}"


def full_path(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (pathlib raises for an unknown ~user)


def find_logs(root: Path, bot_home: Path) -> list[FoundFile]:
    """The files that may be logs, but for the bot's. Of a log's generations or packings, the one that counts."""
    return list(_walk(str(root), bot_home)) if root.is_dir() else _logs_in(str(root))


def stat_file(path: str) -> FoundFile:
    try:
        status = os.stat(path)  # noqa: PTH116 (a sweep does this for every log, and a Path would double its cost)
    except OSError as error:
        return FoundFile(path, error=describe_error(error))
    return FoundFile(path, status.st_size, status.st_ctime_ns if os.name == "posix" else status.st_mtime_ns)


def _logs_in(path: str) -> list[FoundFile]:
    """The file itself, but for opencode: each of its sessions is a log, whose stamp stands in for a time."""
    file = stat_file(path)
    if file.error and opencode_storage.is_in_database(Path(path)):  # one session, by name
        sessions, problem = opencode_storage.list_sessions(str(Path(path).parent))
        return [FoundFile(*session) for session in sessions if session.path == path] or [file]
    if opencode_storage.is_database(path) and not file.error:
        sessions, problem = opencode_storage.list_sessions(path)
        return [FoundFile(*session) for session in sessions] + [FoundFile(path, error=problem)] * bool(problem)
    if opencode_storage.is_session_file(path) and not file.error:
        try:
            return [FoundFile(*opencode_storage.FileSession(Path(path)).stamp())]
        except OSError as error:
            return [FoundFile(path, error=describe_error(error))]
    return [file]


def describe_error(error: OSError) -> str:
    return f"it cannot be read ({error.strerror or type(error).__name__})"


def supersedes(new: Path, old: Path) -> bool:
    (log, rank), (old_log, old_rank) = _generation(new.name), _generation(old.name)
    return new.parent == old.parent and log == old_log and rank > old_rank


def _walk(root: str, bot_home: Path) -> Iterator[FoundFile]:
    folders, bots = [root], str(bot_home)
    settled = time.time_ns() - _COARSEST_CLOCK_NS
    while folders:
        folder = stat_file(folders.pop())
        try:
            lister = _known_entries if 0 < folder.modified < settled else _entries
            below, logs = lister(folder.path, folder.modified, bot_home) if folder.path != bots else ((), ())
        except OSError as error:
            yield FoundFile(folder.path, error=describe_error(error))
            continue
        folders += below
        for log in logs:
            yield from _logs_in(log)


def _entries(folder: str, modified: int, bot_home: Path) -> tuple[list[str], list[str]]:
    """Its folders and its logs. They stay the same for as long as ``modified`` does."""
    below, logs = [], dict[str, tuple[tuple[int, bool], str]]()
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _NOT_ENTERED and not opencode_storage.holds_no_sessions(entry.path):
                    below.append(entry.path)
            elif _may_be_log(entry, bot_home):
                log, rank = _generation(entry.name)
                logs[log] = max(logs.get(log, (rank, "")), (rank, entry.path))
    return sorted(below), sorted(path for __, path in logs.values())


_known_entries = lru_cache(maxsize=2**15)(_entries)


def _may_be_log(entry: os.DirEntry[str], bot_home: Path) -> bool:
    name = entry.name.lower()
    if not (name.endswith(_SUFFIXES) or _is_rewritten_log(entry)) or name in _NOT_TRANSCRIPTS or name.startswith("._"):
        return False
    return not (entry.is_symlink() and full_path(entry.path).is_relative_to(bot_home))


def _is_rewritten_log(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith("session-") and entry.name.endswith(".json"):  # Gemini CLI's
        return Path(entry.path).parent.name == "chats"
    return opencode_storage.is_own_database(entry.name) or opencode_storage.is_session_file(entry.path)


def _generation(name: str) -> tuple[str, tuple[int, bool]]:
    if name.startswith("session-") and name.endswith(".json"):  # on a resume, Gemini CLI copies it into lines
        return name.removesuffix(".json"), (-1, True)
    parts = _GENERATION.fullmatch(name)
    return (parts["log"], (int(parts["format"] or 0), not parts["packed"])) if parts else (name, (0, True))


def read_remotes(cwd: str) -> tuple[str, ...]:
    """The git remotes of a working folder on this machine, ``origin`` first."""
    return _remotes(cwd, int(time.monotonic() / _REMOTES_KEPT_SECONDS))


@lru_cache(maxsize=1024)
def _remotes(cwd: str, period: int) -> tuple[str, ...]:
    try:
        if not Path(cwd).is_absolute() or not Path(cwd).is_dir():
            return ()
        command = ["git", "-C", cwd, "config", "--local", "--get-regexp", r"^remote\..*\.url$"]
        listed = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=10).stdout
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return ()
    lines = sorted(listed.splitlines(), key=lambda line: not line.startswith("remote.origin.url "))
    return tuple(filter(None, (remote_key(line.partition(" ")[2]) for line in lines)))
