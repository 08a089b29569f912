"""Which revision a request speaks. The server keeps no session, so each request must say."""

import base64
from collections.abc import Mapping

from capabilities.kernel.documents import Json
from capabilities.mcp.messages import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    UNSUPPORTED_VERSION,
    ProtocolError,
    Request,
)

# Newest first. Legacy revisions open with `initialize`; modern ones describe each request.
LEGACY = ("2025-11-25", "2025-06-18")
MODERN = ("2026-07-28",)
SUPPORTED = (*MODERN, *LEGACY)

PREFIX = "io.modelcontextprotocol/"
_VERSION = f"{PREFIX}protocolVersion"
_CAPABILITIES = f"{PREFIX}clientCapabilities"

# A WSGI environ, or None on stdio.
Headers = Mapping[str, str] | None


def is_modern(request: Request, meta: Json, headers: Headers) -> bool:
    """Raises `ProtocolError` unless the request keeps the rules of a supported revision."""
    declared = None if headers is None else headers.get("HTTP_MCP_PROTOCOL_VERSION")
    if _VERSION not in meta and declared not in MODERN and request.method != "server/discover":
        # `initialize` negotiates in its body, whatever a client that is not yet answered declares.
        if declared is not None and declared not in LEGACY and request.method != "initialize":
            raise _unsupported(declared)
        return False
    version = meta.get(_VERSION)
    if not isinstance(version, str) or not isinstance(meta.get(_CAPABILITIES), dict):
        raise ProtocolError(INVALID_PARAMS, f"params._meta needs {_VERSION} and {_CAPABILITIES}.")
    if headers is not None:
        _expect("MCP-Protocol-Version", declared, version)
    if version not in MODERN:
        raise _unsupported(version)
    if headers is not None:
        _expect("Mcp-Method", headers.get("HTTP_MCP_METHOD"), request.method)
        if request.method == "tools/call":
            _expect("Mcp-Name", _unwrap(headers.get("HTTP_MCP_NAME")), request.params.get("name"))
    return True


def _expect(header: str, sent: str | None, in_body: object) -> None:
    if sent is None or sent.strip(" \t") != in_body:
        raise ProtocolError(HEADER_MISMATCH, f"The {header} header is missing or differs from the body.")


def _unwrap(value: str | None) -> str | None:
    if value is None or not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value.removeprefix("=?base64?")[:-2], validate=True).decode()
    except ValueError:
        return None


def _unsupported(requested: str) -> ProtocolError:
    data = {"supported": SUPPORTED, "requested": requested[:32]}
    message = f"Unsupported protocol version. Supported: {', '.join(SUPPORTED)}."
    return ProtocolError(UNSUPPORTED_VERSION, message, data=data)
