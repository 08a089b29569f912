"""Writing batches to the archive, which only grows until a person removes a session."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import zstandard
from django.db import transaction
from django.db.models import QuerySet, Sum
from django.db.models.functions import Length

from memory_search.archive import mistaken, restarts
from memory_search.events import (
    LAST_SEQ,
    NAME_CHARACTERS,
    PATH_CHARACTERS,
    Batch,
    Event,
    hash_cursor,
    one_line,
    unpack_events,
)
from memory_search.models import Archive, Chunk, Forgotten, Session, Source, new_stamp, strip_secret
from samovar.core.errors import Conflict
from samovar.core.masking import mask
from samovar.core.models import AgentLog, Project
from samovar.core.storage.database import empty_write_ahead_log

#: A live session grows by a few events at a time. They join its last chunk while that is smaller than this.
_SMALL_CHUNK = 2**15
_CHUNK_CHARACTERS = 2**19

_encode = msgspec.msgpack.Encoder().encode


class Sharing(NamedTuple):
    """Who sees a session besides its owner: the one who pushed it, or else the admins."""

    tenant: bool = False
    #: Those of the tenant's people whom Gitea lets read its repository.
    readers: bool = False
    #: Its repository's agents.
    project: bool = False

    @classmethod
    def of(cls, audiences: Iterable[str]) -> "Sharing":
        named = set(audiences)
        return cls("tenant" in named, "readers" in named, "repository" in named)

    @classmethod
    def on(cls, row: Session | Source) -> "Sharing":
        return cls(row.shared_with_tenant, row.shared_with_readers, row.shared_with_project)

    @property
    def audiences(self) -> list[str]:
        return ["tenant"] * self.tenant + ["readers"] * self.readers + ["repository"] * self.project

    @property
    def fields(self) -> dict[str, Any]:
        return dict(zip(("shared_with_tenant", "shared_with_readers", "shared_with_project"), self, strict=True))

    @property
    def withheld(self) -> dict[str, Any]:
        """The fields that narrow a session to at most this."""
        return {name: False for name, shared in self.fields.items() if not shared}


class Origin(NamedTuple):
    """Where a batch comes from, which decides whose a new session is and who sees it."""

    keeper: str
    #: A source's own is looked up under the archive's lock, as it may have changed while the log was read.
    sharing: Sharing = Sharing()
    user_id: int | None = None
    source_id: int | None = None
    agent_log: AgentLog | None = None


@contextmanager
def change_archive(tenant_id: int, *, access: bool = False) -> Iterator[Archive]:
    """The transaction for any change to a tenant's sessions. ``access`` says that it changes who sees what."""
    with transaction.atomic():
        archive, _ = Archive.objects.select_for_update().get_or_create(tenant_id=tenant_id)
        archive.revision += 1
        if access:
            archive.access = new_stamp()
        yield archive
        archive.save()


def add_batches(tenant_id: int, deliveries: Sequence[tuple[Batch, Origin]]) -> int:
    """Archive all of the batches or none, and count the new events. One that is already there changes nothing."""
    packed = [pack_events(batch.events) if batch.events and not batch.again else None for batch, _ in deliveries]
    ids = {batch.id for batch, _ in deliveries}
    with change_archive(tenant_id) as archive:
        mistaken.reclaim(archive, [(batch, origin.keeper) for batch, origin in deliveries])
        sessions = {(s.tool, s.native_id): s for s in Session.objects.filter(tenant_id=tenant_id, native_id__in=ids)}
        removed = Forgotten.objects.filter(tenant_id=tenant_id, native_id__in=ids)
        forgotten = set(removed.values_list("tool", "native_id", "keeper"))
        projects = dict(Project.objects.filter(tenant_id=tenant_id).values_list("remote", "pk"))
        sources = _given_by_sources(tenant_id)
        changed: dict[tuple[str, str], tuple[Session, list[Chunk]]] = {}
        new_parts: list[tuple[Session, bool]] = []
        stored = 0
        for (batch, origin), chunk in zip(deliveries, packed, strict=True):
            key = (batch.tool, batch.id)
            if (*key, strip_secret(origin.keeper)) in forgotten:
                continue
            if key in sessions and is_predecessor(sessions[key].keeper, origin.keeper):
                _give_up_id(sessions.pop(key))
            session = sessions[key] = sessions.get(key) or _new_session(tenant_id, batch, origin, sources)
            _, chunks = changed.setdefault(key, (session, []))
            before, was_part = (session.pk, session.project_id, session.cwd, session.labels), session.part_of
            if _is_new(session, batch, origin):
                stored += _extend(session, chunks, batch, chunk)
            _describe(session, batch, origin, projects)
            session.revision = archive.revision
            if session.part_of and not was_part:
                new_parts.append((session, session.pk is None))
            if not session.pk or before != (session.pk, session.project_id, session.cwd, session.labels):
                archive.access = new_stamp()
        _save(list(changed.values()))
        for part, is_new in new_parts:
            _follow_its_whole(part, archive, is_new=is_new)
    return stored


