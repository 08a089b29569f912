"""Where opencode keeps its sessions: in one SQLite file, and before 1.2 in a JSON file for each record.

A session in a database is a log of its own, whose path is the database's followed by the session's id.
"""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from memory_search.readers.base import BusyLog, CorruptRecord, Record, UnreadableLog, dig, objects, string
from memory_search.readers.lines import parse, parse_file

_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
#: A file that changed more lately than this could change again and keep its time.
_COARSEST_CLOCK_NS = 3 * 10**9
_WAIT_SECONDS = 0.02
_MESSAGE_BYTES = 4096
_BYTES_AT_ONCE = 2**21
_OPEN_MESSAGES = 4
_RECENT_MS = 86_400_000

_COUNT = "(SELECT count(*) FROM {} WHERE session_id = s.id)"
_SEQUENCE = "(SELECT seq FROM event_sequence WHERE aggregate_id = s.id)"
# A prompt touches its session's row, and the steps that follow need not. Only recent sessions are looked into.
_LAST_STEPS = f"""
    CASE WHEN s.time_updated > (
        SELECT max(time_updated) - {_RECENT_MS} FROM session WHERE time_updated <= 1000 * strftime('%s') + 1000
    ) THEN (
        SELECT group_concat(m.time_updated || (
            SELECT ' ' || count(*) || ' ' || total(time_updated) FROM part WHERE message_id = m.id
        )) FROM message m WHERE m.rowid IN (
            SELECT rowid FROM message WHERE session_id = s.id ORDER BY time_created DESC LIMIT {_OPEN_MESSAGES}
        )
    ) END"""


class Listed(NamedTuple):
    path: str
    #: An estimate, by which the logs that are least behind are read first.
    size: int
    #: Changes whenever the session does.
    stamp: int


class Message(NamedTuple):
    id: str
    info: Record | CorruptRecord
    parts: list[tuple[str, Record | CorruptRecord]]


Unread = Callable[[str], bool]

#: For each database, the state of its files that its listing holds for, and that listing.
_listings: dict[str, tuple[object, list[Listed]]] = {}


def is_database(path: str) -> bool:
    return path.lower().endswith(_DATABASE_SUFFIXES)


def is_in_database(path: Path) -> bool:
    return is_database(path.parent.name) and path.parent.is_file()


def is_own_database(name: str) -> bool:
    """Each release channel has its own."""
    return name == "opencode.db" or (name.startswith("opencode-") and name.endswith(".db"))


def is_session_file(path: str) -> bool:
    """``session/PROJECT/ses_ID.json``, where the first releases had ``info`` for the project."""
    folders = path.rsplit(os.sep, 3)
    return folders[-1].startswith("ses_") and path.endswith(".json") and folders[-3:-2] == ["session"]


def holds_no_sessions(folder: str) -> bool:
    """The folders of messages and parts, which are many thousands, and are read through their session's file."""
    *_, above, parent, name = "", "", *folder.rsplit(os.sep, 3)
    if parent == "opencode" and name == "snapshot":  # git's objects
        return True
    return name in ("message", "part") and (parent == "storage" or (above, parent) == ("storage", "session"))


def list_sessions(database: str) -> tuple[list[Listed], str]:
    """Its sessions, and what is wrong with it. One that cannot be asked keeps those that it had."""
    known, sessions = _listings.get(database, (None, []))
    state, problem = _state(database), ""
    if state == known:
        return sessions, ""
    settled = 0 < max(modified for _, modified, _ in state) < time.time_ns() - _COARSEST_CLOCK_NS
    found: list[Listed] = []
    try:
        with _connect(database) as db:
            try:
                found += _stamped(database, db)
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    raise
                problem, found = _describe(error), []
                for (name,) in db.execute("SELECT id FROM session"):
                    found.append(Listed(_path_of(database, name), _MESSAGE_BYTES, _stamp(state)))
            pages, size = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
            if not state[1][0] and pages * size > state[0][0]:
                problem = "the database is cut short"
        sessions = found
    except UnreadableLog as error:
        problem, sessions = str(error), sessions or found
    _listings[database] = (state if settled and not problem else None, sessions)
    return sessions, problem


def _stamped(database: str, db: sqlite3.Connection) -> Iterator[Listed]:
    tables = _tables(db)
    count = " + ".join(_COUNT.format(table) for table in ("message", "session_message") if table in tables) or "0"
    sequence = _SEQUENCE if "event_sequence" in tables else "0"
    query = f"SELECT s.id, {count}, s.time_updated, s.title, {sequence}, {_LAST_STEPS} FROM session s"
    for row in db.execute(query):
        yield Listed(_path_of(database, row[0]), row[1] * _MESSAGE_BYTES, _stamp(row))


