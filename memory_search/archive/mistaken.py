"""A reader without Qwen Code's format takes such a log for Claude Code's, and archives a session with no events.

That session becomes the log's real one, so that it is not listed twice and what people chose for it holds.
"""

from collections.abc import Iterable
from typing import Any

from memory_search.events import Batch
from memory_search.models import Archive, Forgotten, Session, new_stamp, strip_secret

MISTAKEN, TAKEN_FOR = "qwen-code", "claude-code"


def reclaim(archive: Archive, deliveries: Iterable[tuple[Batch, str]]) -> None:
    """For each batch, with its keeper, that opens a session of Qwen Code."""
    tenant: dict[str, Any] = {"tenant_id": archive.tenant_id}
    for batch, keeper in deliveries:
        if batch.tool != MISTAKEN or batch.follows:
            continue
        whole = batch.facts.part_of
        real: dict[str, Any] = {"tool": MISTAKEN, "native_id": batch.id}
        if Session.objects.filter(**tenant, **real).exists():
            continue
        name, remover = batch.id.removeprefix(f"{whole}_"), strip_secret(keeper)
        if Forgotten.objects.filter(**tenant, tool=TAKEN_FOR, native_id=name, keeper=remover).delete()[0]:
            Forgotten.objects.get_or_create(**tenant, **real, keeper=remover)
        empty = Session.objects.filter(**tenant, tool=TAKEN_FOR, keeper=keeper, event_count=0)
        # Subagents of two sessions can have one name, and the second then has a suffix.
        same = empty.filter(part_of=whole, native_id__startswith=f"{name}~") if whole else empty.none()
        if found := empty.filter(native_id=name, parent=whole).first() or same.first():
            empty.filter(pk=found.pk).update(**real, cursor=b"", last_seq=-1, seq_offset=0)
            archive.access = new_stamp()
