"""A log that begins again goes on its session. What is archived stays, and what the log repeats is not added twice."""

from functools import lru_cache

from msgspec.structs import replace

from memory_search.events import LAST_SEQ, Batch, Event, unpack_events
from memory_search.models import Chunk, Session
from samovar.core.masking import mask

_LAST = LAST_SEQ - 1


def begin_again(session: Session) -> None:
    session.seq_offset = min(session.last_seq + 1, LAST_SEQ)
    session.restarted_after, session.repeated = session.last_time, {}


def renumber(session: Session, batch: Batch) -> Batch:
    """The batch in the session's own numbers, without the events that the session has from before its restart."""
    offset, events, revived = session.seq_offset, [], set()
    for event in batch.events:
        seq = _earlier(session.key, offset).get(_identity(event)) if event.time <= session.restarted_after else None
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
    return replace(
        batch,
        events=[event for event in events if event.seq <= _LAST],
        shadowed=[session.repeated.get(str(seq), seq + offset) for seq in batch.shadowed],
        last_seq=min(batch.last_seq + offset, _LAST),
    )


@lru_cache(maxsize=4)
def _earlier(key: str, offset: int) -> dict[int, int]:
    """A long log comes in many batches, each of which is compared with all that came before the restart."""
    chunks = Chunk.objects.filter(session__key=key).values_list("data", flat=True).iterator(16)
    return {_identity(event): event.seq for data in chunks for event in unpack_events(data) if event.seq < offset}


def _identity(event: Event) -> int:
    """The archived copy may have been masked by older rules."""
    return hash((event.type, event.time, mask(event.text)))
