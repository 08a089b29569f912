"""JSON-RPC as MCP uses it: a request, its errors, and its revision. With no session, each request must name that."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from capabilities.calls import new_request_id
from capabilities.kernel import documents
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.kernel.execution import contain

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

# Refusals that are about the request and not the tool. The protocol has no codes for these and
# keeps its own range reserved, so each carries its HTTP status as its code.
HTTP_STATUS = {ErrorCode.UNAUTHENTICATED: 401, ErrorCode.RATE_LIMITED: 429, ErrorCode.UNAVAILABLE: 503}

IDEMPOTENCY_KEY = "samovar/idempotencyKey"
#: Stands for the method of a client's response, which is handled as a notification whose params are the message.
RESPONSE = ""

RequestId = str | int | None


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    retry_after: int | None = None
    missing_scope: str = ""


class ProtocolError(Exception):
    def __init__(
        self,
        code: int,
        message: str,
        *,
        status: int = 400,
        data: Json | None = None,
        retry_after: int | None = None,
        missing_scope: str = "",
    ) -> None:
        super().__init__(message)
        self.error: Json = {"code": code, "message": message} | ({"data": data} if data else {})
        self.status = status
        self.retry_after = retry_after
        self.missing_scope = missing_scope  # Tells an OAuth client to ask its user for more.

    @classmethod
    def of(cls, error: Exception) -> "ProtocolError":
        if isinstance(error, ProtocolError):
            return error
        refusal = error if isinstance(error, Refusal) else contain(error, new_request_id(), ErrorCode.INTERNAL_ERROR)
        data = {"errorCode": refusal.code}
        message = f"{refusal.code}: {refusal.message}"
        if status := HTTP_STATUS.get(refusal.code):
            return cls(status, message, status=status, data=data, retry_after=refusal.retry_after)
        if refusal.code is ErrorCode.INTERNAL_ERROR:
            return cls(INTERNAL_ERROR, message, status=500, data=data)
        return cls(INVALID_PARAMS, message, status=200, data=data)

    def reply(self, request_id: RequestId = None) -> Reply:
        body = msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "error": self.error})
        return Reply(self.status, body, self.retry_after, self.missing_scope)


@dataclass(slots=True)
class Request:
    id: RequestId  # None for a notification.
    method: str
    params: Any

    def reply(self, result: Json) -> Reply:
        return Reply(200, msgspec.json.encode({"jsonrpc": "2.0", "id": self.id, "result": result}))


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def parse(body: bytes) -> Request:
    try:
        message = documents.parse(body)
    except documents.TooLarge as refusal:
        raise ProtocolError(INVALID_REQUEST, refusal.message, status=413) from None
    except Refusal as refusal:
        raise ProtocolError(PARSE_ERROR, refusal.message) from None
    if isinstance(message, list):
        raise ProtocolError(INVALID_REQUEST, "Batches are not supported: send one message at a time.")
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise ProtocolError(INVALID_REQUEST, 'A message is an object with "jsonrpc": "2.0".')
    if "method" not in message and "id" in message and ("result" in message or "error" in message):
        return Request(None, RESPONSE, message)
    if not isinstance(message.get("method"), str):
        raise ProtocolError(INVALID_REQUEST, "A message needs a method.")
    if "id" in message and type(message["id"]) not in (str, int):
        raise ProtocolError(INVALID_REQUEST, "An id is a string or an integer.")
    params = message.get("params")
    return Request(message.get("id"), message["method"], {} if params is None else params)


# Newest first. Legacy revisions open with `initialize`; modern ones describe each request.
LEGACY = ("2025-11-25", "2025-06-18")
MODERN = ("2026-07-28",)
SUPPORTED = (*MODERN, *LEGACY)

PREFIX = "io.modelcontextprotocol/"
_VERSION = f"{PREFIX}protocolVersion"
CAPABILITIES = f"{PREFIX}clientCapabilities"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}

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
    if not isinstance(version, str) or not isinstance(meta.get(CAPABILITIES), dict):
        raise ProtocolError(INVALID_PARAMS, f"params._meta needs {_VERSION} and {CAPABILITIES}.")
    if headers is not None:
        _expect("MCP-Protocol-Version", declared, version)
    if version not in MODERN:
        raise _unsupported(version)
    if headers is not None:
        _expect("Mcp-Method", headers.get("HTTP_MCP_METHOD"), request.method)
        if key := _NAMED_BY.get(request.method):
            _expect("Mcp-Name", _unwrap(headers.get("HTTP_MCP_NAME")), request.params.get(key))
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
