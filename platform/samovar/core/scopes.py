"""What a scope means."""

import re
from collections.abc import Set

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from samovar.core.errors import SamovarError

OPERATOR = "operator"
ADMIN = "admin"
MEMORY_READ = "memory:read"
MEMORY_WRITE = "memory:write"
ASK = "gitea:ask"
ALL_CAPABILITIES = "capability:*"

MEMBER = frozenset({ALL_CAPABILITIES, MEMORY_READ, MEMORY_WRITE})
#: What they are called, on the token form and on the consent page.
SCOPE_LABELS = {
    ALL_CAPABILITIES: gettext_lazy("See and call the tools that you may use"),
    MEMORY_READ: gettext_lazy("Search and read the sessions that you may see"),
    MEMORY_WRITE: gettext_lazy("Add sessions"),
    ASK: gettext_lazy("Open an issue that starts a task of the bot"),
    ADMIN: gettext_lazy("Manage this tenant"),
    OPERATOR: gettext_lazy("Manage the machine"),
}

#: A capability's code, or ``prefix.*`` for every code that starts so. Upstream tools keep their capitals and hyphens.
SELECTOR = r"[a-z][A-Za-z0-9_.-]{0,127}(?:(?<=\.)\*)?"
_VALID = re.compile(rf"operator|admin|gitea:ask|memory:(read|write)|capability:(\*|(discover|invoke)(:{SELECTOR})?)")


def is_valid(scope: str) -> bool:
    return bool(_VALID.fullmatch(scope))


def check_scope(scope: str) -> str:
    if not is_valid(scope):
        raise SamovarError(
            "unknown_scope",
            _("%(scope)r is not a scope.") % {"scope": scope},
            hint=_(
                "Use capability:*, capability:discover[:CODE], capability:invoke[:CODE], memory:read, memory:write, "
                "gitea:ask, admin or operator."
            ),
        )
    return scope


def covers(held: Set[str], wanted: str) -> bool:
    if wanted in held or OPERATOR in held:
        return True
    if ADMIN in held:
        return wanted != OPERATOR
    if not wanted.startswith("capability:"):
        return False
    wider = (wanted.rpartition(":")[0], *(f"{wanted[: dot.end()]}*" for dot in re.finditer(r"\.", wanted)))
    return ALL_CAPABILITIES in held or not held.isdisjoint(wider)


def within(scopes: Set[str], limit: Set[str]) -> frozenset[str]:
    """The rights that both sets give."""
    return frozenset({s for s in scopes if covers(limit, s)} | {s for s in limit if covers(scopes, s)})
