"""The storage of the degraded mode, which is plain Python and keeps nothing."""

import copy
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path

from memory_search.events import role_for
from memory_search.fts.store import Doc, Entry, Query, Scope, SessionState
from memory_search.fts.tokenizer import tokenize


class MemoryStore:
    """A batch holds the lock, and keeps what it needs to undo itself."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._notes: dict[str, str] = {}
        self._states: dict[str, SessionState] = {}
        self._docs: dict[int, Doc] = {}
        self._sessions: dict[int, dict[int, int]] = defaultdict(dict)
        self._postings: dict[str, set[int]] = defaultdict(set)
        self._before = (self._notes, self._states)
        self._replaced: dict[int, Doc | None] = {}

    def explain_errors(self) -> AbstractContextManager[object]:
        return nullcontext()

    def reading(self) -> AbstractContextManager[object]:
        return self._lock

    def begin(self) -> None:
        self._lock.acquire()
        self._before, self._replaced = (dict(self._notes), dict(self._states)), {}

    def commit(self) -> None:
        self._lock.release()

    def rollback(self) -> None:
        replaced = dict(self._replaced)
        self.delete([doc for doc in replaced if doc in self._docs])
        self.insert([doc for doc in replaced.values() if doc])
        self._notes, self._states = self._before
        self._lock.release()

    def close(self) -> None:
        pass

    def copy_to(self, path: Path) -> None:
        """Nothing is kept, so the index there is built from the archive."""

    def erase_deleted(self, begun: bool) -> tuple[bool, bool]:
        self._postings = defaultdict(set, {token: ids for token, ids in self._postings.items() if ids})
        return True, True

    def note(self, key: str) -> str:
        return self._notes.get(key, "")

    def set_note(self, key: str, value: str) -> None:
        self._notes[key] = value

    def states(self) -> list[SessionState]:
        return list(self._states.values())

    def state(self, session_id: str) -> SessionState | None:
        return copy.copy(self._states.get(session_id))

    def state_in(self, slot: int) -> SessionState:
        return copy.copy(next(state for state in self._states.values() if state.slot == slot))

    def free_slot(self) -> int:
        return max((state.slot for state in self._states.values()), default=0) + 1

    def save_state(self, state: SessionState) -> None:
        self._states[state.session_id] = copy.copy(state)

    def delete_state(self, state: SessionState) -> None:
        del self._states[state.session_id]

    def size(self) -> int:
        return sum(state.size for state in self._states.values())

    def insert(self, docs: list[Doc]) -> None:
        for doc in docs:
            self._replaced.setdefault(doc.id, None)
            self._docs[doc.id] = doc
            self._sessions[doc.slot][doc.seq] = doc.id
            for token in tokenize(doc.text):
                self._postings[token].add(doc.id)

    def delete(self, ids: list[int]) -> None:
        for doc in map(self._docs.pop, ids):
            self._replaced.setdefault(doc.id, doc)
            del self._sessions[doc.slot][doc.seq]
            for token in tokenize(doc.text):
                self._postings[token].discard(doc.id)

    def entries(self, slot: int, seqs: list[int] | None = None) -> list[Entry]:
        held = self._sessions[slot]
        return [self._entry(held[seq]) for seq in (held if seqs is None else seqs) if seq in held]

    def oldest(self, count: int) -> list[Entry]:
        return sorted(map(self._entry, self._docs), key=lambda entry: (entry.time, entry.id))[:count]

    def _entry(self, key: int) -> Entry:
        doc = self._docs[key]
        return Entry(doc.id, doc.slot, doc.time, doc.size, doc.truncated)

    def matching(self, query: Query, scope: Scope, count: int, below: int | None = None) -> list[int]:
        groups = [set[int]().union(*(self._postings.get(token, ()) for token in group)) for group in query]
        ids = sorted((doc for doc in set.intersection(*groups) if below is None or doc < below), reverse=True)
        return list(islice(self._within(ids, scope), count))

    def _within(self, ids: list[int], scope: Scope) -> Iterator[int]:
        slots, filters = scope
        for doc in map(self._docs.__getitem__, ids):
            if (
                (slots is None or slots[doc.slot])
                and filters.role in (None, role_for(doc.type))
                and filters.surface in ("all", doc.surface)
                and (filters.since is None or doc.time >= filters.since)
                and (filters.until is None or doc.time < filters.until)
            ):
                yield doc.id

    def known(self, tokens: Iterable[str]) -> list[str]:
        return [token for token in tokens if self._postings.get(token)]

    def newest_first(self, ids: list[int]) -> list[int]:
        return [doc.id for doc in sorted(self.docs(ids), key=lambda doc: (-doc.time, -doc.seq, doc.id))]

    def docs(self, ids: list[int]) -> list[Doc]:
        return [self._docs[doc] for doc in ids]
