"""The one rule: may this caller see this capability, and may it call it?

Listing, calling, approving and `explain` all ask `decide`. It is pure: grants and profiles
have been expanded into the caller's scopes before it is asked.
"""

from typing import NamedTuple

from capabilities.kernel.definitions import Definition
from capabilities.kernel.errors import ErrorCode
from samovar.core.identity import Caller

# Held through a grant only: no token can be issued with it.
GRANTED = "granted"
# Held through a profile only. It outranks every scope and grant.
DENIED = "denied"


class Decision(NamedTuple):
    discover: bool
    invoke: bool
    rule: str
    # Why not, as the log records it. To a caller, a hidden capability is simply not found.
    code: ErrorCode | None = None
    # The scope that allowed it.
    scope: str = ""


def decide(caller: Caller, definition: Definition) -> Decision:
    if not caller.client or not caller.tenant_id:
        return _hidden("the caller has no client or no tenant", ErrorCode.UNAUTHENTICATED)
    if not definition.exists_in(caller.tenant):
        return _hidden("it is not offered to this tenant", ErrorCode.TENANT_SCOPE_VIOLATION)
    if definition.orgs and caller.org not in definition.orgs:
        return _hidden("it is not offered to this organisation", ErrorCode.ORG_SCOPE_VIOLATION)
    if definition.bound and caller.binding is None:
        return _hidden("it exists only inside an agent's task")
    if caller.binding and _naming(caller, DENIED, definition):
        return _hidden("the task's profile denies it")
    for scope in definition.scopes:
        if not caller.has(scope):
            return _hidden(f"it also needs the scope {scope}")
    if definition.restricted and caller.is_member and not _naming(caller, GRANTED, definition):
        return _hidden("a member needs a grant for it")
    if scope := _covering(caller, "capability:invoke", definition):
        return Decision(True, True, f"the scope {scope} allows it", scope=scope)
    if scope := _covering(caller, "capability:discover", definition):
        rule = f"the scope {scope} shows it, but none allows a call"
        return Decision(True, False, rule, ErrorCode.FORBIDDEN, scope)
    return _hidden(f"no scope or grant covers it, as capability:invoke:{definition.code} would")


def _hidden(rule: str, code: ErrorCode = ErrorCode.FORBIDDEN) -> Decision:
    return Decision(False, False, rule, code)


def _covering(caller: Caller, action: str, definition: Definition) -> str:
    for scope in (action, "capability:*", "admin", "operator"):
        if scope in caller.scopes:
            return scope
    return _naming(caller, action, definition)


def _naming(caller: Caller, action: str, definition: Definition) -> str:
    for selector in definition.selectors:
        if (scope := f"{action}:{selector}") in caller.scopes:
            return scope
    return ""
