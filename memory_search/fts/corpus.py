"""The part of an index that one search may look at."""

from bisect import bisect_left
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from memory_search.fts.records import BUCKET_MS_BITS, SessionState
from memory_search.fts.store import Store


@dataclass(frozen=True)
class Corpus:
    """Ranking takes its statistics from here, so that what a caller cannot see does not move their results."""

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


def load_corpus(store: Store, allowed: Set[str] | None) -> Corpus:
    """Reading every session's state would cost more than a search, so it is kept until the index changes."""
    return _corpus(store, store.note("version"), None if allowed is None else frozenset(allowed))


@lru_cache(maxsize=16)
def _corpus(store: Store, version: str, allowed: frozenset[str] | None) -> Corpus:
    return Corpus.of(_states(store, version), allowed)


@lru_cache(maxsize=4)
def _states(store: Store, version: str) -> list[SessionState]:
    return store.states()