def _tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _path_of(database: str, session_id: object) -> str:
    return f"{database}{os.sep}{quote(str(session_id), safe='')}"


def _stamp(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=7).digest())


def _state(database: str) -> list[tuple[int, int, int]]:
    database = os.path.realpath(database)
    return [_stat(database), _stat(f"{database}-wal")]


def _stat(path: str | Path) -> tuple[int, int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116 (a sweep does this for every session)
    except OSError:
        return 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ino


@contextmanager
def _connect(database: str) -> Iterator[sqlite3.Connection]:
    """One short reading, which writes nothing.

    To a database that nobody has open, even a read-only connection would add a ``-wal`` and a ``-shm`` file. That one
    is read without locks instead, and what was read counts only if it has not changed meanwhile.
    """
    database = os.path.realpath(database)  # its other files are not beside a link to it
    idle, before = not any(os.path.lexists(database + end) for end in ("-wal", "-journal")), _stat(database)
    mode = "&immutable=1" if idle else "&readonly_shm=1" if os.path.lexists(f"{database}-shm") else ""
    address = f"{Path(database).as_uri()}?mode=ro{mode}"
    try:
        with closing(sqlite3.connect(address, _WAIT_SECONDS, uri=True)) as db:
            db.text_factory = lambda text: text.decode(errors="replace")
            db.execute("PRAGMA writable_schema = ON")  # or nothing is read of a file that is cut short
            db.execute("BEGIN")
            yield db
    except sqlite3.Error as error:
        lasting = _is_damage(error) or _code(error) in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_NOTADB)
        raise (UnreadableLog if lasting else BusyLog)(_describe(error)) from None
    finally:
        if idle and _stat(database) != before:
            raise BusyLog("the database changed while it was read")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF


def _is_damage(error: sqlite3.Error) -> bool:
    return _code(error) == sqlite3.SQLITE_CORRUPT


def _describe(error: sqlite3.Error) -> str:
    return {
        sqlite3.SQLITE_BUSY: "the database is locked by another program",
        sqlite3.SQLITE_CORRUPT: "the database is damaged or half-written",
        sqlite3.SQLITE_NOTADB: "it is not a SQLite database",
        sqlite3.SQLITE_ERROR: f"the database is not opencode's, or is half-written ({error})",
    }.get(_code(error), f"the database cannot be read ({error})")


class DatabaseSession:
    def __init__(self, path: Path) -> None:
        self.database, self.id = str(path.parent), unquote(path.name)
        self.home = path.parent.parent

    def describe(self) -> Record | None:
        """As a session's file has it, or None if the session has been deleted."""
        query = "SELECT title, directory, parent_id, time_updated FROM session WHERE id = ?"
        with _connect(self.database) as db:
            row = db.execute(query, [self.id]).fetchone()
        return row and {"title": row[0], "directory": row[1], "parentID": row[2], "time": {"updated": row[3]}}

    def messages(self, unread: Unread) -> Iterator[Message]:
        """No connection is open while the caller works, so opencode's checkpoints never wait for the archive."""
        with _connect(self.database) as db:
            query = "SELECT id FROM message WHERE session_id = ? ORDER BY time_created, id"
            waiting = [(str(name), _message_row) for (name,) in db.execute(query, [self.id])]
            if "session_message" in _tables(db):
                query = "SELECT id FROM session_message WHERE session_id = ? ORDER BY rowid"
                waiting += [(str(name), _whole_message_row) for (name,) in db.execute(query, [self.id])]
        waiting = [each for each in reversed(waiting) if unread(each[0])]
        while waiting:
            some, size = [], 0
            with _connect(self.database) as db:
                while waiting and size < _BYTES_AT_ONCE:
                    name, load = waiting.pop()
                    try:
                        message, length = load(db, name)
                    except sqlite3.DatabaseError as error:
                        if not _is_damage(error):
                            raise
                        message, length = Message(name, CorruptRecord("its page is damaged"), []), 0
                    some += [message] if message else []
                    size += length
            yield from some


def _message_row(db: sqlite3.Connection, name: str) -> tuple[Message | None, int]:
    row = db.execute("SELECT CAST(data AS BLOB) FROM message WHERE id = ?", [name]).fetchone()
    parts = db.execute("SELECT id, CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id", [name]).fetchall()
    message = row and Message(name, _parsed(row[0]), [(str(part), _parsed(data)) for part, data in parts])
    return message, sum(len(data or b"") for _, data in parts)


