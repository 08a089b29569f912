"""Deriving this machine's index from the archive. Every machine does so for itself, at its own pace."""

import gc
import math
import multiprocessing
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

from django.conf import settings
from django.db import DatabaseError, connection, connections
from django.db.models import Q, Sum
from filelock import Timeout

from memory_search.archive import collect, remasking, space
from memory_search.archive.store import change_archive
from memory_search.archive.wake import wake_indexer
from memory_search.events import unpack_events
from memory_search.fts.engine import SearchIndex
from memory_search.fts.records import IndexRecord, SessionState
from memory_search.fts.store import ErasureBlocked
from memory_search.fts.terms import EDITION
from memory_search.indexing import files
from memory_search.locks import exclusive
from memory_search.models import Archive, Chunk, LogFile, Session
from samovar.celery import stopping
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller
from samovar.core.models import Worker

_SESSIONS_AT_ONCE = 256
_BYTES_AT_ONCE = 2**22
_A_FEW_EVENTS = 32

_TURN_SECONDS = 1.0
_LARGE_IMPORT = 2**23


class _Checkpoint(NamedTuple):
    """The archive as it was when the index last took all of it in."""

    identity: str = ""
    revision: str = "0"
    access: str = ""
    reindexed: str = "0"


class _StaleSession(NamedTuple):
    pk: int
    key: str
    revision: int
    build: int
    last_seq: int
    last_time: int
    keep_shadowed: bool
    #: The last seq that the index has; -1 also if it is to be rebuilt.
    indexed: int = -1


def live_hosts() -> set[str]:
    """The machines on which a worker keeps the logs and indexes up to date."""
    return set(Worker.objects.alive().values_list("host", flat=True))


def is_followed() -> bool:
    return settings.HOST_ID in live_hosts()


def is_current(index: SearchIndex, archive: Archive) -> bool:
    return index.note("followed") == str(archive) and index.note("edition") == EDITION


def changes_behind(index: SearchIndex, archive: Archive) -> int:
    followed = _Checkpoint(*index.note("followed").split())
    if followed.identity != archive.identity:
        return archive.revision + 1
    return 0 if is_current(index, archive) else max(abs(archive.revision - int(followed.revision)), 1)


def lag(tenant_id: int) -> int:
    """The number of sessions that this machine's index is behind in."""
    archive = Archive.objects.filter(tenant_id=tenant_id).first()
    if archive is None:
        return 0
    with files.open_index(tenant_id) as index:
        return 0 if is_current(index, archive) else len(_behind(index, archive))


def catch_up(tenant_id: int, seconds: float, *, wait: bool = False, most_events: float = math.inf) -> bool:
    """Index for about ``seconds``, and say whether more is left. Work of over ``most_events`` is not even begun."""
    archive = Archive.objects.filter(tenant_id=tenant_id).first()
    if archive is None:
        return False
    with files.open_index(tenant_id) as index:
        degraded = index.degraded
        if is_current(index, archive) and not index.note("erase"):
            return False
    deadline = time.monotonic() + seconds

    def is_late() -> bool:
        return stopping.is_set() or time.monotonic() > deadline

    with (
        suppress(Timeout),
        nullcontext() if degraded else exclusive(f"index-{tenant_id}", wait=wait),
        files.open_index(tenant_id) as index,
        index.store.reading() if degraded else nullcontext(),
    ):
        archive.refresh_from_db()
        if not is_current(index, archive):
            gone, behind = _gone(index, archive), _behind(index, archive)
            work = sum(session.last_seq - session.indexed for session in behind)
            if work + (index.status(gone).indexed_docs if gone else 0) > most_events:
                return True
            _prepare(index, archive, gone)
            for part in _plan(behind):
                _index(index, part)
                if is_late():
                    return True
            with index.batch():
                if int(index.note("erasures") or 0) != archive.erasures:
                    index.set_note("erasures", str(archive.erasures))
                    index.set_note("erase", "due")
                index.set_note("followed", str(archive))
                index.set_note("edition", EDITION)
        while (stage := index.note("erase")) and most_events == math.inf:
            if is_late():
                return True
            try:
                begun, done = index.store.erase_deleted(stage == "begun")
            except ErasureBlocked:  # the note stays, so the next sweep or command tries again
                break
            index.set_note("erase", "" if done else "begun" if begun else "due")
    return False


