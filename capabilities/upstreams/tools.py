"""An upstream's tools as capabilities: their names here, their definitions, and which of them a tenant is served now.

The database is asked each time, so that a change has effect on the next call in every process. What is costly, the
compiled definition, is kept for as long as its row reads the same.
"""

import re
from contextlib import suppress
from functools import partial
from typing import Any

from django.db import connection
from django.db.models import Q

from capabilities.kernel import documents, names
from capabilities.kernel.definitions import Behavior, Definition, Kind, Risk
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import DefinitionError
from capabilities.kernel.schemas import Schema, walk
from capabilities.models import UpstreamTool
from capabilities.upstreams import entries, relay, uris
from capabilities.upstreams.target import Target

MAX_TOOL_BYTES = 256 * 1024
_SHOWN = ("title", "description", "inputSchema", "outputSchema", "annotations")
_HINTS = {"title": str, "destructiveHint": bool, "idempotentHint": bool, "openWorldHint": bool}
# `UpstreamTool.objects.served()`, without the cost of building it on each call.
_SERVED = """
    SELECT t.id, t.accepted_digest, t.risk, CAST(u.changed_at AS text)
    FROM capabilities_upstreamtool t JOIN capabilities_upstream u ON u.id = t.upstream_id
    WHERE t.tenant_id = %s AND t.problem = '' AND u.enabled AND t.enabled AND t.accepted_digest = t.offered_digest
"""

_compiled: dict[int, tuple[tuple[Any, ...], Definition]] = {}


def code_for(upstream: str, remote_name: str, kind: Kind = Kind.TOOL) -> str:
    """``NAME.tool``. Capitals stay, and what MCP does not allow in a name becomes ``_``."""
    return f"{upstream}.{re.sub(r'[^A-Za-z0-9_.-]', '_', entries.local_name(kind, remote_name))}"


def shown_part(tool: Json) -> Json:
    """All that reaches a client, and so all that an admin has to review."""
    return {key: tool[key] for key in _SHOWN if tool.get(key) is not None}


def define(target: Target, remote_name: str, document: str, risk: str, kind: Kind = Kind.TOOL) -> Definition:
    """Raises ``DefinitionError`` with the reason, for a tool that cannot be served."""
    code = code_for(target.name, remote_name, kind)
    if len(code) > names.MAX_LENGTH:
        raise DefinitionError(f"its name here would be longer than {names.MAX_LENGTH} characters")
    if len(document.encode()) > MAX_TOOL_BYTES:
        raise DefinitionError(f"its definition is larger than the limit of {MAX_TOOL_BYTES // 1024} KiB")
    tool = documents.parse_object(document.encode())
    if kind is not Kind.TOOL:
        return entries.define(target, kind, code, tool)
    annotations = tool.get("annotations", {})
    if not isinstance(annotations, dict) or not isinstance(tool.get("description", ""), str):
        raise DefinitionError("its description or its annotations are malformed")
    said = {"title": tool.get("title"), **annotations}
    hints = {key: said[key] for key, expected in _HINTS.items() if isinstance(said.get(key), expected)}
    return Definition(
        code=code,
        description=tool["description"] if tool.get("description", "").strip() else f"{code} (no description)",
        input=_schema(tool, "inputSchema"),
        output=_schema(tool, "outputSchema") if "outputSchema" in tool else None,
        executor=partial(relay.call_tool, target, remote_name),
        behavior=Behavior.READ_ONLY if annotations.get("readOnlyHint") is True else Behavior.WRITE,
        risk=Risk(risk),
        timeout=target.timeout,
        restricted=True,
        upstream=target.name,
        hints=hints,
    )


def _schema(tool: Json, key: str) -> Schema:
    document: Any = tool.get(key)
    for _, node in walk(document):
        # It asks for an argument to be repeated in a header. The hub does that towards the upstream.
        if isinstance(node.get("x-mcp-header"), str):
            del node["x-mcp-header"]
    try:
        return Schema(document)
    except DefinitionError as error:
        raise DefinitionError(f"{key} at {error.message}", error.code) from None


def served_in(tenant_id: int, kinds: tuple[Kind, ...] = (Kind.TOOL,)) -> list[Definition]:
    return _definitions(f"{_SERVED} AND t.kind IN ({', '.join(['%s'] * len(kinds))})", [tenant_id, *map(str, kinds)])


def find_served(tenant_id: int, name: str, kinds: tuple[Kind, ...] = (Kind.TOOL,)) -> Definition | None:
    if not (name.isascii() and name.isprintable() and len(name) <= names.MAX_LENGTH):
        return None
    found = _definitions(f"{_SERVED} AND t.portable_name = %s", [tenant_id, names.portable_name(name)])
    return next((each for each in found if each.kind in kinds and name in (each.code, each.portable_name)), None)


def find_resource(tenant_id: int, upstream: str, uri: str) -> Definition | None:
    """What decides on a URI: its own entry, else the closest that fits it, else the unlisted ones.

    A server may take many spellings for one resource, so none is read if an entry that fits it is switched off.
    """
    if not (upstream.isascii() and upstream.isprintable()):
        return None
    kinds = (Kind.RESOURCE, Kind.TEMPLATE, Kind.LINKS)
    rows = UpstreamTool.objects.filter(tenant_id=tenant_id, upstream__name=upstream, kind__in=kinds)
    # A link must not stop working because its resource has since been listed, and waits for its first review.
    rows = rows.filter(Q(enabled=False) | Q(problem="") & ~Q(accepted_digest=""))
    fits, plain = [], uris.plain(uri)
    for kind, name, code, enabled in rows.values_list("kind", "remote_name", "code", "enabled"):
        if kind == Kind.LINKS:
            fits.append((0, 0, code))
        elif name == uri:
            return find_served(tenant_id, code, kinds)
        elif kind == Kind.RESOURCE and uris.plain(name) == plain:
            fits.append((2 if enabled else 3, 0, code))
        elif kind == Kind.TEMPLATE and (closeness := uris.closeness(name, plain)) is not None:
            fits.append((1 if enabled else 3, closeness, code))
    return find_served(tenant_id, max(fits)[-1], kinds) if fits else None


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
                definition = define(target, tool.remote_name, tool.accepted, tool.risk, Kind(tool.kind))
                _compiled[tool.pk] = (stamps[tool.pk], definition)
    return [held[1] for pk, stamp in stamps.items() if (held := _compiled.get(pk)) and held[0] == stamp]
