"""Which folders are worth entering on the way to the logs, and in which of them every file is meant to be one."""

import re
from collections.abc import Set
from enum import Enum, auto
from functools import lru_cache
from itertools import islice
from pathlib import Path

from memory_search.readers import READERS
from memory_search.readers.base import CorruptRecord, UnreadableLog
from memory_search.readers.kimi_files import CONTEXT
from memory_search.readers.lines import Lines, Position, is_blank, parse

_TOOLS = "|".join(sorted({tool.partition("-")[0] for tool in READERS}))
#: Also a second home or a copy, such as ``.claude-work``. Without its dot it may be a checkout of the tool.
_TOOL_HOME = re.compile(rf"\.(?:{_TOOLS})(?:[-_.].*)?|opencode")
_LOG_FOLDERS = frozenset({"projects", "sessions", "archived_sessions", "chats", "storage"})
_SIGNS_OF_A_TOOL_HOME = frozenset(
    {"history.jsonl", "session_index.jsonl", "usage_record.jsonl", "user-history", "installation_id", "kimi.json"}
)
_NOT_ENTERED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})
_NOT_ENTERED_IN_A_TOOL_HOME = frozenset(
    """
    bin cache channels debug extensions file-history history log logs plugins repos server shell-snapshots skills
    snapshot statsig telemetry tool-output usage user-history worktree worktrees
    """.split()  # noqa: SIM905
)
_NOT_ENTERED_ELSEWHERE = frozenset(
    """
    .Trash .android .bun .cache .cargo .conda .cursor-server .docker .gem .gradle .m2 .mozilla .npm .nvm .pnpm-store
    .pyenv .rustup .steam .vscode .vscode-server .wine AppData Library Steam Trash anaconda3 containers flatpak
    google-chrome chromium micromamba miniconda3 miniforge3 pipx pnpm uv
    """.split()  # noqa: SIM905
)
_SIGNS_OF_OTHER_WORK = frozenset({".git", ".hg", "go.mod", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
_DATA_FOLDERS = (".local", "share", ".config")
_NOT_TRANSCRIPTS = ("history.jsonl", "journal.jsonl", "session_index.jsonl", "usage_record.jsonl")
#: Among the first fields of Gemini CLI's chats and of opencode's sessions.
_DOCUMENT = re.compile(rb'"projectHash"|"id":\s*"ses_')
_SAMPLED_LINES = 20
_SAMPLED_BYTES = 1024


class Area(Enum):
    #: A file here is a log, or is reported.
    LOGS = auto()
    #: The rest of a tool's home, and whatever else a person keeps. A file is a log only if its content says so.
    TOOL = auto()
    ELSEWHERE = auto()


def tool_folders() -> list[Path]:
    """Where each tool keeps its logs for this user, whether or not it is there."""
    return [folder for reader in READERS.values() for folder in (reader.default_folder(), *reader.earlier_folders())]


def area_of_root(root: Path) -> Area:
    if root.name == "tmp" and _TOOL_HOME.fullmatch(root.parent.name):
        return Area.TOOL
    homes = (Path("~").expanduser(), *(folder.parent for folder in tool_folders()))
    is_wide = root.name in _DATA_FOLDERS or any(home.resolve().is_relative_to(root) for home in homes)
    return Area.ELSEWHERE if is_wide and root.name not in _LOG_FOLDERS else Area.LOGS


def leads_to_a_tool(name: str) -> bool:
    return name in _DATA_FOLDERS or bool(_TOOL_HOME.fullmatch(name))


def survey(
    name: str, area: Area, folders: list[str], entries: Set[str], *, is_root: bool
) -> tuple[Area, dict[str, Area]]:
    """The area of the files in a folder that was entered as ``area``, and of each of its folders that is entered."""
    folders = [each for each in folders if each not in _NOT_ENTERED]
    named = _TOOL_HOME.fullmatch(name) and (name.startswith(".") or "opencode.db" in entries or "storage" in entries)
    if named or (entries & _LOG_FOLDERS and entries & _SIGNS_OF_A_TOOL_HOME):
        area, folders = Area.TOOL, [each for each in folders if each not in _NOT_ENTERED_IN_A_TOOL_HOME]
    if area is Area.TOOL:
        return area, {each: Area.LOGS if each in _LOG_FOLDERS else area for each in folders}
    if area is Area.LOGS and not any(each.startswith(".") and leads_to_a_tool(each) for each in folders):
        return area, dict.fromkeys(folders, area)
    if entries & _SIGNS_OF_OTHER_WORK and area is Area.ELSEWHERE and not is_root:
        folders = [each for each in folders if each.startswith(".") and leads_to_a_tool(each)]
    return Area.ELSEWHERE, {each: Area.ELSEWHERE for each in folders if each not in _NOT_ENTERED_ELSEWHERE}


def is_other_file(name: str, beside: Set[str]) -> bool:
    """A tool's index or history, or kimi-cli's copy of what the ``wire.jsonl`` beside it holds."""
    is_copy = "wire.jsonl" in beside and CONTEXT.fullmatch(name)
    return bool(is_copy) or name.lower() in _NOT_TRANSCRIPTS or name.endswith(".ledger.jsonl")


@lru_cache(maxsize=2**15)
def opens_like_a_log(path: str, signature: str) -> bool:
    """The answer holds for as long as the file's ``signature`` does."""
    try:
        if not (log := Path(path)).is_file():
            return False
        with log.open("rb") as file:
            if log.suffix == ".json":
                return bool(_DOCUMENT.search(file.read(_SAMPLED_BYTES)))
            lines = islice(Lines(file, Position()), _SAMPLED_LINES)
            return any(_is_record(line, log) for line in lines if not isinstance(line, CorruptRecord))
    except OSError:
        return False


def _is_record(line: bytes | bytearray, log: Path) -> bool:
    try:
        record = {} if is_blank(line) else parse(line)
        return any(reader.recognise(record, log) for reader in READERS.values())
    except (CorruptRecord, RecursionError):
        return False
    except UnreadableLog:  # of a format that is too new, which is worth a report
        return True
