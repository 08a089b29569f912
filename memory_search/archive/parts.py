"""A session's parts: its subagents, theirs, and Codex's reverted rollouts. They are shared and removed with it."""

from collections.abc import Iterable

from django.db.models import QuerySet

from memory_search.events import Batch
from memory_search.models import Session


def find_whole(batch: Batch) -> str:
    """The id of the session that this one is a part of. A fork has a parent, but is no part of it."""
    parent = batch.facts.parent
    named_as_one = batch.id.startswith(("agent-", f"{parent}_"))
    return batch.facts.part_of or (parent if named_as_one else "")


def with_parts(sessions: Iterable[Session]) -> QuerySet[Session]:
    """``sessions`` are of one tenant and one owner."""
    level = list(sessions)
    found = {session.pk for session in level}
    while level:
        names = {(session.tool, session.native_id) for session in level}
        alike = Session.objects.filter(tenant_id=level[0].tenant_id, keeper=level[0].keeper).exclude(part_of="")
        below = alike.filter(part_of__in={name for _, name in names}).defer("cursor", "shadowed", "repeated")
        level = [part for part in below if (part.tool, part.part_of) in names and part.pk not in found]
        found |= {part.pk for part in level}
    return Session.objects.filter(pk__in=found)
