"""Version 3 of the index file, and the way there from the earlier ones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from memory_search.events import LAST_TIME
from memory_search.fts.records import IndexRecord

if TYPE_CHECKING:
    from apsw import Connection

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

_OLD_COLUMNS = ("session_id", "seq", "type", "time", "surface", "text", "anchor_key")


def tables_of(db: "Connection") -> list[str]:
    query = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'virtual')"
    return [str(name) for (name,) in db.execute(query) if not str(name).startswith("sqlite_")]


def is_current(db: "Connection") -> bool:
    return db.pragma("user_version") == VERSION and "origin" in _columns(db, "docs")


def start_anew(db: "Connection") -> None:
    """Replace every table with those of version 3. What versions 1 and 2 held is set aside for ``old_records``."""
    tables = tables_of(db)
    old = db.pragma("user_version") in (0, 1, 2)
    holder = next((name for name in ("docs", "ftsevents") if old and _columns(db, name) >= set(_OLD_COLUMNS)), None)
    columns = ", ".join(_OLD_COLUMNS)
    db.execute(f"CREATE TEMP TABLE old_docs ({columns}); CREATE TEMP TABLE old_marks (session_id, max_seq)")
    if holder:
        db.execute(f"INSERT INTO old_docs SELECT {columns} FROM main.{holder}")
        if _columns(db, "session_state") >= {"session_id", "max_seq"}:
            db.execute("INSERT INTO old_marks SELECT session_id, max_seq FROM main.session_state")
    for name in tables:
        quoted = name.replace('"', '""')
        db.execute(f'DROP TABLE main."{quoted}"')
    db.execute(TABLES)


def old_records(db: "Connection") -> Iterator[IndexRecord]:
    rows = db.execute(
        "SELECT CAST(session_id AS TEXT), CAST(seq AS INTEGER), CAST(type AS TEXT), CAST(time AS INTEGER),"
        " coalesce(surface, 'current'), CAST(text AS TEXT), anchor_key FROM old_docs"
        " WHERE session_id NOT NULL AND type NOT NULL AND text NOT NULL"
        " AND CAST(seq AS INTEGER) >= 0 AND CAST(time AS INTEGER) BETWEEN 0 AND ?",
        [LAST_TIME],
    )
    return (IndexRecord(*row) for row in rows)


def old_watermarks(db: "Connection") -> list[tuple[str, int]]:
    query = "SELECT CAST(session_id AS TEXT), CAST(max_seq AS INTEGER) FROM old_marks"
    return list(db.execute(f"{query} WHERE session_id NOT NULL AND max_seq NOT NULL"))


def drop_old(db: "Connection") -> None:
    db.execute("DROP TABLE old_docs; DROP TABLE old_marks")


def _columns(db: "Connection", table: str) -> set[str]:
    return {str(name) for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])}
