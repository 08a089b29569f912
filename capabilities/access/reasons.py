"""Why a caller may or may not use a tool, for an admin. The verdict is the policy's own."""

from collections.abc import Iterator

import msgspec

from capabilities import catalogue
from capabilities.access import scopes as grants
from capabilities.kernel import names
from capabilities.kernel.definitions import Definition, Risk
from capabilities.kernel.errors import ErrorCode
from capabilities.models import UpstreamTool
from capabilities.models.profiles import BUILT_IN, scopes_for
from samovar.core import scopes
from samovar.core.errors import Conflict, Unauthenticated
from samovar.core.identity import Binding, Caller, caller_for_token_id
from samovar.core.models import Tenant, Token


class Explanation(msgspec.Struct, rename="camel"):
    capability: str
    discover: bool
    invoke: bool
    rule: str
    error_code: ErrorCode | None = None
    notes: list[str] = []


def explain_token(token: Token, name: str, *, by: Caller) -> Explanation:
    try:
        caller = caller_for_token_id(token.pk)
    except Unauthenticated as error:
        return Explanation(name, False, False, error.message.lower().rstrip("."), ErrorCode.UNAUTHENTICATED)
    explanation = explain(caller, name, by=by)
    if lost := sorted(scope for scope in token.scopes if not caller.has(scope)):
        explanation.notes.append(f"The token's user no longer has {', '.join(lost)}.")
    return explanation


def view_as(token: Token) -> Caller:
    """To see what a token sees. That it has ended is no fault of whoever asks, so it is not a 401."""
    try:
        return caller_for_token_id(token.pk)
    except Unauthenticated as error:
        raise Conflict(error.code, error.message) from None


def profile_caller(tenant: Tenant, profile_id: int | None) -> Caller:
    """Any task of the bot that has this profile."""
    return Caller("profile", tenant.pk, tenant.slug, scopes_for(BUILT_IN), binding=Binding(0, 0, 0, profile_id))


def explain(caller: Caller, name: str, *, by: Caller) -> Explanation:
    """Only the operator is told of a tool that is for other tenants."""
    definition = catalogue.find(caller.tenant_id, name)
    if definition is None or not (definition.exists_in(caller.tenant) or by.has(scopes.OPERATOR)):
        return Explanation(name, False, False, _why_missing(caller.tenant_id, name), ErrorCode.CAPABILITY_NOT_FOUND)
    _, decision = catalogue.decision_for(caller, definition)
    notes = list(_notes(caller, definition))
    if decision.invoke and definition.risk is Risk.HIGH:
        notes.append("Its risk is HIGH, so each call waits for approval.")
    if decision.invoke and definition.code == catalogue.APPROVAL_GET and not caller.has(decision.scope):
        notes.append("It comes with the right to call a HIGH-risk tool.")
    return Explanation(definition.code, decision.discover, decision.invoke, decision.rule, decision.code, notes)


def _notes(caller: Caller, definition: Definition) -> Iterator[str]:
    if (profile := grants.profile_of(caller)) and set(profile.capabilities) & set(definition.selectors):
        yield f"The profile {profile} allows it."
    for grant in grants.held_by(caller):
        if grant.capability not in definition.selectors:
            continue
        if grant.expires_at is None:
            yield f"Grant {grant.pk} gives {grant}."
        elif grant.in_force:
            yield f"Grant {grant.pk} gives {grant}, until {grant.expires_at:%F %R} UTC."
        else:
            yield f"Grant {grant.pk} gave {grant}, but expired at {grant.expires_at:%F %R} UTC."


def _why_missing(tenant_id: int, name: str) -> str:
    tools = UpstreamTool.objects.filter(tenant_id=tenant_id, portable_name=names.portable_name(name))
    tool = tools.order_by("problem").first() if name.isprintable() else None
    if tool is None:
        return "there is no such tool"
    if tool.problem:
        return f"it cannot be served: {tool.problem}"
    if not tool.upstream.enabled:
        return f"the upstream {tool.upstream} is not enabled"
    if not tool.enabled:
        return "an admin has switched it off"
    return "it has changed, and is held until an admin accepts it" if tool.accepted else "no admin has accepted it yet"
