"""The index's storage in an SQLite file, through apsw: Python's own SQLite is often too old for the schema."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from memory_search.fts.store import VERSION, VOCABULARY, ErasureBlocked, IndexDamaged, IndexUnavailable, Store

_BUSY_MS = 60_000
_READER_MS = 500
_MERGED_PAGES = 500


class SqliteStore(Store):
    def __init__(self, path: str | Path) -> None:
        with self.explain_errors():
            if path != ":memory:":
                Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not Path(path).exists():
                    Path(path).touch(mode=0o600)
            self.db = apsw.Connection(str(path))
            self.db.set_busy_timeout(_BUSY_MS)
            self.db.pragma("page_size", 16384)
            if not self.db.pragma("page_count"):
                self.db.pragma("auto_vacuum", "incremental")
            self.db.pragma("journal_mode", "wal")
            self.db.pragma("synchronous", "normal")
            self.db.pragma("secure_delete", "on")
            self.db.pragma("journal_size_limit", 2**25)
            self.db.execute(VOCABULARY)

    @contextmanager
    def explain_errors(self) -> Iterator[None]:
        try:
            yield
        except (apsw.CorruptError, apsw.NotADBError) as error:
            raise IndexDamaged(str(error)) from error
        except (apsw.CantOpenError, apsw.FullError, apsw.IOError, apsw.ReadOnlyError, apsw.BusyError, OSError) as error:
            raise IndexUnavailable(str(error)) from error

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self.explain_errors(), self.db:
            yield

    def is_current(self) -> bool:
        return self.db.pragma("user_version") == VERSION and "origin" in list_columns(self.db, "docs")

    def begin(self) -> None:
        with self.explain_errors():
            super().begin()

    def copy_to(self, path: Path) -> None:
        with self.explain_errors():
            path.touch(mode=0o600)
            copy = apsw.Connection(str(path))
            try:
                with copy.backup("main", self.db, "main") as backup:
                    backup.step()
            finally:
                copy.close()

    def erase_deleted(self, begun: bool) -> tuple[bool, bool]:
        """FTS5 only marks a deleted row. Its tokens go once all segments are merged, after any merge under way."""
        with self.explain_errors():
            if self._merge(_MERGED_PAGES):
                return begun, False
            if not begun:
                self._merge(-_MERGED_PAGES)
                return True, False
            if self._shrink():
                return True, False
            self._empty_log()
            return True, True

    def _empty_log(self) -> None:
        """Indexing waits for this, so it does not wait long for a reader."""
        self.db.set_busy_timeout(_READER_MS)
        try:
            self.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except apsw.BusyError as error:
            raise ErasureBlocked from error
        finally:
            self.db.set_busy_timeout(_BUSY_MS)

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


def list_columns(db: apsw.Connection, table: str) -> set[str]:
    return {str(name) for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])}
