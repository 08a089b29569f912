"""The interface of a log format, and helpers for records whose fields may be missing or of any type."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from msgspec import Struct, field

from memory_search.events import LAST_TIME, NAME_CHARACTERS, UNKNOWN_TYPES, Event, Facts, Tool, one_line
from memory_search.readers.recall import Recall
from memory_search.readers.saved import UnreadOutput, read_saved

Record = dict[str, Any]

# What JavaScript's trim removes. Python's strip differs in U+FEFF, U+0085 and U+001C to U+001F.
_BLANKS = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
_NAMED_PROBLEMS = 5


class UnreadableLog(Exception):
    """Nothing of this file can be read. The message says why."""


class BusyLog(UnreadableLog):
    """It cannot be read just now. It is tried again, whether or not it changes."""


class CorruptRecord(Exception):
    """One record cannot be read. The message says why, without quoting it."""


class Reader(Struct, kw_only=True, dict=True):
    """Turns one log's records into events. Its fields are its whole state, which is saved between passes.

    A subclass gives its tool's name twice: as ``tool``, and as the ``tag`` under which that state is saved.
    """

    tool: ClassVar[Tool]

    id: str
    facts: Facts = field(default_factory=Facts)
    seq: int = -1
    time: int = 0
    #: The events that a compaction has replaced since the last batch.
    shadowed: list[int] = []
    recall: Recall = field(default_factory=Recall)

    @classmethod
    def default_folder(cls) -> Path:
        raise NotImplementedError

    @classmethod
    def earlier_folders(cls) -> list[Path]:
        """Where its earlier releases kept their logs."""
        return []

    @classmethod
    def recognise(cls, record: Record, path: Path) -> Self | None:
        """A reader for the log at ``path``, if ``record`` is of this format."""
        raise NotImplementedError

    @classmethod
    def resume_command(cls, session_id: str, parent: str) -> list[str]:
        raise NotImplementedError

    def read(self, record: Record) -> Sequence[Event]:
        raise NotImplementedError

    def title(self, path: Path) -> str:
        """The best title so far, which some tools keep in a file beside the log."""
        return self.facts.title

    @cached_property
    def path(self) -> Path | None:
        """The log, which whoever reads it into batches sets. It is no part of the saved state."""
        return None

    def saved_output(self, home: Path, name: str) -> str | None:
        """As ``read_saved``. A file that cannot be read gives None, and is named in the status."""
        try:
            return read_saved(home, name)
        except UnreadOutput as error:
            self.facts.unread += 1
            if len(self.facts.unread_files) < _NAMED_PROBLEMS:
                self.facts.unread_files.append(f"{one_line(name.rpartition('/')[2], 70)} {error}")
            return None

    def complain(self, line: int | str, cause: str) -> None:
        """``line`` is a number, or a record's name where there are no lines."""
        self.facts.corrupt += 1
        if len(self.facts.problems) < _NAMED_PROBLEMS:
            self.facts.problems.append(f"line {line}: {cause}" if isinstance(line, int) else f"{line[:60]}: {cause}")

    def skip_unknown(self, record_type: object) -> None:
        """Count a record of a type that this reader neither reads nor ignores on purpose."""
        unknown, name = self.facts.unknown, one_line(string(record_type), 60) or "(no type)"
        if name not in unknown and len(unknown) >= UNKNOWN_TYPES:
            name = "(others)"
        unknown[name] = unknown.get(name, 0) + 1

    def event(self, kind: str, text: str, anchor_key: str | None = None, origin: str | None = None) -> Event:
        """The next event, for formats that do not number their own. One without text uses up its seq, and no more.

        A log's seqs are in people's links, so whatever has once been an event must stay one.
        """
        self.seq += 1
        return Event(self.seq, kind, self.time, text, anchor_key and anchor_key[:NAME_CHARACTERS], "current", origin)

    def note_time(self, value: Any) -> None:
        """A record with no usable time takes that of the one before."""
        try:
            if isinstance(value, str):
                moment = datetime.fromisoformat(value)
                value = round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)
            if 0 <= value <= LAST_TIME:
                self.time = int(value)
        except (TypeError, ValueError, OverflowError):
            pass


def join_text(parts: Iterable[Any]) -> str:
    return "\n".join([text for part in parts if isinstance(part, str) and (text := part.strip(_BLANKS))])


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def objects(value: Any) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def argument_text(value: Any, name: str = "") -> str:
    """A tool's arguments as lines of ``name: value``. As JSON, an escaped line end would join two words."""
    if isinstance(value, dict):
        return join_text([argument_text(item, key) for key, item in value.items()])
    if isinstance(value, list):
        value = join_text([argument_text(item) for item in value])
    if value is None or value == "":
        return ""
    return f"{name}: {value}" if name else str(value)


def stem_of(path: Path) -> str:
    return path.name[: path.name.lower().rfind(".jsonl")] if ".jsonl" in path.name.lower() else path.stem
