"""What goes into the index, what it keeps, and what comes out."""

from collections.abc import Set
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from memory_search.events import Role, role_for
from memory_search.fts.spans import Span, window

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


@dataclass(frozen=True)
class Filters:
    """Applied before any cap on candidates. Times are in milliseconds; ``until`` is exclusive."""

    sessions: Set[str] | None = None
    role: str | None = None
    surface: str = "all"
    since: int | None = None
    until: int | None = None


class SearchHit(Struct, rename="camel", gc=False):
    session_id: str
    session_title: str
    seq: int
    type: str
    role: Role
    time: int
    anchor_key: str | None
    text: str
    snippet: str
    spans: list[Span]
    match_count: int
    text_truncated: bool
    score: float | None = None

    @classmethod
    def of(cls, doc: Doc, session_id: str, spans: list[Span], score: float | None = None) -> "SearchHit":
        start, end = window(doc.text, spans)
        return cls(
            session_id,
            session_id[:8],
            doc.seq,
            doc.type,
            role_for(doc.type),
            doc.time,
            doc.anchor_key,
            doc.text,
            doc.text[start:end],
            spans,
            len(spans),
            bool(doc.truncated),
            score,
        )


class Matches(Struct):
    hits: list[SearchHit]
    truncated: bool
    ok: bool = True


class Status(Struct, rename="camel"):
    ready: bool
    indexed_sessions: int
    indexed_docs: int
    building: bool
    degraded: bool
    storage_bytes: int
    storage_limit_bytes: int | None
    pruned_docs: int
    truncated_docs: int
    coverage_since: int | None
