"""The server's side of a push."""

from typing import Any

from django.db.models import QuerySet

from memory_search.archive import access, store
from memory_search.archive.parts import with_parts
from memory_search.archive.store import Origin, Sharing
from memory_search.client.protocol import PUSH_SESSIONS, Asked, Known, Push, Shared, Shares, Standing, Withdrawal
from memory_search.events import make_safe
from memory_search.models import Forgotten, Session, pusher_of
from memory_search.tasks import hurry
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
    removed = Forgotten.objects.filter(keeper=pusher_of(keeper), **where)
    if asked.revive:
        removed.delete()
    sessions = Session.objects.filter(**where)
    if asked.share is not None:
        sharing = Sharing.of(asked.share)
        if (stale := sessions.filter(keeper=keeper, chosen=False).exclude(**sharing.fields)).exists():
            with store.changing(by.tenant_id, access=True):
                count = with_parts(stale.defer("cursor")).filter(chosen=False).update(**sharing.fields)
                audit("memory.shared", Tenant(pk=by.tenant_id), by=by, audiences=sharing.audiences, sessions=count)
    known = [Known(tool, name, Standing.REMOVED) for tool, name in removed.values_list("tool", "native_id")]
    for tool, name, its_keeper, cursor in sessions.values_list("tool", "native_id", "keeper", "cursor"):
        if its_keeper == keeper:
            known.append(Known(tool, name, Standing.OURS, bytes(cursor)))
        elif not store.is_predecessor(its_keeper, keeper):
            known.append(Known(tool, name, Standing.TAKEN))
    return known


def shares(after: int, *, by: Caller) -> Shares:
    """A page of the pusher's sessions that others see. Each cursor tells the pusher where the log was."""
    _check(by)
    keeper = access.keeper_of(by)
    shared = _withdrawable(by).exclude(**Sharing().fields).filter(pk__gt=after).order_by("pk")
    page: list[Any] = list(shared.defer("shadowed", "repeated")[:PUSH_SESSIONS])
    listed = []
    for each in page:
        audiences: Any = Sharing.on(each).audiences
        cursor = bytes(each.cursor) if each.keeper == keeper else b""
        listed.append(Shared(each.tool, each.native_id, audiences, each.chosen, cursor))
    return Shares(listed, page[-1].pk if len(page) == PUSH_SESSIONS else None)


def withdraw(withdrawal: Withdrawal, *, by: Caller) -> int:
    """Narrow what a standing rule shared, and count the sessions. It shows nothing to anyone new."""
    _check(by)
    sharing, names = Sharing.of(withdrawal.share), {(name.tool, name.id) for name in withdrawal.sessions}
    if not sharing.withheld:
        return 0
    with store.changing(by.tenant_id, access=True):
        alike = _withdrawable(by).filter(native_id__in=[name for _, name in names], chosen=False).defer("cursor")
        named = [session for session in alike if (session.tool, session.native_id) in names]
        count = 0
        for keeper in {session.keeper for session in named}:
            covered = with_parts(session for session in named if session.keeper == keeper)
            count += covered.filter(chosen=False).exclude(**sharing.withheld).update(**sharing.withheld)
        audit("memory.shared", Tenant(pk=by.tenant_id), by=by, audiences=sharing.audiences, sessions=count)
    return count


def _withdrawable(by: Caller) -> QuerySet[Session]:
    """A token cannot read what it pushed with an earlier secret, but it can still end the sharing of that."""
    keeper = access.keeper_of(by)
    tenants = Session.objects.filter(tenant_id=by.tenant_id)
    alike = tenants.filter(keeper__startswith=f"{pusher_of(keeper)}#").values_list("keeper", flat=True).distinct()
    return tenants.filter(keeper__in=[keeper, *(each for each in alike if store.is_predecessor(each, keeper))])


def receive(push: Push, *, by: Caller) -> int:
    """Archive all of a push or none of it. It is masked again here: the client may be older than the server."""
    _check(by)
    for batch in push.batches:
        for event in batch.events:
            make_safe(event)
            event.anchor_key = event.anchor_key and mask(event.anchor_key)[:200]
    origin = Origin(access.keeper_of(by), Sharing.of(push.share or ()), owner_id=by.user_id)
    stored = store.store(by.tenant_id, [(batch, origin) for batch in push.batches])
    hurry()
    return stored


def _check(by: Caller) -> None:
    by.require(scopes.MEMORY_WRITE)
    if by.binding:
        raise Forbidden("forbidden", "A task's token cannot push sessions.")