def reindex(*, by: Caller) -> None:
    """Have every machine index the tenant's sessions again. Each stays searchable until its own turn."""
    by.require(scopes.ADMIN)
    with change_archive(by.tenant_id) as archive:
        archive.reindexed += 1
        audit("memory.reindexed", archive, by=by)
    wake_indexer()


def _checkpoint(index: SearchIndex, archive: Archive) -> _Checkpoint:
    followed = _Checkpoint(*index.note("followed").split())
    is_ours = followed.identity == archive.identity and int(followed.revision) <= archive.revision
    is_alike = followed.reindexed == str(archive.reindexed) and index.note("edition") == EDITION
    return followed if is_ours and is_alike else _Checkpoint()


def _is_asked_again(index: SearchIndex, archive: Archive) -> bool:
    return index.note("reindexed") != f"{archive.identity} {archive.reindexed} {EDITION}"


def _gone(index: SearchIndex, archive: Archive) -> set[str]:
    if _checkpoint(index, archive).access == archive.access:
        return set()
    archived = Session.objects.filter(tenant_id=archive.tenant_id).values_list("key", flat=True)
    return set(index.list_session_ids()).difference(archived)


def _prepare(index: SearchIndex, archive: Archive, gone: set[str]) -> None:
    """Drop the sessions that are gone, and after a ``reindex`` mark all the others."""
    asked_again = _is_asked_again(index, archive)
    if gone or asked_again:
        with index.batch():
            for key in gone:
                index.remove_session(key)
                index.set_note("erase", "due")
            for key in index.list_session_ids() if asked_again else ():
                index.mark_session_dirty(key)
            index.set_note("reindexed", f"{archive.identity} {archive.reindexed} {EDITION}")


def _behind(index: SearchIndex, archive: Archive) -> list[_StaleSession]:
    """Live sessions first, then the newest: what people look for is there soonest."""
    asked_again = _is_asked_again(index, archive)
    changed = Session.objects.filter(tenant_id=archive.tenant_id, revision__gt=_checkpoint(index, archive).revision)
    with index.store.reading():
        states = {state.session_id: state for state in index.store.states()}
    behind = []
    for row in changed.values_list(*_StaleSession._fields[:-1]):
        session = _StaleSession(*row)
        state = states.get(session.key) or SessionState(0, session.key, dirty=True)
        if state.dirty or asked_again or state.build != session.build or state.revision > session.revision:
            behind.append(session)
        elif state.revision != session.revision:
            behind.append(session._replace(indexed=state.max_seq))
    return sorted(behind, key=lambda session: (session.last_seq - session.indexed > _A_FEW_EVENTS, -session.last_time))


class _Piece(NamedTuple):
    session: _StaleSession
    chunks: list[int]
    first: bool
    last: bool


def _plan(behind: list[_StaleSession]) -> Iterator[list[_Piece]]:
    """The work, in parts that each make one batch of the index: many small sessions, or a piece of a large one."""
    part: list[_Piece] = []
    size = 0
    for start in range(0, len(behind), _SESSIONS_AT_ONCE):
        sessions = behind[start : start + _SESSIONS_AT_ONCE]
        wanted = Q(session__in=[session.pk for session in sessions if session.indexed < 0])
        for session in sessions:
            if session.indexed >= 0:
                wanted |= Q(session=session.pk, last_seq__gt=session.indexed)
        chunks = defaultdict(list)
        for owner, *chunk in Chunk.objects.filter(wanted).order_by("last_seq").values_list("session", "pk", "size"):
            chunks[owner].append(chunk)
        for session in sessions:
            work = _Piece(session, [], first=True, last=False)
            for pk, chunk_size in chunks[session.pk]:
                if size > _BYTES_AT_ONCE:
                    yield [*part, work] if work.chunks else part
                    part, size, work = [], 0, _Piece(session, [], first=work.first and not work.chunks, last=False)
                work.chunks.append(pk)
                size += chunk_size
            part.append(work._replace(last=True))
    if part:
        yield part


