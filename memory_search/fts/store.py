"""The index's tables, and all that is asked of them, whether they are in a file or in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import starmap
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from memory_search.edits import edited_paths, file_name
from memory_search.events import LAST_SEQ, ROLE_BY_TYPE
from memory_search.fts.records import (
    BUCKET_SHIFT,
    SEQ_MASK,
    SLOT_MASK,
    SLOT_SHIFT,
    Doc,
    Entry,
    Filters,
    SessionState,
    doc_id,
)
from memory_search.fts.terms import ANY_ENDING, EDITION, term_text

VERSION = 3

# Tokens are made before they reach FTS5, so its tokenizer only has to split at spaces.
TABLES = f"""
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE session_state (
    slot INTEGER PRIMARY KEY, session_id TEXT NOT NULL UNIQUE, max_seq INTEGER NOT NULL, last_time INTEGER NOT NULL,
    docs INTEGER NOT NULL, size INTEGER NOT NULL, truncated INTEGER NOT NULL, pruned INTEGER NOT NULL,
    dirty INTEGER NOT NULL, revision INTEGER NOT NULL, build INTEGER NOT NULL
);
CREATE TABLE docs (
    id INTEGER PRIMARY KEY, slot INTEGER NOT NULL, seq INTEGER NOT NULL, time INTEGER NOT NULL, type TEXT NOT NULL,
    surface TEXT NOT NULL, size INTEGER NOT NULL, truncated INTEGER NOT NULL, anchor_key TEXT, origin TEXT,
    text TEXT NOT NULL
);
CREATE UNIQUE INDEX docs_by_session ON docs (slot, seq);
CREATE VIRTUAL TABLE ftsevents USING fts5(tokens, content='', contentless_delete=1, detail=none, tokenize='ascii');
INSERT INTO ftsevents (ftsevents, rank) VALUES ('hashsize', 16777216), ('automerge', 8);
INSERT INTO notes VALUES ('edition', '{EDITION}');
PRAGMA user_version = {VERSION};
"""
VOCABULARY = "CREATE VIRTUAL TABLE temp.tokens USING fts5vocab(main, ftsevents, instance)"

_INDEXED_AT_ONCE = 1024
_MOST_SPELLED_OUT = 32
_NEXT_TERM = "SELECT term FROM temp.tokens WHERE term >= ? LIMIT 1"
_row_of = attrgetter(*Doc.__struct_fields__[:-1])
_ENTRY = "id, slot, time, size, truncated"

#: A document matches if it has one token of each group.
Query = Sequence[Sequence[str]]


class IndexUnavailable(Exception):
    """The index file cannot be used. The message says why."""


class IndexDamaged(IndexUnavailable):
    pass


class ErasureBlocked(Exception):
    """A reader still sees the pages that hold deleted text."""


class Store(ABC):
    #: A connection of apsw's or of sqlite3's.
    db: Any

    @abstractmethod
    def reading(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def copy_to(self, path: Path) -> None: ...

    @abstractmethod
    def erase_deleted(self, begun: bool) -> tuple[bool, bool]:
        """One short step towards leaving no trace of what was deleted: whether that has begun, and is done."""

    def explain_errors(self) -> AbstractContextManager[object]:
        """Turns the storage's own failures into ``IndexUnavailable``."""
        return nullcontext()

    def begin(self) -> None:
        self.db.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self.db.execute("COMMIT")

    def rollback(self) -> None:
        if self.db.in_transaction:
            self.db.execute("ROLLBACK")

    def close(self) -> None:
        self.db.close()

    def note(self, key: str) -> str:
        return self._value("SELECT value FROM notes WHERE key = ?", [key]) or ""

    def set_note(self, key: str, value: str) -> None:
        self.db.execute("REPLACE INTO notes VALUES (?, ?)", [key, value])

    def states(self) -> list[SessionState]:
        return [SessionState(*row) for row in self.db.execute("SELECT * FROM session_state")]

    def state(self, session_id: str) -> SessionState | None:
        row = self._row("SELECT * FROM session_state WHERE session_id = ?", [session_id])
        return SessionState(*row) if row else None

    def state_in(self, slot: int) -> SessionState:
        return SessionState(*self._row("SELECT * FROM session_state WHERE slot = ?", [slot]))

    def free_slot(self) -> int:
        slot = self._value("SELECT coalesce(max(slot), 0) + 1 FROM session_state")
        if slot > SLOT_MASK:
            gap = "SELECT min(slot) - 1 FROM session_state WHERE slot > 1 AND slot - 1 NOT IN"
            slot = self._value(f"{gap} (SELECT slot FROM session_state)")
        if slot is None:
            raise IndexUnavailable(f"an index holds at most {SLOT_MASK:,} sessions")
        return slot

    def save_state(self, state: SessionState) -> None:
        self.db.execute("REPLACE INTO session_state VALUES (?,?,?,?,?,?,?,?,?,?,?)", msgspec.structs.astuple(state))

    def delete_state(self, state: SessionState) -> None:
        self.db.execute("DELETE FROM session_state WHERE slot = ?", [state.slot])

    def size(self) -> int:
        return self._value("SELECT coalesce(sum(size), 0) FROM session_state")

    def insert(self, docs: list[Doc]) -> None:
        docs = sorted(docs, key=attrgetter("id"))  # FTS5 starts a new segment whenever an id is lower than the last
        self.db.executemany("INSERT INTO docs VALUES (?,?,?,?,?,?,?,?,?,?,?)", map(_row_of, docs))
        # SQLite indexes some, without the GIL, while the terms of the next are made.
        query = "INSERT INTO ftsevents (rowid, tokens) SELECT CAST(key AS INTEGER), value FROM json_each(?)"
        with ThreadPoolExecutor(1) as writer:
            parts = (docs[start : start + _INDEXED_AT_ONCE] for start in range(0, len(docs), _INDEXED_AT_ONCE))
            for written in [writer.submit(self.db.execute, query, [_terms_of(part)]) for part in parts]:
                written.result()

    def delete(self, ids: list[int]) -> None:
        rows = [(doc,) for doc in sorted(ids)]
        self.db.executemany("DELETE FROM docs WHERE id = ?", rows)
        self.db.executemany("DELETE FROM ftsevents WHERE rowid = ?", rows)

    def entries(self, slot: int, seqs: list[int] | None = None) -> list[Entry]:
        """Those of ``seqs``, or else as many of the session's as are handy."""
        query = f"SELECT {_ENTRY} FROM docs WHERE slot = ?"
        if seqs is None:
            return [Entry(*row) for row in self.db.execute(f"{query} LIMIT 16384", [slot])]
        rows = self.db.execute(f"{query} AND seq IN (SELECT value FROM json_each(?))", [slot, _json(seqs)])
        return [Entry(*row) for row in rows]

    def oldest(self, count: int) -> list[Entry]:
        last = self._value("SELECT max(id) FROM (SELECT id FROM docs ORDER BY id LIMIT ?)", [count]) or 0
        query = f"SELECT {_ENTRY} FROM docs WHERE id <= ? ORDER BY time, id LIMIT ?"
        return [Entry(*row) for row in self.db.execute(query, [last | (1 << BUCKET_SHIFT) - 1, count])]

    def matching(self, query: Query, filters: Filters, count: int, below: int | None = None) -> list[int]:
        """The highest ``count`` ids that match."""
        words = " AND ".join(f"({' OR '.join(map(_quoted, group))})" for group in query)
        by_id: dict[str, Any] = {"ftsevents MATCH ?": words}
        by_doc: dict[str, Any] = {}
        if filters.slots is not None:
            by_id[f"substr(?, (f.rowid >> {SLOT_SHIFT} & {SLOT_MASK}) + 1, 1) = x'01'"] = filters.slots
        if filters.since is not None:
            by_id["f.rowid >= ?"], by_doc["time >= ?"] = doc_id(filters.since, 0, 0), filters.since
        if filters.until is not None:
            by_doc["time < ?"] = filters.until
            latest = doc_id(filters.until, SLOT_MASK, LAST_SEQ | SEQ_MASK)
            below = latest if below is None else min(below, latest)
        if below is not None:
            by_id["f.rowid < ?"] = below
        if filters.surface != "all":
            by_doc["surface = ?"] = filters.surface
        if filters.role:
            kinds = [kind for kind, role in ROLE_BY_TYPE.items() if filters.role in (role, "other")]
            by_doc[f"type {'NOT ' * (filters.role == 'other')}IN (SELECT value FROM json_each(?))"] = _json(kinds)
        tables = "ftsevents f CROSS JOIN docs ON docs.id = f.rowid" if by_doc else "ftsevents f"
        where = by_id | by_doc
        ids = f"SELECT f.rowid AS id FROM {tables} WHERE {' AND '.join(where)} ORDER BY f.rowid DESC LIMIT ?"
        # One JSON value crosses into Python several times faster than a row for each id.
        found = self._value(f"SELECT json_group_array(id) FROM ({ids})", [*where.values(), count])
        return sorted(msgspec.json.decode(found), reverse=True)

    def known(self, tokens: Iterable[str]) -> list[str]:
        """Each look-up gives the next token that is there, which also settles every guess before that one."""
        found, following = [], ""
        for token in sorted(tokens):
            if token > following and (following := self._value(_NEXT_TERM, [token])) is None:
                break
            if token == following:
                found.append(token)
        return found

    def spelled_out(self, term: str) -> list[str]:
        """The terms that an open-ended one stands for, if they are few, and otherwise itself."""
        found: list[str] = []
        start = following = term.removesuffix(ANY_ENDING)
        while start != term and len(found) < _MOST_SPELLED_OUT:
            following = self._value(_NEXT_TERM, [following + " " * bool(found)])
            if following is None or not following.startswith(start):
                return found or [start]
            found.append(following)
        return [term]

    def newest_first(self, ids: list[int]) -> list[int]:
        query = "SELECT docs.id FROM json_each(?) CROSS JOIN docs ON docs.id = value ORDER BY time DESC, seq DESC, 1"
        return [doc for (doc,) in self.db.execute(query, [_json(ids)])]

    def docs(self, ids: list[int]) -> Iterator[Doc]:
        """One at a time, as each may have megabytes."""
        rows = self.db.execute("SELECT docs.* FROM json_each(?) CROSS JOIN docs ON docs.id = value", [_json(ids)])
        return starmap(Doc, rows)

    def _row(self, query: str, values: Sequence[object] = ()) -> Any:
        return self.db.execute(query, values).fetchone()

    def _value(self, query: str, values: Sequence[object] = ()) -> Any:
        return (self._row(query, values) or [None])[0]


def _terms_of(docs: list[Doc]) -> str:
    return _json({doc.id: term_text(doc.text, map(file_name, edited_paths(doc.type, doc.text))) for doc in docs})


def _quoted(term: str) -> str:
    return f'"{term[:-1]}"*' if term.endswith(ANY_ENDING) else f'"{term}"'


def _json(values: object) -> str:
    return msgspec.json.encode(values).decode()
