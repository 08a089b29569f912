"""The index's storage in an SQLite file, through apsw: Python's own SQLite is often too old for the schema."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import starmap
from operator import attrgetter
from pathlib import Path
from typing import Any

import apsw
import msgspec

from memory_search.events import LAST_SEQ, ROLE_BY_TYPE
from memory_search.fts import store
from memory_search.fts.store import SLOT_MASK, Doc, Entry, IndexDamaged, IndexUnavailable, SessionState, doc_id
from memory_search.fts.tokenizer import token_text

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
PRAGMA user_version = {VERSION};
"""

_BUSY_MS = 60_000
_MERGED_PAGES = 500
_ENTRY = "id, slot, time, size, truncated"


@contextmanager
def explain_errors() -> Iterator[None]:
    try:
        yield
    except (apsw.CorruptError, apsw.NotADBError) as error:
        raise IndexDamaged(str(error)) from error
    except (apsw.CantOpenError, apsw.FullError, apsw.IOError, apsw.ReadOnlyError, apsw.BusyError, OSError) as error:
        raise IndexUnavailable(str(error)) from error


class SqliteStore:
    explain_errors = staticmethod(explain_errors)

    def __init__(self, path: str | Path) -> None:
        with explain_errors():
            if path != ":memory:":
                Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not Path(path).exists():
                    Path(path).touch(mode=0o600)
            self.db: Any = apsw.Connection(str(path))
            self.db.set_busy_timeout(_BUSY_MS)
            self.db.pragma("page_size", 16384)
            if not self.db.pragma("page_count"):
                self.db.pragma("auto_vacuum", "incremental")
            self.db.pragma("journal_mode", "wal")
            self.db.pragma("synchronous", "normal")
            self.db.pragma("secure_delete", "on")
            self.db.pragma("journal_size_limit", 2**25)
            self.db.execute("CREATE VIRTUAL TABLE temp.tokens USING fts5vocab(main, ftsevents, instance)")

    @contextmanager
    def reading(self) -> Iterator[None]:
        with explain_errors(), self.db:
            yield

    def is_current(self) -> bool:
        return self.db.pragma("user_version") == VERSION and "origin" in list_columns(self.db, "docs")

    def begin(self) -> None:
        with explain_errors():
            self.db.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self.db.execute("COMMIT")

    def rollback(self) -> None:
        if self.db.in_transaction:
            self.db.execute("ROLLBACK")

    def close(self) -> None:
        self.db.close()

    def copy_to(self, path: Path) -> None:
        with explain_errors():
            path.touch(mode=0o600)
            copy = apsw.Connection(str(path))
            try:
                with copy.backup("main", self.db, "main") as backup:
                    backup.step()
            finally:
                copy.close()

    def erase_deleted(self, begun: bool) -> tuple[bool, bool]:
        """FTS5 only marks a deleted row. Its tokens go once all segments are merged, after any merge under way."""
        with explain_errors():
            if self._merge(_MERGED_PAGES):
                return begun, False
            if not begun:
                self._merge(-_MERGED_PAGES)
                return True, False
            if self._shrink():
                return True, False
            with suppress(apsw.BusyError):
                self.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
            return True, True

    def _shrink(self) -> bool:
        """Give some of the free pages back to the disk, if there are any."""
        if not self.db.pragma("freelist_count"):
            return False
        if self.db.pragma("auto_vacuum"):
            self.db.execute(f"PRAGMA incremental_vacuum({_MERGED_PAGES})").fetchall()
            return True
        with suppress(apsw.FullError):  # a file that was made without it needs room for a copy, once
            self.db.execute("PRAGMA auto_vacuum = incremental; VACUUM")
        return False

    def _merge(self, pages: int) -> bool:
        before = self.db.total_changes()
        self.db.execute("INSERT INTO ftsevents (ftsevents, rank) VALUES ('merge', ?)", [pages])
        return self.db.total_changes() - before > 1

    def note(self, key: str) -> str:
        return self.db.execute("SELECT value FROM notes WHERE key = ?", [key]).get or ""

    def set_note(self, key: str, value: str) -> None:
        self.db.execute("REPLACE INTO notes VALUES (?, ?)", [key, value])

    def states(self) -> list[SessionState]:
        return [SessionState(*row) for row in self.db.execute("SELECT * FROM session_state")]

    def state(self, session_id: str) -> SessionState | None:
        row = self.db.execute("SELECT * FROM session_state WHERE session_id = ?", [session_id]).get
        return SessionState(*row) if row else None

    def state_in(self, slot: int) -> SessionState:
        return SessionState(*self.db.execute("SELECT * FROM session_state WHERE slot = ?", [slot]).get)

    def free_slot(self) -> int:
        slot = self.db.execute("SELECT coalesce(max(slot), 0) + 1 FROM session_state").get
        if slot > SLOT_MASK:
            gap = "SELECT min(slot) - 1 FROM session_state WHERE slot > 1 AND slot - 1 NOT IN"
            slot = self.db.execute(f"{gap} (SELECT slot FROM session_state)").get
        if slot is None:
            raise IndexUnavailable(f"an index holds at most {SLOT_MASK:,} sessions")
        return slot

    def save_state(self, state: SessionState) -> None:
        self.db.execute("REPLACE INTO session_state VALUES (?,?,?,?,?,?,?,?,?,?,?)", msgspec.structs.astuple(state))

    def delete_state(self, state: SessionState) -> None:
        self.db.execute("DELETE FROM session_state WHERE slot = ?", [state.slot])

    def size(self) -> int:
        return self.db.execute("SELECT coalesce(sum(size), 0) FROM session_state").get

    def insert(self, docs: list[Doc]) -> None:
        docs = sorted(docs, key=attrgetter("id"))  # FTS5 starts a new segment whenever an id is lower than the last
        self.db.executemany("INSERT INTO docs VALUES (?,?,?,?,?,?,?,?,?,?,?)", map(msgspec.structs.astuple, docs))
        tokens = ((doc.id, token_text(doc.text)) for doc in docs)
        self.db.executemany("INSERT INTO ftsevents (rowid, tokens) VALUES (?, ?)", tokens)

    def delete(self, ids: list[int]) -> None:
        rows = [(doc,) for doc in sorted(ids)]
        self.db.executemany("DELETE FROM docs WHERE id = ?", rows)
        self.db.executemany("DELETE FROM ftsevents WHERE rowid = ?", rows)

    def entries(self, slot: int, seqs: list[int] | None = None) -> list[Entry]:
        query = f"SELECT {_ENTRY} FROM docs WHERE slot = ?"
        if seqs is None:
            return [Entry(*row) for row in self.db.execute(f"{query} LIMIT 16384", [slot])]
        rows = self.db.execute(f"{query} AND seq IN (SELECT value FROM json_each(?))", [slot, _json(seqs)])
        return [Entry(*row) for row in rows]

    def oldest(self, count: int) -> list[Entry]:
        last = self.db.execute("SELECT max(id) FROM (SELECT id FROM docs ORDER BY id LIMIT ?)", [count]).get or 0
        query = f"SELECT {_ENTRY} FROM docs WHERE id <= ? ORDER BY time, id LIMIT ?"
        return [Entry(*row) for row in self.db.execute(query, [last | (1 << store.BUCKET_SHIFT) - 1, count])]

    def matching(self, query: store.Query, scope: store.Scope, count: int, below: int | None = None) -> list[int]:
        slots, filters = scope
        words = " AND ".join(f"""("{'" OR "'.join(group)}")""" for group in query)
        by_id: dict[str, Any] = {"ftsevents MATCH ?": words}
        by_doc: dict[str, Any] = {}
        if slots is not None:
            by_id[f"substr(?, (f.rowid >> {store.SLOT_SHIFT} & {SLOT_MASK}) + 1, 1) = x'01'"] = slots
        if filters.since is not None:
            by_id["f.rowid >= ?"], by_doc["time >= ?"] = doc_id(filters.since, 0, 0), filters.since
        if filters.until is not None:
            by_doc["time < ?"] = filters.until
            latest = doc_id(filters.until, SLOT_MASK, LAST_SEQ | store.SEQ_MASK)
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
        found = self.db.execute(f"SELECT json_group_array(id) FROM ({ids})", [*where.values(), count]).get
        return sorted(msgspec.json.decode(found), reverse=True)

    def known(self, tokens: Iterable[str]) -> list[str]:
        """Each look-up gives the next token that is there, which also settles every guess before that one."""
        found, following = [], ""
        for token in sorted(tokens):
            if token > following:
                query = "SELECT term FROM temp.tokens WHERE term >= ? LIMIT 1"
                if (following := self.db.execute(query, [token]).get) is None:
                    break
            if token == following:
                found.append(token)
        return found

    def newest_first(self, ids: list[int]) -> list[int]:
        query = "SELECT docs.id FROM json_each(?) CROSS JOIN docs ON docs.id = value ORDER BY time DESC, seq DESC, 1"
        return [doc for (doc,) in self.db.execute(query, [_json(ids)])]

    def docs(self, ids: list[int]) -> list[Doc]:
        rows = self.db.execute("SELECT docs.* FROM json_each(?) CROSS JOIN docs ON docs.id = value", [_json(ids)])
        return list(starmap(Doc, rows))


def list_columns(db: apsw.Connection, table: str) -> set[str]:
    return {str(name) for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])}


def _json(values: list[Any]) -> str:
    return msgspec.json.encode(values).decode()
