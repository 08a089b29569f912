"""What a caller can see, and why: our own capabilities and its tenant's upstream tools, under the one policy."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import attrgetter

import msgspec
from django.conf import settings

from capabilities.access.scopes import applied_to, held_by, profile_of, with_scopes
from capabilities.kernel import names
from capabilities.kernel.cursors import Page, paginate
from capabilities.kernel.definitions import Definition, Kind, Risk
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.kernel.policy import GRANTED, Decision, decide
from capabilities.kernel.registry import registry
from capabilities.limits import rate
from capabilities.models import UpstreamTool
from capabilities.upstreams import tools
from samovar.core import scopes
from samovar.core.errors import Conflict, Unauthenticated
from samovar.core.identity import Caller, caller_for_token_id
from samovar.core.models import Token

APPROVAL_GET = "capability.approval.get"
MAY_NOT_CALL = "This caller may see the tool, but not call it."
_NOT_FOUND = "There is no such tool."


def offered_in(tenant_id: int, kinds: tuple[Kind, ...] = (Kind.TOOL,)) -> tuple[Definition, ...]:
    """All of our own capabilities, and those of this tenant's upstreams, ordered by code."""
    own = registry if Kind.TOOL in kinds else ()
    return tuple(sorted([*own, *tools.served_in(tenant_id, kinds)], key=attrgetter("code")))


def find(tenant_id: int, name: str) -> Definition | None:
    """By code or portable name, whoever asks. Pass it through ``authorize`` before acting for a caller."""
    return registry.get(name) or tools.find_served(tenant_id, name)


def decisions_for(caller: Caller) -> list[tuple[Definition, Decision]]:
    """For each tool of the caller's tenant, hidden ones too. What is for other tenants alone is left out."""
    offered = [each for each in offered_in(caller.tenant_id) if each.exists_in(caller.tenant)]
    entitled = _with_approval_get(applied_to(caller), offered)
    return [(definition, decide(entitled, definition)) for definition in offered]


def visible_to(caller: Caller, kinds: tuple[Kind, ...] = (Kind.TOOL,)) -> tuple[Definition, ...]:
    return visible_among(offered_in(caller.tenant_id, kinds), caller)


def visible_among(offered: tuple[Definition, ...], caller: Caller) -> tuple[Definition, ...]:
    return _visible(applied_to(caller), offered)


def instructions_for(caller: Caller) -> list[Definition]:
    """Whoever sees anything of an upstream may also read how to use it."""
    if not (offered := offered_in(caller.tenant_id, (Kind.INSTRUCTIONS,))):
        return []
    seen = {each.upstream for each in visible_to(caller, tuple(Kind))}
    codes = [each.code for each in offered if each.upstream in seen]
    entitled = with_scopes(applied_to(caller), *([f"capability:discover:{c}", f"{GRANTED}:{c}"] for c in codes))
    return [each for each in offered if decide(entitled, each).discover]


@lru_cache(maxsize=128)
def _visible(granted: Caller, offered: tuple[Definition, ...]) -> tuple[Definition, ...]:
    """The policy is pure, and depends on nothing but these arguments, so this is never stale."""
    entitled = _with_approval_get(granted, offered)
    return tuple(definition for definition in offered if decide(entitled, definition).discover)


def _with_approval_get(caller: Caller, offered: Iterable[Definition]) -> Caller:
    """Whoever may ask for an approval may also read the answer."""
    if any(each.risk is Risk.HIGH and decide(caller, each).invoke for each in offered):
        return with_scopes(caller, [f"capability:invoke:{APPROVAL_GET}"])
    return caller


def page_for(caller: Caller, cursor: str | None = None, size: int | None = None, kind: Kind = Kind.TOOL) -> Page:
    """Raises ``Refusal`` for a bad cursor, or past the rate limit."""
    rate.spend(caller, "list")
    return paginate(visible_to(caller, (kind,)), caller, cursor, size or settings.CAPABILITY_PAGE_SIZE)


