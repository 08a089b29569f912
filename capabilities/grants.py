"""Grants, and how they become scopes."""

from collections.abc import Iterable
from dataclasses import replace

from django.db.models import Q, QuerySet

from capabilities.kernel import clock
from capabilities.kernel.policy import GRANTED
from capabilities.models import AgentProfile, Grant, Group
from capabilities.models.profiles import scopes_for
from samovar.core.identity import Caller


def held_by(caller: Caller) -> QuerySet[Grant]:
    """The caller's grants, expired ones too."""
    holders = Q(pk__in=[])
    if caller.token_id:
        holders |= Q(token_id=caller.token_id)
    if caller.binding and caller.binding.profile_id:
        holders |= Q(profile_id=caller.binding.profile_id)
    if caller.user_id:
        holders |= Q(everyone=True) | Q(group__in=Group.objects.filter(members=caller.user_id))
    return Grant.objects.filter(holders, tenant_id=caller.tenant_id)


def in_force(caller: Caller) -> QuerySet[Grant]:
    return held_by(caller).filter(Q(expires_at=None) | Q(expires_at__gt=clock.now()))


def profile_of(caller: Caller) -> AgentProfile | None:
    if not (caller.binding and caller.binding.profile_id):
        return None
    return AgentProfile.objects.filter(tenant_id=caller.tenant_id, pk=caller.binding.profile_id).first()


def applied_to(caller: Caller) -> Caller:
    """The caller, with the scopes that its profile and its grants give it now."""
    profile = profile_of(caller)
    return with_scopes(caller, *(scopes_of(grant) for grant in in_force(caller)), profile.scopes() if profile else ())


def scopes_of(grant: Grant) -> set[str]:
    """A grant to a token or a profile allows the call. One to people widens what their tokens' scopes can reach."""
    scopes = {f"{GRANTED}:{grant.capability}"}
    if grant.token_id:
        scopes.add(f"capability:invoke:{grant.capability}")
    if grant.profile_id:
        scopes |= scopes_for([grant.capability])
    return scopes


def with_scopes(caller: Caller, *more: Iterable[str]) -> Caller:
    return replace(caller, scopes=caller.scopes.union(*more))
