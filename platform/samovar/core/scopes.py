"""What a scope means."""

import re
from collections.abc import Set

from samovar.core.errors import SamovarError

OPERATOR = "operator"
ADMIN = "admin"
MEMORY_READ = "memory:read"
MEMORY_WRITE = "memory:write"
ALL_CAPABILITIES = "capability:*"

MEMBER = frozenset({ALL_CAPABILITIES, MEMORY_READ, MEMORY_WRITE})

_VALID = re.compile(r"operator|admin|memory:(read|write)|capability:(\*|(discover|invoke)(:[a-z][a-z0-9_.]{0,127})?)")


def check(scope: str) -> str:
    if not _VALID.fullmatch(scope):
        raise SamovarError(
            "unknown_scope",
            f"{scope!r} is not a scope.",
            hint="Use capability:*, capability:discover[:CODE], capability:invoke[:CODE], memory:read, memory:write, "
            "admin or operator.",
        )
    return scope


def covers(held: Set[str], wanted: str) -> bool:
    if wanted in held or OPERATOR in held:
        return True
    if ADMIN in held:
        return wanted != OPERATOR
    return wanted.startswith("capability:") and (ALL_CAPABILITIES in held or wanted.rpartition(":")[0] in held)


def within(scopes: Set[str], limit: Set[str]) -> frozenset[str]:
    """The rights that both sets give."""
    return frozenset({s for s in scopes if covers(limit, s)} | {s for s in limit if covers(scopes, s)})
