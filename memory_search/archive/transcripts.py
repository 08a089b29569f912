"""Reading a session from the archive, a window at a time, at the same cost in any size of session."""

import shlex

from django.urls import reverse

from memory_search.archive.store import Sharing
from memory_search.events import Event, role_for, unpack_events
from memory_search.models import BOT, Session
from memory_search.readers import READERS
from memory_search.results import SessionEvent, SessionInfo, Transcript


def read_transcript(session: Session, seq: int = 0, *, before: int = 5, after: int = 20) -> Transcript:
    """The event at ``seq``, or the next one that has text, with its neighbours."""
    chunks = session.chunks.values_list("last_seq", "data")
    events: list[Event] = []
    last = seq - 1
    while sum(event.seq >= seq for event in events) <= after + 1:
        if not (chunk := chunks.filter(last_seq__gt=last).order_by("last_seq").first()):
            break
        last = chunk[0]
        events += unpack_events(chunk[1])
    while (at := sum(event.seq < seq for event in events)) <= before:
        if not (chunk := chunks.filter(last_seq__lt=events[0].seq if events else seq).order_by("last_seq").last()):
            break
        events = unpack_events(chunk[1]) + events
    start, end = max(at - before, 0), at + after + 1
    shadowed = set(session.shadowed) if session.build else set()
    return Transcript(
        describe_session(session),
        [_describe_event(event, event.seq in shadowed) for event in events[start:end]],
        earlier=events[start - 1].seq if start else None,
        later=events[end].seq if end < len(events) else None,
    )


def describe_session(session: Session) -> SessionInfo:
    columns = ("tool", "cwd", "branch", "parent", "url", "labels", "event_count", "first_time", "last_time")
    return SessionInfo(
        id=session.native_id,
        title=str(session),
        project=session.project.name if session.project else "",
        owner=session.owner.username if session.owner else "",
        shared_with=Sharing.on(session).audiences,
        resume_command=_resume_command(session),
        **{name: getattr(session, name) for name in columns},
    )


def transcript_url(session_pk: int) -> str:
    return reverse("admin:memory_search_session_change", args=[session_pk])


def _describe_event(event: Event, shadowed: bool) -> SessionEvent:
    said = (event.seq, event.type, role_for(event.type), event.time, event.anchor_key)
    return SessionEvent(*said, "shadowed" if shadowed else event.surface, event.text, event.clipped)


def _resume_command(session: Session) -> str:
    """For a POSIX shell on the machine that has the log. The bot's threads go on through a mention instead."""
    name = session.native_id.partition("~")[0]
    if session.keeper == BOT or name.startswith("-") or session.parent.startswith("-"):
        return ""
    command = shlex.join(READERS[session.tool].resume_command(name, session.parent))
    return f"cd {shlex.quote(session.cwd)} && {command}" if session.cwd else command
