"""A log that begins again goes on its session. What is archived stays, and what the log repeats is not added twice."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from memory_search.escapes import split_unescaped
from memory_search.events import GAP, LAST_SEQ, TOOL_CALL, Batch, Event, make_safe, unpack_events
from memory_search.models import Chunk, Session

_LAST = LAST_SEQ - 1
_COMPARED_HEAD = 2**14


class _Earlier(NamedTuple):
    """The seqs from before a restart, by ``_identity`` and by ``_place``."""

    same: dict[int, int]
    placed: dict[int, list[int]]


def begin_again(session: Session) -> None:
    session.seq_offset = min(session.last_seq + 1, LAST_SEQ)
    session.restarted_after, session.repeated = session.last_time, {}


def renumber(session: Session, batch: Batch) -> tuple[Batch, list[Event]]:
    """The batch in the session's own numbers, without the events that the session has from before its restart.

    With it come those of them that are fuller than what is archived.
    """
    offset, events, fuller, revived = session.seq_offset, [], [], set()
    for event in batch.events:
        seq, is_fuller = _find(session, event)
        if seq is not None and is_fuller:
            fuller.append(replace(event, seq=seq))
        if seq is None:
            events.append(replace(event, seq=event.seq + offset))
        elif batch.tool == "dsh":  # whose compactions name the events that they replace
            session.repeated[str(event.seq)] = seq
            revived.add(seq)
    if revived.intersection(session.shadowed):
        session.shadowed = sorted(set(session.shadowed) - revived)
        session.build += 1
    if events and events[-1].seq > _LAST:
        batch.facts.corrupt += sum(event.seq > _LAST for event in events)
        batch.facts.problems.append("the log began again, and its seqs are too high to follow the earlier ones")
    renumbered = replace(
        batch,
        events=[event for event in events if event.seq <= _LAST],
        shadowed=[session.repeated.get(str(seq), seq + offset) for seq in batch.shadowed],
        last_seq=min(batch.last_seq + offset, _LAST),
    )
    return renumbered, fuller


def find_again(session: Session, events: list[Event]) -> list[Event]:
    """Events that were read again, in the session's own numbers."""
    if not session.seq_offset:
        return events
    seqs = [_find(session, event)[0] for event in events]
    return [
        replace(event, seq=min(event.seq + session.seq_offset, LAST_SEQ) if seq is None else seq)
        for event, seq in zip(events, seqs, strict=True)
    ]


def _find(session: Session, event: Event) -> tuple[int | None, bool]:
    """Its seq from before the restart, and whether it has more text now, as another reading may have taken less."""
    if event.time > session.restarted_after:
        return None, False
    earlier = _earlier(session.key, session.seq_offset)
    if (seq := earlier.same.get(_identity(event))) is not None:
        return seq, False
    for archived in _load(session, earlier.placed.get(_place(event), [])):
        if (fuller := _holds(event, archived)) or _holds(archived, event):
            return archived.seq, fuller and len(event.text) >= len(archived.text)
    return None, False


def _load(session: Session, seqs: list[int]) -> Iterator[Event]:
    for seq in seqs:
        for data in session.chunks.filter(last_seq__gte=seq).order_by("last_seq").values_list("data", flat=True)[:1]:
            yield from (_as_today(event) for event in unpack_events(data) if event.seq == seq)


def _holds(whole: Event, part: Event) -> bool:
    text = split_unescaped(part.text)[0]
    return (text.partition(GAP)[0][:_COMPARED_HEAD] if part.clipped else text) in whole.text


@lru_cache(maxsize=4)
def _earlier(key: str, offset: int) -> _Earlier:
    """A long log comes in many batches, each of which is compared with all that came before the restart."""
    earlier = _Earlier({}, defaultdict(list))
    for data in Chunk.objects.filter(session__key=key).values_list("data", flat=True).iterator(4):
        for event in unpack_events(data):
            if event.seq < offset:
                earlier.same[_identity(_as_today(event))] = event.seq
                if event.anchor_key:
                    earlier.placed[_place(event)].append(event.seq)
    return earlier


def _as_today(archived: Event) -> Event:
    """It may have been cleaned and masked by older rules."""
    make_safe(archived)
    return archived


def _identity(event: Event) -> int:
    return hash((event.type, event.time, event.text))


def _place(event: Event) -> int:
    """A call shares its anchor with its result."""
    return hash((event.type == TOOL_CALL, event.time, event.anchor_key))
