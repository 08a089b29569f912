"""Reading a session from the archive, a window at a time, at the same cost in any size of session."""

import re
import shlex

from django.urls import reverse
from msgspec.structs import replace

from memory_search.archive.store import Sharing
from memory_search.escapes import as_shown
from memory_search.events import GAP, Event, role_for, unpack_events
from memory_search.models import BOT, Session
from memory_search.readers import READERS
from memory_search.results import SessionEvent, SessionInfo, Transcript
from samovar.core.text import shorten

#: The most of one event in a window.
SHOWN_CHARACTERS = 2**16
_FOUND_WORDS = 8


def read_transcript(
    session: Session, seq: int = 0, *, before: int = 5, after: int = 20, find: str = "", offset: int | None = None
) -> Transcript:
    """The event at ``seq``, or the next one that has text, with its neighbours.

    Long events are cut as ``excerpt`` does it, with ``offset`` for the one at ``seq``. Asked for alone, that is whole.
    """
    chunks = session.chunks.values_list("last_seq", "data")
    shadowed = set(session.shadowed) if session.build else set()
    alone = not before and not after and not find and offset is None

    def unpack(data: bytes | memoryview) -> list[SessionEvent]:
        described = [_describe_event(event, event.seq in shadowed) for event in unpack_events(data)]
        if alone:
            return described
        return [excerpt(event, SHOWN_CHARACTERS, find, offset if event.seq == seq else None) for event in described]

    events: list[SessionEvent] = []
    last = seq - 1
    while sum(event.seq >= seq for event in events) <= after + 1:
        if not (chunk := chunks.filter(last_seq__gt=last).order_by("last_seq").first()):
            break
        last = chunk[0]
        events += unpack(chunk[1])
    while (at := sum(event.seq < seq for event in events)) <= before:
        if not (chunk := chunks.filter(last_seq__lt=events[0].seq if events else seq).order_by("last_seq").last()):
            break
        events = unpack(chunk[1]) + events
    start, end = max(at - before, 0), at + after + 1
    return Transcript(
        describe_session(session),
        events[start:end],
        earlier=events[start - 1].seq if start else None,
        later=events[end].seq if end < len(events) else None,
    )


def excerpt(event: SessionEvent, longest: int, find: str = "", offset: int | None = None) -> SessionEvent:
    """At most ``longest`` characters: from ``offset``, or around the words in ``find``, or else the head and tail."""
    text, base = event.text, event.offset or 0
    if len(text) <= longest and not offset:
        return event
    if offset is not None:
        start = min(max(offset - base, 0), len(text))
    elif (found := _locate(text, find)) is not None:
        start = max(min(found - longest // 4, len(text) - longest), 0)
    elif event.offset is not None:
        start = 0
    else:
        return replace(event, text=shorten(text, longest, GAP), text_truncated=True)
    return replace(event, text=text[start : start + longest], text_truncated=True, offset=base + start)


def _locate(text: str, find: str) -> int | None:
    """Where the words first stand together, or else the rarest of them."""
    if not (words := find.split()[:_FOUND_WORDS]):
        return None
    lowered = text.lower()
    for wanted in (" ".join(words), *sorted(words, key=lambda word: lowered.count(word.lower()))):
        if found := re.search(re.escape(wanted), text, re.IGNORECASE):
            return found.start()
    return None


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
    text = as_shown(event.text)
    return SessionEvent(*said, "shadowed" if shadowed else event.surface, text, event.clipped, len(text))


def _resume_command(session: Session) -> str:
    """For a POSIX shell on the machine that has the log. The bot's threads go on through a mention instead."""
    name = session.native_id.partition("~")[0]
    if session.keeper == BOT or name.startswith("-") or session.parent.startswith("-"):
        return ""
    command = shlex.join(READERS[session.tool].resume_command(name, session.parent))
    return f"cd {shlex.quote(session.cwd)} && {command}" if session.cwd else command
