"""Writing batches to the archive, and reading events back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import zstandard
from django.db import transaction

from memory_search.events import PATH_CHARACTERS, Batch, Event, mark_of, one_line
from memory_search.models import BOT, Archive, Chunk, Forgotten, Session, Source, new_stamp
from samovar.core.errors import Conflict
from samovar.core.masking import mask
from samovar.core.models import AgentLog, Project

#: A live session grows by a few events at a time. They join its last chunk while that is smaller than this.
_SMALL_CHUNK = 2**15

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Event]).decode


class Sharing(NamedTuple):
    tenant: bool = False
    project: bool = False

    @classmethod
    def of(cls, audiences: Iterable[str]) -> "Sharing":
        named = set(audiences)
        return cls("tenant" in named, "repository" in named)

    @classmethod
    def on(cls, row: Session | Source) -> "Sharing":
        return cls(row.shared_with_tenant, row.shared_with_project)

    @property
    def audiences(self) -> list[str]:
        return ["tenant"] * self.tenant + ["repository"] * self.project

    @property
    def fields(self) -> dict[str, Any]:
        return {"shared_with_tenant": self.tenant, "shared_with_project": self.project}


@dataclass(frozen=True)
class Origin:
    """Where a batch comes from, which decides whose a new session is and who sees it."""

    keeper: str
    sharing: Sharing
    owner_id: int | None = None
    source_id: int | None = None
    keep_shadowed: bool = False
    agent_log: AgentLog | None = None

    @classmethod
    def of_bot(cls, log: AgentLog) -> "Origin":
        return cls(BOT, Sharing(True, True), agent_log=log)


@contextmanager
def changing(tenant_id: int, *, access: bool = False) -> Iterator[Archive]:
    """The transaction for any change to a tenant's sessions. ``access`` says that it changes who sees what."""
    with transaction.atomic():
        archive, _ = Archive.objects.select_for_update().get_or_create(tenant_id=tenant_id)
        archive.revision += 1
        if access:
            archive.access = new_stamp()
        yield archive
        archive.save()


def store(tenant_id: int, deliveries: Sequence[tuple[Batch, Origin]]) -> int:
    """Archive all of the batches or none, and count the new events. One that is already there changes nothing."""
    packed = [_chunk(batch.events) if batch.events else None for batch, _ in deliveries]
    ids = {batch.id for batch, _ in deliveries}
    with changing(tenant_id) as archive:
        sessions = {(s.tool, s.native_id): s for s in Session.objects.filter(tenant_id=tenant_id, native_id__in=ids)}
        removed = Forgotten.objects.filter(tenant_id=tenant_id, native_id__in=ids)
        forgotten = set(removed.values_list("tool", "native_id", "keeper"))
        projects = dict(Project.objects.filter(tenant_id=tenant_id).values_list("remote", "pk"))
        changed: dict[tuple[str, str], tuple[Session, list[Chunk]]] = {}
        stored = 0
        for (batch, origin), chunk in zip(deliveries, packed, strict=True):
            key = (batch.tool, batch.id)
            if (*key, origin.keeper) in forgotten:
                continue
            session = sessions[key] = sessions.get(key) or _new_session(tenant_id, batch, origin)
            _, chunks = changed.setdefault(key, (session, []))
            before = (session.pk, session.key, session.project_id, session.cwd, session.labels)
            if _is_new(session, batch, origin):
                if batch.restart:
                    _restart(session)
                    chunks.clear()
                if chunk:
                    chunks.append(chunk if chunks else _joined(session, chunk, batch.events))
                _advance(session, batch)
                stored += len(batch.events)
            _describe(session, batch, origin, projects)
            session.revision = archive.revision
            if not session.pk or before != (session.pk, session.key, session.project_id, session.cwd, session.labels):
                archive.access = new_stamp()
        _save(list(changed.values()))
    return stored


