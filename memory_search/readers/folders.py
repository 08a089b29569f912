"""Finding the logs under a path, and the repository that a working folder belongs to."""

import os
import re
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from memory_search.readers import layouts, opencode_storage
from memory_search.readers.layouts import Area
from samovar.core.remotes import remote_key

#: The folders and files outside the tools' homes that one sweep of a place such as ``~`` looks at.
MOST_ELSEWHERE = 20_000
TOO_WIDE = "it has too many folders to search them all; the tools' own were read, and others can be added by name"

_SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.zstd")
_KIMI_MAIN = f"agents{os.sep}main{os.sep}"
_ALWAYS_LOOKED_AT = 16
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
    file = _stat_log(path)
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
    """The nearest folders first, as only so much of what belongs to no tool is looked at."""
    folders, bots, left = deque([(root, layouts.area_of_root(Path(root)))]), str(bot_home), MOST_ELSEWHERE
    settled = time.time_ns() - _COARSEST_CLOCK_NS
    while folders:
        path, area = folders.popleft()
        if area is Area.ELSEWHERE and not layouts.leads_to_a_tool(path.rpartition(os.sep)[2]):
            left -= 1
            if left < 0:
                continue
        if path == bots:
            continue
        folder = stat_file(path)
        try:
            lister = _known_entries if 0 < folder.modified < settled else _entries
            area, below, logs = lister(path, folder.modified, bot_home, area, path == root)
        except OSError as error:
            if area is not Area.ELSEWHERE or path == root or layouts.leads_to_a_tool(Path(path).name):
                yield FoundFile(path, error=describe_error(error))
            continue
        folders += below
        if area is Area.ELSEWHERE:
            logs, left = logs[: max(left, _ALWAYS_LOOKED_AT)], left - len(logs)
        for file in chain.from_iterable(map(_logs_in, logs)):
            is_unsure = area is not Area.LOGS and file.path.lower().endswith((*_SUFFIXES, ".json"))
            if not is_unsure or layouts.opens_like_a_log(file.path, file.signature):
                yield file
    if left < 0:
        yield FoundFile(root, error=TOO_WIDE)


def _stat_log(path: str) -> FoundFile:
    """Kimi Code writes a new title to another file, and nothing to the log."""
    file = stat_file(path)
    if not path.endswith("wire.jsonl") or file.error:
        return file
    state = stat_file(path.removesuffix("wire.jsonl").removesuffix(_KIMI_MAIN) + "state.json")
    return file._replace(modified=max(file.modified, state.modified))


def _entries(
    folder: str, modified: int, bot_home: Path, area: Area, is_root: bool
) -> tuple[Area, list[tuple[str, Area]], list[str]]:
    """Its area, its folders and its logs. They stay the same for as long as ``modified`` does."""
    below, logs, names = {}, dict[str, tuple[tuple[int, bool], str]](), set()
    with os.scandir(folder) as entries:
        for entry in entries:
            names.add(entry.name)
            if entry.is_dir(follow_symlinks=False):
                if not opencode_storage.holds_no_sessions(entry.path):
                    below[entry.name] = entry.path
            elif _may_be_log(entry, bot_home):
                log, rank = _generation(entry.name)
                logs[log] = max(logs.get(log, (rank, "")), (rank, entry.path))
    area, entered = layouts.survey(Path(folder).name, area, sorted(below), names, is_root=is_root)
    paths = [path for __, path in logs.values() if not layouts.is_other_file(path.rpartition(os.sep)[2], names)]
    return area, [(below[name], its_area) for name, its_area in entered.items()], sorted(paths)


_known_entries = lru_cache(maxsize=2**15)(_entries)


def _may_be_log(entry: os.DirEntry[str], bot_home: Path) -> bool:
    name = entry.name.lower()
    if not (name.endswith(_SUFFIXES) or _is_rewritten_log(entry)) or name.startswith("._"):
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
