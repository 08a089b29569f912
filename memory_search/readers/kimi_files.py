"""Where a log of Kimi's lies tells whose it is, and the files around it give its title and its working folder.

Kimi Code   sessions/wd_<slug>/<session>/agents/<main or agent>/wire.jsonl
kimi-cli    sessions/<md5 of cwd>/<session>/[subagents/<agent>/]wire.jsonl
earlier     sessions/<md5 of cwd>/<session>/context[_<part>].jsonl
earliest    sessions/<md5 of cwd>/<session>[_<part>].jsonl
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from memory_search.readers.base import CorruptRecord, Record, dig, objects, stem_of, string
from memory_search.readers.lines import Lines, Position, parse
from memory_search.readers.wrappers import read_sidecar

CONTEXT = re.compile(r"context(?:_(?P<part>(?:sub_?)?[\d_]*))?\.jsonl")
_FLAT = re.compile(r"(?P<session>[0-9a-f-]{36})(?:_(?P<part>.+))?")
_OPENING_RECORDS = 6


class Place(NamedTuple):
    #: The session's, which the earliest releases do not make.
    folder: Path
    #: A subagent, or a context that was set aside. Empty for the session's own log.
    part: str = ""

    @classmethod
    def of(cls, log: Path) -> "Place":
        folder, stem = log.parent, stem_of(log)
        if not (context := CONTEXT.fullmatch(f"{stem}.jsonl")) and stem != "wire":
            flat = _FLAT.fullmatch(stem)
            return cls(folder / flat["session"], flat["part"] or "") if flat else cls(folder / stem)
        parts = [context["part"]] if context and context["part"] else []
        if folder.parent.name in ("agents", "subagents"):
            return cls(folder.parent.parent, "_".join(parts if folder.name == "main" else [folder.name, *parts]))
        return cls(folder, "".join(parts))

    def read_state(self) -> Record:
        return read_sidecar(self.folder / "state.json")

    def read_title(self) -> str:
        """One that a person or a model gave. Any other is the start of a prompt, with whatever was injected."""
        if self.part:
            return string(read_sidecar(self.folder / "subagents" / self.part / "meta.json").get("description"))
        for state in (self.read_state(), read_sidecar(self.folder / "metadata.json")):
            if state.get("isCustomTitle") or state.get("title_generated") or state.get("titleKind") == "generated":
                return string(state.get("title") or state.get("custom_title"))
        return ""

    def read_cwd(self) -> str:
        state, home = self.read_state(), self.folder.parent.parent.parent
        if cwd := string(state.get("cwd") or state.get("workDir") or dig(state, "custom", "cwd")):
            return cwd
        for known in objects(read_sidecar(home / "kimi.json").get("work_dirs")):
            cwd = string(known.get("path"))
            if self.folder.parent.name.endswith(hashlib.md5(cwd.encode(), usedforsecurity=False).hexdigest()):
                return cwd
        listed = (each for each in _records(home / "session_index.jsonl") if each.get("sessionId") == self.folder.name)
        return string(next(listed, {}).get("workDir"))


def read_context_openings(folder: Path) -> Iterator[Record]:
    """The first messages of each of kimi-cli's contexts, oldest first. Only they hold a compaction's summary."""
    rotated = sorted(folder.glob("context_[0-9]*.jsonl"), key=lambda path: (len(path.name), path.name))
    for path in (*rotated, folder / "context.jsonl"):
        yield from islice(_records(path), _OPENING_RECORDS)


def _records(path: Path) -> Iterator[Record]:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                for line in Lines(file, Position()):
                    with suppress(CorruptRecord):
                        if not isinstance(line, CorruptRecord):
                            yield parse(line)
