"""What goes into the index, what it keeps, and what it needs of its storage."""

from collections.abc import Hashable, Iterable, Sequence, Set
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from memory_search.events import role_for
from memory_search.fts.spans import build_snippet
from memory_search.results import SearchHit, Span

#: What a document counts towards the budget beside its text.
DOC_OVERHEAD = 128

# A document's id is 63 bits: a time bucket of nine minutes, its session's slot, and the low bits of its seq.
# So FTS5 gives matches newest first, and who may see one is known without reading it.
BUCKET_MS_BITS = 19
SLOT_SHIFT = 20
BUCKET_SHIFT = 40
SLOT_MASK = SEQ_MASK = 2**20 - 1


def doc_id(time: int, slot: int, seq: int) -> int:
    bucket = (time >> BUCKET_MS_BITS) + (seq >> SLOT_SHIFT)
    return bucket << BUCKET_SHIFT | slot << SLOT_SHIFT | seq & SEQ_MASK


class IndexRecord(Struct, gc=False):
    session_id: str
    seq: int
    type: str
    time: int
    surface: str
    text: str
    anchor_key: str | None = None
    origin: str | None = None


class Doc(Struct, frozen=True, gc=False):
    id: int
    slot: int
    seq: int
    time: int
    type: str
    surface: str
    size: int
    truncated: bool
    anchor_key: str | None
    origin: str | None
    text: str

    def to_hit(self, session_id: str, spans: list[Span], score: float | None = None) -> SearchHit:
        event = (self.seq, self.type, role_for(self.type), self.time, self.anchor_key, self.text)
        snippet = build_snippet(self.text, spans).text
        return SearchHit(session_id, session_id[:8], *event, snippet, spans, len(spans), bool(self.truncated), score)


class Entry(NamedTuple):
    """What is needed to delete a document and to keep the counts right."""

    id: int
    slot: int
    time: int
    size: int
    truncated: bool


class SessionState(Struct, gc=False):
    slot: int
    session_id: str
    max_seq: int = -1
    last_time: int = 0
    docs: int = 0
    size: int = 0
    truncated: int = 0
    pruned: int = 0
    dirty: bool = False
    #: The caller's note of how far it has come.
    revision: int = 0
    build: int = 0


class Filters(NamedTuple):
    """Applied before any cap on candidates. Times are in milliseconds; ``until`` is exclusive."""

    sessions: Set[str] | None = None
    role: str | None = None
    surface: str = "all"
    since: int | None = None
    until: int | None = None


#: A document matches if it has one token of each group.
Query = Sequence[Sequence[str]]


class IndexUnavailable(Exception):
    """The index file cannot be used. The message says why."""


class IndexDamaged(IndexUnavailable):
    pass


class Scope(NamedTuple):
    """``slots`` has a non-zero byte for each session that may match, or is None for all."""

    slots: bytes | None
    filters: Filters


class Store(Hashable, Protocol):
    def explain_errors(self) -> AbstractContextManager[object]:
        """Turns the storage's own failures into ``IndexUnavailable``."""

    def reading(self) -> AbstractContextManager[object]: ...
    def begin(self) -> None: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def close(self) -> None: ...
    def copy_to(self, path: Path) -> None: ...
    def erase_deleted(self, begun: bool) -> tuple[bool, bool]:
        """One short step towards leaving no trace of what was deleted: whether that has begun, and is done."""

    def note(self, key: str) -> str: ...
    def set_note(self, key: str, value: str) -> None: ...

    def states(self) -> list[SessionState]: ...
    def state(self, session_id: str) -> SessionState | None: ...
    def state_in(self, slot: int) -> SessionState: ...
    def free_slot(self) -> int: ...
    def save_state(self, state: SessionState) -> None: ...
    def delete_state(self, state: SessionState) -> None: ...
    def size(self) -> int: ...

    def insert(self, docs: list[Doc]) -> None: ...
    def delete(self, ids: list[int]) -> None: ...
    def entries(self, slot: int, seqs: list[int] | None = None) -> list[Entry]:
        """Those of ``seqs``, or else as many of the session's as are handy."""

    def oldest(self, count: int) -> list[Entry]: ...

    def matching(self, query: Query, scope: Scope, count: int, below: int | None = None) -> list[int]:
        """The highest ``count`` ids that match."""

    def known(self, tokens: Iterable[str]) -> list[str]: ...
    def newest_first(self, ids: list[int]) -> list[int]: ...
    def docs(self, ids: list[int]) -> list[Doc]: ...
