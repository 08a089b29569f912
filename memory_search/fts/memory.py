"""The storage of the degraded mode: the same tables in memory, through Python's own SQLite."""

import sqlite3
import threading
from contextlib import AbstractContextManager
from pathlib import Path

from memory_search.fts.store import TABLES, VOCABULARY, Store


class MemoryStore(Store):
    """All threads share it, so a batch or a reader holds its lock."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        # An older FTS5 can delete a row only if it keeps its tokens.
        self.db.executescript(TABLES.replace("content='', contentless_delete=1, ", "") + VOCABULARY)

    def reading(self) -> AbstractContextManager[object]:
        return self._lock

    def begin(self) -> None:
        self._lock.acquire()
        super().begin()

    def commit(self) -> None:
        super().commit()
        self._lock.release()

    def rollback(self) -> None:
        super().rollback()
        self._lock.release()

    def copy_to(self, path: Path) -> None:
        """Nothing is kept, so the index there is built from the archive."""

    def erase_deleted(self, begun: bool) -> tuple[bool, bool]:
        self.db.execute("INSERT INTO ftsevents (ftsevents) VALUES ('optimize')")
        return True, True