def events_in(data: bytes | memoryview) -> list[Event]:
    return _decode(zstandard.decompress(data))


def project_for(remotes: list[str], projects: dict[str, int]) -> int | None:
    return next((projects[remote] for remote in remotes if remote in projects), None)


def _chunk(events: list[Event]) -> Chunk:
    plain = _encode(events)
    return Chunk(last_seq=events[-1].seq, size=len(plain), data=zstandard.compress(plain, 1))


def _joined(session: Session, chunk: Chunk, events: list[Event]) -> Chunk:
    if session.pk and session.event_count and chunk.size < _SMALL_CHUNK:
        last = session.chunks.defer("data").latest("last_seq")
        if last.size < _SMALL_CHUNK:
            chunk = _chunk(events_in(last.data) + events)
            chunk.pk = last.pk
    return chunk


def _new_session(tenant_id: int, batch: Batch, origin: Origin) -> Session:
    return Session(
        tenant_id=tenant_id,
        tool=batch.tool,
        native_id=batch.id,
        keeper=origin.keeper,
        owner_id=origin.owner_id,
        source_id=origin.source_id,
        keep_shadowed=origin.keep_shadowed,
        **origin.sharing.fields,
    )


def _is_new(session: Session, batch: Batch, origin: Origin) -> bool:
    if session.keeper != origin.keeper:
        raise Conflict("session_taken", f"The session {batch.id} is already here, and is someone else's.")
    if bytes(session.cursor) == batch.cursor:
        return False
    seqs = [-1 if batch.restart else session.last_seq, *(event.seq for event in batch.events), batch.last_seq + 1]
    if batch.follows != mark_of(bytes(session.cursor)) or not all(map(int.__lt__, seqs, seqs[1:])):
        raise Conflict(
            "out_of_order",
            f"These events of {batch.id} do not follow what is archived of it, so nothing was stored.",
            hint="Push again: it goes on from where the archive is.",
            retryable=True,
        )
    return True


def _restart(session: Session) -> None:
    if session.pk:
        session.chunks.all().delete()
    session.key, session.shadowed = new_stamp(), []
    session.event_count = session.first_time = session.last_time = 0


def _advance(session: Session, batch: Batch) -> None:
    session.cursor, session.last_seq = batch.cursor, batch.last_seq
    session.event_count += len(batch.events)
    if batch.events:
        session.first_time = session.first_time or batch.events[0].time
        session.last_time = max(session.last_time, max([event.time for event in batch.events]))
    if batch.shadowed:
        session.shadowed = sorted({*session.shadowed, *batch.shadowed})
        session.build += 1


def _describe(session: Session, batch: Batch, origin: Origin, projects: dict[str, int]) -> None:
    facts = batch.facts
    session.title, session.branch, session.parent = one_line(facts.title), _plain(facts.branch), _plain(facts.parent)
    session.cwd = _plain(facts.cwd)
    session.remotes = [_plain(remote) for remote in facts.remotes] or session.remotes
    session.corrupt, session.problems = facts.corrupt, [one_line(problem) for problem in facts.problems]
    if log := origin.agent_log:
        session.agent_log_id, session.project_id = log.pk, log.project_id
        session.title, session.url, session.labels = one_line(log.title) or session.title, log.url, log.labels
    elif session.project_id is None:
        session.project_id = project_for(session.remotes, projects)


def _plain(text: str) -> str:
    return text and mask(text[:PATH_CHARACTERS]).replace("\0", "")


def _save(changed: list[tuple[Session, list[Chunk]]]) -> None:
    for session, _ in changed:
        if session.pk:
            session.save()
    Session.objects.bulk_create([session for session, _ in changed if not session.pk])
    for session, chunks in changed:
        for chunk in chunks:
            chunk.session_id = session.pk
            if chunk.pk:
                chunk.save(force_update=True)
    Chunk.objects.bulk_create([chunk for _, chunks in changed for chunk in chunks if not chunk.pk])
