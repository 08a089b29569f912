"""Making the tables of an index file, and keeping what those of versions 1 and 2 held."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from apsw import Connection

from memory_search.events import LAST_TIME
from memory_search.fts.records import IndexRecord
from memory_search.fts.sqlite import list_columns
from memory_search.fts.store import TABLES

_OLD_COLUMNS = ("session_id", "seq", "type", "time", "surface", "text", "anchor_key")


@contextmanager
def start_anew(db: Connection) -> Iterator[tuple[Iterator[IndexRecord], list[tuple[str, int]]]]:
    """Replace every table with those of version 3. It gives the old records and watermarks, to be taken in."""
    query = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'virtual')"
    tables = [str(name) for (name,) in db.execute(query) if not str(name).startswith("sqlite_")]
    old = db.pragma("user_version") in (0, 1, 2)
    holder = next((name for name in ("docs", "ftsevents") if old and list_columns(db, name) >= set(_OLD_COLUMNS)), None)
    columns = ", ".join(_OLD_COLUMNS)
    db.execute(f"CREATE TEMP TABLE old_docs ({columns}); CREATE TEMP TABLE old_marks (session_id, max_seq)")
    if holder:
        db.execute(f"INSERT INTO old_docs SELECT {columns} FROM main.{holder}")
        if list_columns(db, "session_state") >= {"session_id", "max_seq"}:
            db.execute("INSERT INTO old_marks SELECT session_id, max_seq FROM main.session_state")
    for name in tables:
        quoted = name.replace('"', '""')
        db.execute(f'DROP TABLE main."{quoted}"')
    db.execute(TABLES)
    rows = db.execute(
        "SELECT CAST(session_id AS TEXT), CAST(seq AS INTEGER), CAST(type AS TEXT), CAST(time AS INTEGER),"
        " coalesce(surface, 'current'), CAST(text AS TEXT), anchor_key FROM old_docs"
        " WHERE session_id NOT NULL AND type NOT NULL AND text NOT NULL"
        " AND CAST(seq AS INTEGER) >= 0 AND CAST(time AS INTEGER) BETWEEN 0 AND ?",
        [LAST_TIME],
    )
    query = "SELECT CAST(session_id AS TEXT), CAST(max_seq AS INTEGER) FROM old_marks"
    watermarks: list[Any] = list(db.execute(f"{query} WHERE session_id NOT NULL AND max_seq NOT NULL"))
    yield (IndexRecord(*row) for row in rows), watermarks
    db.execute("DROP TABLE old_docs; DROP TABLE old_marks")
