"""What a caller can see: our own capabilities and its tenant's upstream tools, filtered by the one policy."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from django.conf import settings

from capabilities.access import scopes
from capabilities.kernel.cursors import Page, paginate
from capabilities.kernel.definitions import Definition, Risk
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.kernel.policy import Decision, decide
from capabilities.kernel.registry import registry
from capabilities.limits import rate
from capabilities.upstreams import served
from samovar.core.identity import Caller

APPROVAL_GET = "capability.approval.get"
MAY_NOT_CALL = "This caller may see the tool, but not call it."
_NOT_FOUND = "There is no such tool."


def offered_in(tenant_id: int) -> tuple[Definition, ...]:
    """All of our own capabilities, and this tenant's upstream tools, ordered by code."""
    return tuple(sorted([*registry, *served.all_in(tenant_id)], key=attrgetter("code")))


def find(tenant_id: int, name: str) -> Definition | None:
    """By code or portable name, whoever asks. Pass it through ``authorize`` before acting for a caller."""
    return registry.get(name) or served.find(tenant_id, name)


def decisions_for(caller: Caller) -> list[tuple[Definition, Decision]]:
    """For each tool of the caller's tenant, hidden ones too. What is for other tenants alone is left out."""
    offered = [each for each in offered_in(caller.tenant_id) if each.exists_in(caller.tenant)]
    entitled = _with_approval_get(scopes.applied_to(caller), offered)
    return [(definition, decide(entitled, definition)) for definition in offered]


def visible_to(caller: Caller) -> tuple[Definition, ...]:
    return _visible(scopes.applied_to(caller), offered_in(caller.tenant_id))


@lru_cache(maxsize=128)
def _visible(granted: Caller, offered: tuple[Definition, ...]) -> tuple[Definition, ...]:
    """The policy is pure, and both arguments were just read from the database, so this is never stale."""
    entitled = _with_approval_get(granted, offered)
    return tuple(definition for definition in offered if decide(entitled, definition).discover)


def _with_approval_get(caller: Caller, offered: Iterable[Definition]) -> Caller:
    """Whoever may ask for an approval may also read the answer."""
    if any(each.risk is Risk.HIGH and decide(caller, each).invoke for each in offered):
        return scopes.with_scopes(caller, [f"capability:invoke:{APPROVAL_GET}"])
    return caller


def page_for(caller: Caller, cursor: str | None = None, size: int | None = None) -> Page:
    """Raises ``Refusal`` for a bad cursor, or past the rate limit."""
    rate.spend(caller, "list")
    return paginate(visible_to(caller), caller, cursor, size or settings.CAPABILITY_PAGE_SIZE)


def decision_for(caller: Caller, definition: Definition) -> tuple[Caller, Decision]:
    """The decision, and the caller with the rights that it rests on."""
    decision = decide(caller, definition)
    if decision.invoke and not caller.binding:  # Only a task's profile takes rights away, so nothing need be read.
        return caller, decision
    entitled = scopes.applied_to(caller)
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