def _whole_message_row(db: sqlite3.Connection, name: str) -> tuple[Message | None, int]:
    """A row of ``session_message`` holds its parts. It is given the shape of a message that has rows for them."""
    row = db.execute("SELECT type, CAST(data AS BLOB) FROM session_message WHERE id = ?", [name]).fetchone()
    if row is None or isinstance(data := _parsed(row[1]), CorruptRecord):
        return row and Message(name, data, []), 0
    info, parts = data | {"role": row[0]}, list[Record]()
    match row[0]:
        case "user":
            parts = [{"type": "text", "text": string(data.get("text"))}]
        case "compaction":
            info |= {"role": "assistant", "summary": True, "finish": "stop"}
            parts = [
                {"type": "text", "text": string(data.get("summary")), "time": {"end": dig(data, "time", "created")}}
            ]
        case "shell":
            status = "completed" if dig(data, "time", "completed") else "running"
            state = {"status": status, "input": {"command": data.get("command")}, "output": data.get("output")}
            info["role"], parts = "assistant", [{"type": "tool", "tool": "bash", "state": state}]
        case "assistant":
            parts = [_inner_part(part) for part in objects(data.get("content"))]
    return Message(name, info, [(str(number), part) for number, part in enumerate(parts)]), len(row[1])


def _inner_part(part: Record) -> Record:
    if not isinstance(state := part.get("state"), dict):
        return part
    output = "\n".join(string(block.get("text")) for block in objects(state.get("content")))
    saved = paths[0] if isinstance(paths := state.get("outputPaths"), list) and paths else None
    state |= {"output": output, "error": dig(state, "error", "message"), "metadata": {"outputPath": saved}}
    return part | {"tool": part.get("name"), "callID": part.get("id")}


def _parsed(data: bytes | None) -> Record | CorruptRecord:
    try:
        return parse(data or b"")
    except CorruptRecord as error:
        return error


class FileSession:
    def __init__(self, path: Path) -> None:
        self.path, self.id = path, path.stem
        storage = path.parents[2]
        self.home = storage.parent
        first_layout = path.parent.name == "info"
        self._messages = storage / ("session/message" if first_layout else "message") / self.id
        self._parts = storage / "session" / "part" / self.id if first_layout else storage / "part"

    def describe(self) -> Record | None:
        return parse_file(self.path)

    def stamp(self) -> Listed:
        """Files are rewritten in place, which no folder's time tells. Only those of the last messages still change."""
        names = _known_names(self._messages)
        files = [self.path, self._messages]
        for name in names[-2:]:
            files += [self._messages / f"{name}.json", self._parts / name]
        return Listed(str(self.path), len(names) * _MESSAGE_BYTES, _stamp((len(names), *map(_stat, files))))

    def messages(self, unread: Unread) -> Iterator[Message]:
        infos = [(name, _loaded(self._messages, name)) for name in _names(self._messages) if unread(name)]
        for name, info in sorted(infos, key=lambda each: _created(each[1])):  # ids are times that wrap round
            if isinstance(info, dict) and "metadata" in info and "parts" in info:
                yield _first_format(name, info)
            else:
                folder = self._parts / name
                yield Message(name, info, [(part, _loaded(folder, part)) for part in _names(folder)])


def _created(info: Record | CorruptRecord) -> float:
    created = dig(info, "time", "created") or dig(info, "metadata", "time", "created")
    return created if isinstance(created, int | float) else 0


def _first_format(name: str, info: Record) -> Message:
    """A message of the first releases holds its parts, and has the rest under ``metadata``."""
    parts, metadata = objects(info["parts"]), info["metadata"]
    for part in parts:
        if isinstance(call := part.get("toolInvocation"), dict):
            status = "completed" if "result" in call else "running" if call.get("state") == "call" else "pending"
            state = {"status": status, "input": call.get("args"), "output": call.get("result")}
            part |= {"type": "tool", "tool": call.get("toolName"), "callID": call.get("toolCallId"), "state": state}
    info |= {key: dig(metadata, key) for key in ("time", "error")}
    info |= {key: dig(metadata, "assistant", key) for key in ("path", "summary")}
    return Message(name, info, [(str(number), part) for number, part in enumerate(parts)])


def _loaded(folder: Path, name: str) -> Record | CorruptRecord:
    path = folder / f"{name}.json"
    try:
        if folder.is_symlink() or path.is_symlink():
            return CorruptRecord("it is behind a link")
        return parse_file(path)
    except UnreadableLog as error:
        return CorruptRecord(str(error))
    except OSError as error:
        return CorruptRecord(f"it cannot be read ({error.strerror})")


def _names(folder: Path, state: Any = None) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each is not needed)
        return sorted(name.removesuffix(".json") for name in names if name.endswith(".json") and name[0] != ".")
    return []


_settled_names = lru_cache(maxsize=2**13)(_names)


def _known_names(folder: Path) -> list[str]:
    state = _stat(folder)
    return (_settled_names if state[1] < time.time_ns() - _COARSEST_CLOCK_NS else _names)(folder, state)