def is_predecessor(keeper: str, of: str) -> bool:
    """An earlier secret of a token without a user, or an earlier token of its name."""
    return keeper != of and strip_secret(keeper) == strip_secret(of)


def with_parts(sessions: Iterable[Session]) -> QuerySet[Session]:
    """With their subagents, theirs, and Codex's reverted rollouts, which are shared and removed with them.

    ``sessions`` are of one tenant and one keeper.
    """
    level = list(sessions)
    found = {session.pk for session in level}
    while level:
        names = {(session.tool, session.native_id) for session in level}
        alike = Session.objects.filter(tenant_id=level[0].tenant_id, keeper=level[0].keeper).exclude(part_of="")
        below = alike.filter(part_of__in={name for _, name in names}).defer("cursor", "shadowed", "repeated")
        level = [part for part in below if (part.tool, part.part_of) in names and part.pk not in found]
        found |= {part.pk for part in level}
    return Session.objects.filter(pk__in=found)


def forget(sessions: QuerySet[Session], archive: Archive) -> None:
    """Delete them, and see that their logs are not read again."""
    names = sessions.values_list("tool", "native_id", "keeper")
    Forgotten.objects.bulk_create(
        [Forgotten(tenant_id=archive.tenant_id, tool=t, native_id=n, keeper=strip_secret(k)) for t, n, k in names],
        ignore_conflicts=True,
    )
    delete(sessions, archive)


def delete(sessions: QuerySet[Session], archive: Archive) -> None:
    chunks = Chunk.objects.filter(session__in=sessions)
    archive.freed += chunks.aggregate(size=Sum(Length("data"), default=0))["size"]
    chunks.delete()
    sessions.only("pk").delete()
    transaction.on_commit(empty_write_ahead_log)


def adopt_sessions(project: Project) -> None:
    """A repository that is connected later still gets the sessions about it."""
    orphans = Session.objects.filter(tenant_id=project.tenant_id, project=None).values_list("pk", "remotes")
    if its := [pk for pk, remotes in orphans if match_project(remotes, {project.remote: project.pk})]:
        with change_archive(project.tenant_id, access=True):
            Session.objects.filter(pk__in=its).update(project=project)


def match_project(remotes: list[str], projects: dict[str, int]) -> int | None:
    return next((projects[remote] for remote in remotes if remote in projects), None)


def pack_events(events: list[Event]) -> Chunk:
    plain = _encode(events)
    return Chunk(last_seq=events[-1].seq, size=len(plain), data=zstandard.compress(plain, 1))


def _join(session: Session, chunk: Chunk, events: list[Event]) -> Chunk:
    if session.pk and session.event_count and chunk.size < _SMALL_CHUNK:
        last = session.chunks.defer("data").latest("last_seq")
        if last.size < _SMALL_CHUNK:
            chunk = pack_events(unpack_events(last.data) + events)
            chunk.pk = last.pk
    return chunk


def _given_by_sources(tenant_id: int) -> dict[int | None, Any]:
    rows = Source.objects.filter(tenant_id=tenant_id)
    given = rows.values("pk", "keep_shadowed", "hidden_from_admins", *Sharing().fields)
    return {fields.pop("pk"): fields for fields in map(dict, given)}


def _new_session(tenant_id: int, batch: Batch, origin: Origin, sources: dict[int | None, Any]) -> Session:
    return Session(
        tenant_id=tenant_id,
        tool=batch.tool,
        native_id=batch.id,
        keeper=origin.keeper,
        owner_id=origin.user_id,
        source_id=origin.source_id,
        **(sources.get(origin.source_id) or origin.sharing.fields),
    )


def _is_new(session: Session, batch: Batch, origin: Origin) -> bool:
    if session.keeper != origin.keeper:
        raise Conflict("session_taken", f"The session {batch.id} is already here, and is someone else's.")
    if bytes(session.cursor) == batch.cursor:
        return False
    last = -1 if batch.restart or batch.again else session.last_seq - session.seq_offset
    seqs = [last, *(event.seq for event in batch.events), batch.last_seq + 1]
    if batch.follows != hash_cursor(bytes(session.cursor)) or not all(map(int.__lt__, seqs, seqs[1:])):
        raise Conflict(
            "out_of_order",
            f"These events of {batch.id} do not follow what is archived of it, so nothing was stored.",
            hint="Push again: it goes on from where the archive is.",
            retryable=True,
        )
    return True


