"""What goes into the index, and what it keeps."""

import math
from bisect import bisect_left
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from memory_search.events import SPEECH, role_for
from memory_search.fts.spans import build_snippet
from memory_search.results import SearchHit, Span

#: What a document counts towards the budget beside its text.
DOC_OVERHEAD = 128
#: The most text that a hit carries.
SPEECH_CHARACTERS = 8192
TOOL_CHARACTERS = 4096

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
    clipped: bool = False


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
    #: ``text`` is only a stretch of what is indexed.
    is_excerpt: bool = False

    def around(self, position: int) -> "Doc":
        """As much of it as a hit carries."""
        length = SPEECH_CHARACTERS if self.type in SPEECH else TOOL_CHARACTERS
        if len(self.text) <= length:
            return self
        start = max(0, min(position - length // 2, len(self.text) - length))
        return replace(self, text=self.text[start : start + length], is_excerpt=True)

    def to_hit(self, session_id: str, spans: list[Span], score: float | None = None) -> SearchHit:
        event = (self.seq, self.type, role_for(self.type), self.time, self.anchor_key, self.text)
        snippet, is_cut = build_snippet(self.text, spans).text, bool(self.truncated or self.is_excerpt)
        hit = SearchHit(session_id, session_id[:8], *event, snippet, spans, len(spans), is_cut, score)
        hit.clipped = bool(self.truncated)
        return hit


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


class Reach(NamedTuple):
    """How far an index goes."""

    #: Otherwise only the head and tail of a long text are indexed.
    whole_texts: bool
    #: Otherwise a query looks up whole words alone.
    all_terms: bool
    candidates: float
    seconds: float


#: The default of ``create_search_index``. The product asks for ``EVERYTHING``.
SPECIFIED = Reach(whole_texts=False, all_terms=False, candidates=2048, seconds=0.1)
EVERYTHING = Reach(whole_texts=True, all_terms=True, candidates=math.inf, seconds=20)


class Filters(Struct, frozen=True):
    """Applied before any cap on candidates. Times are in milliseconds; ``until`` is exclusive."""

    sessions: Set[str] | None = None
    role: str | None = None
    surface: str = "all"
    since: int | None = None
    until: int | None = None
    #: ``sessions`` as the index sets it for its store: a non-zero byte for each slot that may match.
    slots: bytes | None = None


@dataclass(frozen=True)
class Corpus:
    """What one search may look at. Ranking takes its statistics from here, so nothing hidden moves the results."""

    sessions: dict[int, SessionState]
    #: A non-zero byte for each slot in ``sessions``; None if those are all that there are.
    slots: bytes | None
    docs: int
    size: int
    pruned: int

    @classmethod
    def of(cls, states: list[SessionState], allowed: Set[str] | None) -> "Corpus":
        sessions = {state.slot: state for state in states if allowed is None or state.session_id in allowed}
        slots = None
        if len(sessions) < len(states):
            slots = bytes(slot in sessions for slot in range(max(state.slot for state in states) + 1))
        held = sessions.values()
        return cls(sessions, slots, sum(s.docs for s in held), sum(s.size for s in held), sum(s.pruned for s in held))

    def docs_since(self, bucket: int) -> int:
        """The documents of the sessions that were still going in a time bucket or after it."""
        ends, before = self._timeline
        return self.docs - before[bisect_left(ends, bucket << BUCKET_MS_BITS)]

    @cached_property
    def _timeline(self) -> tuple[list[int], list[int]]:
        states = sorted(self.sessions.values(), key=lambda state: state.last_time)
        return [state.last_time for state in states], [0, *accumulate(state.docs for state in states)]
