"""The upstream tools that a tenant is served now.

The database is asked each time, so that a change has effect on the next call in every process. What is costly, the
compiled definition, is kept for as long as its row reads the same.
"""

from contextlib import suppress
from typing import Any

from django.db import connection

from capabilities.kernel import names
from capabilities.kernel.definitions import Definition
from capabilities.kernel.errors import DefinitionError
from capabilities.models import UpstreamTool
from capabilities.upstreams.target import Target
from capabilities.upstreams.tools import define

# `UpstreamTool.objects.served()`, without the cost of building it on each call.
_SERVED = """
    SELECT t.id, t.accepted_digest, t.risk, CAST(u.changed_at AS text)
    FROM capabilities_upstreamtool t JOIN capabilities_upstream u ON u.id = t.upstream_id
    WHERE t.tenant_id = %s AND t.problem = '' AND u.enabled AND t.enabled AND t.accepted_digest = t.offered_digest
"""

_Stamp = tuple[Any, ...]
_compiled: dict[int, tuple[_Stamp, Definition]] = {}


def all_in(tenant_id: int) -> list[Definition]:
    return _definitions(_SERVED, [tenant_id])


def find(tenant_id: int, name: str) -> Definition | None:
    if not (name.isascii() and name.isprintable() and len(name) <= names.MAX_LENGTH):
        return None
    found = _definitions(f"{_SERVED} AND t.portable_name = %s", [tenant_id, names.portable_name(name)])
    return next((each for each in found if name in (each.code, each.portable_name)), None)


def _definitions(query: str, parameters: list[Any]) -> list[Definition]:
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)
        stamps = {row[0]: row for row in cursor.fetchall()}
    if stale := [pk for pk, stamp in stamps.items() if pk not in _compiled or _compiled[pk][0] != stamp]:
        targets: dict[int, Target] = {}
        for tool in UpstreamTool.objects.served().filter(pk__in=stale).prefetch_related("upstream").defer("offered"):
            target = targets.setdefault(tool.upstream_id, Target.of(tool.upstream))
            # A later release may refuse what an earlier one took. The next refresh then records the reason.
            with suppress(DefinitionError):
                _compiled[tool.pk] = (stamps[tool.pk], define(target, tool.remote_name, tool.accepted, tool.risk))
    return [held[1] for pk, stamp in stamps.items() if (held := _compiled.get(pk)) and held[0] == stamp]