def decision_for(caller: Caller, definition: Definition) -> tuple[Caller, Decision]:
    """The decision, and the caller with the rights that it rests on."""
    decision = decide(caller, definition)
    if decision.invoke and not caller.binding:  # Only a task's profile takes rights away, so nothing need be read.
        return caller, decision
    entitled = applied_to(caller)
    if definition.code == APPROVAL_GET:
        entitled = _with_approval_get(entitled, offered_in(caller.tenant_id))
    return entitled, decide(entitled, definition)


def discover(caller: Caller, name: str) -> tuple[Definition, Decision]:
    """To show one tool. Raises ``Refusal`` unless the caller's list has it."""
    if (definition := find(caller.tenant_id, name)) and (decision := decision_for(caller, definition)[1]).discover:
        return definition, decision
    raise Refusal(_NOT_FOUND, ErrorCode.CAPABILITY_NOT_FOUND)


def authorize(caller: Caller, definition: Definition | None) -> tuple[Caller, Definition]:
    """What to run and as whom, if the caller may call it. What it may not discover is, to it, not there."""
    if definition is None:
        raise Refusal(_NOT_FOUND, ErrorCode.CAPABILITY_NOT_FOUND)
    entitled, decision = decision_for(caller, definition)
    if not decision.discover:
        raise Refusal(_NOT_FOUND, ErrorCode.CAPABILITY_NOT_FOUND, hidden_as=decision.code)
    if not decision.invoke:
        raise Refusal(MAY_NOT_CALL, ErrorCode.FORBIDDEN)
    return entitled, definition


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


def explain(caller: Caller, name: str, *, by: Caller) -> Explanation:
    """Only the operator is told of a tool that is for other tenants."""
    definition = registry.get(name) or tools.find_served(caller.tenant_id, name, tuple(Kind))
    if definition is None or not (definition.exists_in(caller.tenant) or by.has(scopes.OPERATOR)):
        return Explanation(name, False, False, _why_missing(caller.tenant_id, name), ErrorCode.CAPABILITY_NOT_FOUND)
    _, decision = decision_for(caller, definition)
    notes = list(_notes(caller, definition))
    if decision.invoke and definition.risk is Risk.HIGH:
        notes.append("Its risk is HIGH, so each call waits for approval.")
    if decision.invoke and definition.code == APPROVAL_GET and not caller.has(decision.scope):
        notes.append("It comes with the right to call a HIGH-risk tool.")
    return Explanation(definition.code, decision.discover, decision.invoke, decision.rule, decision.code, notes)


def _notes(caller: Caller, definition: Definition) -> Iterator[str]:
    if (profile := profile_of(caller)) and set(profile.capabilities) & set(definition.selectors):
        yield f"The profile {profile} allows it."
    for grant in held_by(caller):
        if grant.capability not in definition.selectors:
            continue
        if grant.expires_at is None:
            yield f"Grant {grant.pk} gives {grant}."
        elif grant.in_force:
            yield f"Grant {grant.pk} gives {grant}, until {grant.expires_at:%F %R} UTC."
        else:
            yield f"Grant {grant.pk} gave {grant}, but expired at {grant.expires_at:%F %R} UTC."


def _why_missing(tenant_id: int, name: str) -> str:
    named = UpstreamTool.objects.filter(tenant_id=tenant_id, portable_name=names.portable_name(name))
    tool = named.order_by("problem").first() if name.isprintable() else None
    if tool is None:
        return "there is no such tool"
    if tool.problem:
        return f"it cannot be served: {tool.problem}"
    if not tool.upstream.enabled:
        return f"the upstream {tool.upstream} is not enabled"
    if not tool.enabled:
        return "an admin has switched it off"
    return "it has changed, and is held until an admin accepts it" if tool.accepted else "no admin has accepted it yet"
