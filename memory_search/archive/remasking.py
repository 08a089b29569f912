"""Masking the archive again when the rules change."""

import time

import msgspec
from django.db.models import F, QuerySet

from memory_search.archive.store import change_archive, pack_events
from memory_search.escapes import split_unescaped
from memory_search.events import Event, make_safe, unpack_events
from memory_search.models import Archive, Chunk, Session, masking_revision
from memory_search.readers.logs import Cursor
from samovar.celery import stopping
from samovar.core.masking import mask

#: A step holds the archive's lock.
_BYTES_AT_ONCE = 2**20
_SESSION_BYTES = 2**13
_DESCRIBED = ("title", "cwd", "branch", "parent", "remotes", "problems", "unread_files")
#: As ``Archive.freed``, this has the tables rewritten whatever their size.
_EVERYTHING = 2**50


class Progress(msgspec.Struct):
    rules: int = 0
    #: Every session before this one is done, and this one up to ``seq``.
    session: int = 0
    seq: int = -1
    session_changed: bool = False
    any_changed: bool = False


def find_unmasked() -> QuerySet[Archive]:
    return Archive.objects.filter(masked__lt=masking_revision())


def mask_again(seconds: float) -> bool:
    """Work for about ``seconds``, in steps that outlive a restart, and say whether more is left."""
    deadline = time.monotonic() + seconds
    for tenant_id in find_unmasked().values_list("tenant", flat=True):
        while _step(tenant_id):
            if stopping.is_set() or time.monotonic() > deadline:
                return True
    return False


def _step(tenant_id: int) -> bool:
    rules = masking_revision()
    with change_archive(tenant_id) as archive:
        if archive.masked >= rules:  # another machine has finished
            return False
        progress = msgspec.convert(archive.masking, Progress)
        if progress.rules != rules:
            progress = Progress(rules, any_changed=progress.any_changed)
        sessions, budget = Session.objects.filter(tenant_id=tenant_id).order_by("pk"), _BYTES_AT_ONCE
        while budget > 0:
            if (session := sessions.filter(pk__gte=progress.session).first()) is None:
                archive.masked, archive.masking = progress.rules, {}
                if progress.any_changed:
                    archive.erasures += 1
                    archive.freed = _EVERYTHING
                return False
            budget -= _mask_some(session, progress, archive)
        archive.masking = msgspec.to_builtins(progress)
    return True


def _mask_some(session: Session, progress: Progress, archive: Archive) -> int:
    """The session's next chunk, or else what is said about it. It gives the bytes that this took."""
    if session.pk != progress.session:
        progress.session, progress.seq, progress.session_changed = session.pk, -1, False
    if chunk := session.chunks.filter(last_seq__gt=progress.seq).order_by("last_seq").first():
        if _mask_events(chunk):
            progress.session_changed = progress.any_changed = True
        progress.seq = chunk.last_seq
        return chunk.size
    progress.any_changed |= _mask_description(session)
    if progress.session_changed:
        Session.objects.filter(pk=session.pk).update(build=F("build") + 1, revision=archive.revision)
    progress.session, progress.seq, progress.session_changed = session.pk + 1, -1, False
    return _SESSION_BYTES


def _mask_events(chunk: Chunk) -> bool:
    events = unpack_events(chunk.data)
    masked = [_mask_event(event) for event in events]
    if changed := masked != events:
        new = pack_events(masked)
        Chunk.objects.filter(pk=chunk.pk).update(size=new.size, data=new.data)
    return changed


def _mask_event(event: Event) -> Event:
    """What was unescaped is made anew, as it may repeat a secret without the words that give it away."""
    masked = msgspec.structs.replace(event, text=mask(event.text))
    if masked.text != event.text and (parts := split_unescaped(event.text))[1]:
        masked.text = parts[0]
        make_safe(masked)
    return masked


def _mask_description(session: Session) -> bool:
    was = {name: getattr(session, name) for name in _DESCRIBED}
    changes = {name: masked for name, value in was.items() if (masked := _mask_value(value)) != value}
    if cursor := Cursor.unpack(bytes(session.cursor)):  # it holds the titles too
        state = msgspec.to_builtins(cursor.reader)
        if (masked := _mask_value(state)) != state:
            cursor.reader, cursor.again = msgspec.convert(masked, type(cursor.reader)), None
            changes["cursor"] = cursor.pack()
    return bool(changes and Session.objects.filter(pk=session.pk).update(**changes))


def _mask_value(value: object) -> object:
    if isinstance(value, dict):
        return {key: _mask_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask_value(item) for item in value]
    return mask(value) if isinstance(value, str) else value
