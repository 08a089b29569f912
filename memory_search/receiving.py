"""The server's side of a push."""

from typing import Any

from memory_search import access, archive
from memory_search.archive import Origin, Sharing
from memory_search.events import make_safe
from memory_search.models import Forgotten, Session
from memory_search.tasks import hurry
from memory_search.wire import Asked, Known, Push, Standing
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import Forbidden
from samovar.core.identity import Caller
from samovar.core.masking import mask
from samovar.core.models import Project, Tenant


def repositories(*, by: Caller) -> list[str]:
    _check(by)
    return list(Project.objects.filter(tenant_id=by.tenant_id).values_list("remote", flat=True))


def negotiate(asked: Asked, *, by: Caller) -> list[Known]:
    """Where the archive is in each session. The pusher's standing rule is applied to those that it already has."""
    _check(by)
    keeper, ids = access.keeper_of(by), [name.id for name in asked.sessions]
    where: dict[str, Any] = {"tenant_id": by.tenant_id, "native_id__in": ids}
    removed = Forgotten.objects.filter(keeper=keeper, **where)
    if asked.revive:
        removed.delete()
    sessions = Session.objects.filter(**where)
    if asked.share is not None:
        sharing = Sharing.of(asked.share)
        if (stale := sessions.filter(keeper=keeper, chosen=False).exclude(**sharing.fields)).exists():
            with archive.changing(by.tenant_id, access=True):
                count = stale.update(**sharing.fields)
                audit("memory.shared", Tenant(pk=by.tenant_id), by=by, audiences=sharing.audiences, sessions=count)
    known = [Known(tool, name, Standing.REMOVED) for tool, name in removed.values_list("tool", "native_id")]
    for tool, name, its_keeper, cursor in sessions.values_list("tool", "native_id", "keeper", "cursor"):
        ours = its_keeper == keeper
        known.append(Known(tool, name, Standing.OURS, bytes(cursor)) if ours else Known(tool, name, Standing.TAKEN))
    return known


def receive(push: Push, *, by: Caller) -> int:
    """Archive all of a push or none of it. It is masked again here: the client may be older than the server."""
    _check(by)
    for batch in push.batches:
        for event in batch.events:
            make_safe(event)
            event.anchor_key = event.anchor_key and mask(event.anchor_key)[:200]
    origin = Origin(access.keeper_of(by), Sharing.of(push.share or ()), owner_id=by.user_id)
    stored = archive.store(by.tenant_id, [(batch, origin) for batch in push.batches])
    hurry()
    return stored


def _check(by: Caller) -> None:
    by.require(scopes.MEMORY_WRITE)
    if by.binding:
        raise Forbidden("forbidden", "A task's token cannot push sessions.")
