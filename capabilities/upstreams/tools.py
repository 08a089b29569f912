"""An upstream's tool as a capability: its name here, what is kept of it, and its definition."""

import re
from typing import Any

from capabilities.kernel import documents, names
from capabilities.kernel.definitions import Behavior, Call, Content, Definition, Risk
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import DefinitionError
from capabilities.kernel.references import walk
from capabilities.kernel.schemas import Schema
from capabilities.upstreams.target import Target

MAX_TOOL_BYTES = 256 * 1024
_HINTS = {"title": str, "destructiveHint": bool, "idempotentHint": bool, "openWorldHint": bool}


def code_for(upstream: str, remote_name: str) -> str:
    """``NAME.tool``. Capitals stay, and what MCP does not allow in a name becomes ``_``."""
    return f"{upstream}.{re.sub(r'[^A-Za-z0-9_.-]', '_', remote_name)}"


def shown_part(tool: Json) -> Json:
    """All that reaches a client, and so all that an admin has to review."""
    return {key: tool[key] for key in _SHOWN if tool.get(key) is not None}


_SHOWN = ("title", "description", "inputSchema", "outputSchema", "annotations")


def define(target: Target, remote_name: str, document: str, risk: str) -> Definition:
    """Raises ``DefinitionError`` with the reason, for a tool that cannot be served."""
    code = code_for(target.name, remote_name)
    if len(code) > names.MAX_LENGTH:
        raise DefinitionError(f"its name here would be longer than {names.MAX_LENGTH} characters")
    if len(document.encode()) > MAX_TOOL_BYTES:
        raise DefinitionError(f"its definition is larger than the limit of {MAX_TOOL_BYTES // 1024} KiB")
    tool = documents.parse_object(document.encode())
    annotations = tool.get("annotations", {})
    if not isinstance(annotations, dict) or not isinstance(tool.get("description", ""), str):
        raise DefinitionError("its description or its annotations are malformed")
    said = {"title": tool.get("title"), **annotations}
    hints = {key: said[key] for key, kind in _HINTS.items() if isinstance(said.get(key), kind)}

    def execute(call: Call, arguments: Json) -> Content:
        from capabilities.upstreams.client import call_tool  # Deferred: the MCP SDK is heavy.

        return call_tool(target, remote_name, arguments)

    return Definition(
        code=code,
        description=tool["description"] if tool.get("description", "").strip() else f"{code} (no description)",
        input=_schema(tool, "inputSchema"),
        output=_schema(tool, "outputSchema") if "outputSchema" in tool else None,
        executor=execute,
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
        # It asks for an argument to be repeated in a header. The SDK does that towards the upstream.
        if isinstance(node.get("x-mcp-header"), str):
            del node["x-mcp-header"]
    try:
        return Schema(document)
    except DefinitionError as error:
        raise DefinitionError(f"{key} at {error.message}", error.code) from None
