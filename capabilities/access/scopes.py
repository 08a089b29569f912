"""Grants, and how they become scopes."""

from collections.abc import Iterable
from dataclasses import replace

from capabilities.kernel.policy import GRANTED
from capabilities.models import AgentProfile, Grant
from capabilities.models.profiles import BUILT_IN, scopes_for
from samovar.core.identity import Binding, Caller
from samovar.core.models import Tenant

# A member's every call to an upstream asks this, and the ORM would take ten times as long to build it as to run it.
_HELD = """
    SELECT id, capability, token_id, profile_id, expires_at FROM capabilities_grant
    WHERE tenant_id = %s AND (
        token_id = %s OR profile_id = %s OR (everyone AND %s)
        OR group_id IN (SELECT group_id FROM capabilities_group_members WHERE user_id = %s)
    )
    ORDER BY id
"""


def held_by(caller: Caller) -> list[Grant]:
    """The caller's grants, expired ones too."""
    profile_id = caller.binding.profile_id if caller.binding else None
    holders = [caller.token_id, profile_id, caller.user_id is not None, caller.user_id]
    return list(Grant.objects.raw(_HELD, [caller.tenant_id, *holders]))


def profile_of(caller: Caller) -> AgentProfile | None:
    if not (caller.binding and caller.binding.profile_id):
        return None
    return AgentProfile.objects.filter(tenant_id=caller.tenant_id, pk=caller.binding.profile_id).first()


def applied_to(caller: Caller) -> Caller:
    """The caller, with the scopes that its profile and its grants give it now."""
    profile = profile_of(caller)
    granted = [scopes_of(grant) for grant in held_by(caller) if grant.in_force]
    return with_scopes(caller, *granted, profile.scopes() if profile else ())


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


def profile_caller(tenant: Tenant, profile_id: int | None) -> Caller:
    """Any task of the bot that has this profile."""
    return Caller("profile", tenant.pk, tenant.slug, scopes_for(BUILT_IN), binding=Binding(0, 0, 0, profile_id))