def _index(index: SearchIndex, part: list[_Piece]) -> None:
    data = dict(Chunk.objects.filter(pk__in=[pk for work in part for pk in work.chunks]).values_list("pk", "data"))
    compacted = Session.objects.filter(pk__in=[work.session.pk for work in part if work.session.build])
    shadows = dict(compacted.values_list("pk", "shadowed"))
    records, reached = [], []
    for session, chunks, _, _ in part:
        shadowed, seq = set(shadows.get(session.pk, ())), session.indexed
        for event in (event for pk in chunks if pk in data for event in unpack_events(data[pk])):
            if event.seq > seq:
                seq = event.seq
                surface = "shadowed" if seq in shadowed else event.surface
                if surface != "shadowed" or session.keep_shadowed:
                    fields = (seq, event.type, event.time, surface, event.text, event.anchor_key, event.origin)
                    records.append(IndexRecord(session.key, *fields, event.clipped))
        reached.append(seq)
    with index.batch():
        index.upsert_records([], [work.session.key for work in part if work.first and work.session.indexed < 0])
        index.upsert_records(records)
        for (session, _, _, last), seq in zip(part, reached, strict=True):
            done = {"revision": session.revision} if last else {}
            watermark = max(seq, session.last_seq) if last else seq
            index.advance_session_watermark(session.key, watermark, build=session.build, **done)


def bring_up_to_date(tenant_id: int, report: Callable[[str], None] = lambda progress: None) -> None:
    """Do the workers' job here and now. If they are running too, each takes its turns."""
    logs = LogFile.objects.filter(tenant_id=tenant_id, host=settings.HOST_ID)

    def sizes() -> tuple[int, int]:
        sums = logs.aggregate(done=Sum("offset", default=0), total=Sum("size", default=0))
        return sums["done"], sums["total"]

    done, total = sizes()
    with _indexing_beside(tenant_id) if total - done > _LARGE_IMPORT else nullcontext():
        while collect.read_logs(_TURN_SECONDS, wait=True):
            done, total = sizes()
            report(f"Reading: {done / 2**20:,.0f} of {total / 2**20:,.0f} MiB")
    while remasking.mask_again(_TURN_SECONDS):
        report("Masking the archive again, by newer rules")
    if Archive.objects.filter(freed__gt=0).exists():
        space.reclaim(wait=True)
    while catch_up(tenant_id, _TURN_SECONDS * 3, wait=True):
        behind = lag(tenant_id)
        report(f"Indexing: {behind:,} sessions to go" if behind else "Erasing removed text from the index")


@contextmanager
def _indexing_beside(tenant_id: int) -> Iterator[None]:
    """Reading and indexing cost about the same, so a large import is twice as fast with a process for each."""
    if (
        "fork" not in multiprocessing.get_all_start_methods()
        or threading.active_count() > 1
        or connection.in_atomic_block
    ):
        yield
        return
    connections.close_all()
    files.close_idle()
    gc.freeze()  # so that the two go on sharing what is loaded, and neither walks it again
    context = multiprocessing.get_context("fork")
    read, parent = context.Event(), os.getpid()

    def index() -> None:
        with suppress(KeyboardInterrupt, SamovarError, DatabaseError):  # the parent goes on, and says what is wrong
            while not read.is_set() and os.getppid() == parent:
                if not catch_up(tenant_id, _TURN_SECONDS):
                    read.wait(0.05)

    child = context.Process(target=index, daemon=True)
    child.start()
    try:
        yield
    finally:
        read.set()
        child.join()