def _give_up_id(session: Session) -> None:
    """It stays as closed to the new secret as to anyone, and the log is archived anew beside it."""
    name = f"{session.native_id[: NAME_CHARACTERS - 9]}~{session.key[:8]}"
    alike = Session.objects.filter(tenant_id=session.tenant_id, tool=session.tool, keeper=session.keeper)
    alike.filter(part_of=session.native_id).update(part_of=name)
    alike.filter(pk=session.pk).update(native_id=name)


def _extend(session: Session, chunks: list[Chunk], batch: Batch, chunk: Chunk | None) -> int:
    """``chunks`` are the session's that are not saved yet, and ``chunk`` holds the batch's events."""
    if batch.restart or batch.again:
        _save([(session, chunks)])
        chunks.clear()
    if batch.again:
        _replace_events(session, restarts.find_again(session, batch.events))
        session.cursor = batch.cursor
        return 0
    if batch.restart:
        restarts.begin_again(session)
    if session.seq_offset:
        batch, fuller = restarts.renumber(session, batch)
        if fuller:
            _save([(session, chunks)])
            chunks.clear()
            _replace_events(session, fuller)
        chunk = pack_events(batch.events) if batch.events else None
    if session.revised:
        session.build, session.revised = session.build + 1, False
    if chunk:
        chunks.append(chunk if chunks else _join(session, chunk, batch.events))
    _advance(session, batch)
    return len(batch.events)


def _replace_events(session: Session, events: list[Event]) -> None:
    """Give archived events the type and text that their log is now read as. No seq is added, and none moves."""
    waiting = {event.seq: event for event in events}
    while waiting and (chunk := session.chunks.filter(last_seq__gte=min(waiting)).order_by("last_seq").first()):
        archived, now = unpack_events(chunk.data), []
        for old in archived:
            new = waiting.get(old.seq)
            if new is None or new.time != old.time:
                now.append(old)
            elif new.text:
                now.append(msgspec.structs.replace(old, type=new.type, text=new.text, clipped=new.clipped))
        waiting = {seq: event for seq, event in waiting.items() if seq > chunk.last_seq}
        if now != archived:
            chunk.delete()
            for run in _runs(now):
                packed = pack_events(run)
                packed.session = session
                packed.save()
            session.event_count, session.revised = session.event_count - len(archived) + len(now), True


def _runs(events: list[Event]) -> Iterator[list[Event]]:
    start = characters = 0
    for end, event in enumerate(events, 1):
        characters += len(event.text)
        if characters >= _CHUNK_CHARACTERS or end == len(events):
            yield events[start:end]
            start, characters = end, 0


def _follow_its_whole(part: Session, archive: Archive, *, is_new: bool) -> None:
    """What was chosen for a session holds for a part that comes later.

    One that is archived, and only now turns out to be a part, is neither deleted nor shown to anyone new.
    """
    whole = {"tenant_id": part.tenant_id, "tool": part.tool, "native_id": part.part_of}
    if chosen := Session.objects.filter(**whole, keeper=part.keeper, chosen=True).first():
        sharing, following = Sharing.on(chosen), with_parts([part]).filter(chosen=False)
        fields = sharing.fields | {"project": chosen.project_id} if is_new else sharing.withheld
        following.update(chosen=True, hidden_from_admins=chosen.hidden_from_admins, **fields)
        archive.access = new_stamp()
    elif is_new and Forgotten.objects.filter(**whole, keeper=strip_secret(part.keeper)).exists():
        forget(with_parts([part]), archive)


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
    session.cwd, session.part_of = (
        _plain(facts.cwd),
        _plain(_find_whole(batch))[:NAME_CHARACTERS] or session.part_of,
    )
    session.remotes = [_plain(remote) for remote in facts.remotes] or session.remotes
    session.corrupt, session.problems = facts.corrupt, [one_line(problem) for problem in facts.problems]
    session.unknown = min(sum(facts.unknown.values()), LAST_SEQ)
    session.unknown_types = {one_line(name): count for name, count in facts.unknown.items()}
    session.unread, session.unread_files = facts.unread, [one_line(file) for file in facts.unread_files]
    if log := origin.agent_log:
        session.agent_log_id, session.project_id = log.pk, log.project_id
        session.title, session.url, session.labels = one_line(log.title) or session.title, log.url, log.labels
    elif session.project_id is None:
        session.project_id = match_project(session.remotes, projects)


def _find_whole(batch: Batch) -> str:
    """The id of the session that this one is a part of. A fork has a parent, but is no part of it."""
    parent = batch.facts.parent
    named_as_one = batch.id.startswith(("agent-", f"{parent}_"))
    return batch.facts.part_of or (parent if named_as_one else "")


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
