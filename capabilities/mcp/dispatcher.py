"""Answers one MCP request for one caller. Both transports end here."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import msgspec
from django.conf import settings

from capabilities import calls, catalogue
from capabilities.kernel import documents
from capabilities.kernel.definitions import Behavior, Definition, Result
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.kernel.execution import contain
from capabilities.mcp import messages
from capabilities.mcp.messages import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, Reply, Request
from samovar import __version__
from samovar.core.errors import Unauthenticated
from samovar.core.identity import Caller

T = TypeVar("T")

IDEMPOTENCY_KEY = "samovar/idempotencyKey"

_CAPABILITIES = {"tools": {"listChanged": False}}
# A list depends on the token, and on grants that can end at any time.
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
# Every other failure is the tool's: it comes as a result, for the model to read and act on.
_PROTOCOL_FAILURES = (ErrorCode.CAPABILITY_NOT_FOUND, ErrorCode.RATE_LIMITED, ErrorCode.UNAVAILABLE)


def authenticate(look_up: Callable[[T], Caller], credentials: T) -> Caller:
    """A database that is down is not a token that is bad: the first is a 503, the second a 401."""
    try:
        return look_up(credentials)
    except Unauthenticated as error:
        raise ProtocolError.of(Refusal(str(error), ErrorCode.UNAUTHENTICATED)) from None
    except Exception as error:
        raise ProtocolError.of(contain(error, calls.new_request_id(), ErrorCode.INTERNAL_ERROR)) from None


def dispatch(request: Request, caller: Caller, headers: messages.Headers = None) -> Reply:
    if request.id is None:
        return Reply(202)
    try:
        return request.reply(_answer(request, caller, headers))
    except ProtocolError as error:
        return error.reply(request.id)
    except Refusal as refusal:
        return ProtocolError.of(refusal).reply(request.id)
    except Exception as error:
        contained = contain(error, calls.new_request_id(), ErrorCode.INTERNAL_ERROR)
        return ProtocolError.of(contained).reply(request.id)


def _answer(request: Request, caller: Caller, headers: messages.Headers) -> Json:
    params = request.params
    if not isinstance(params, dict) or not isinstance(params.setdefault("_meta", {}), dict):
        raise ProtocolError(INVALID_PARAMS, "params and params._meta must be objects.")
    modern = messages.is_modern(request, params["_meta"], headers)
    method = (_MODERN_METHODS if modern else _LEGACY_METHODS).get(request.method)
    if method is None:
        message = "Method not found: this server offers tools only."
        raise ProtocolError(METHOD_NOT_FOUND, message, status=404 if modern else 200)
    if headers and (key := headers.get("HTTP_IDEMPOTENCY_KEY")):
        params["_meta"].setdefault(IDEMPOTENCY_KEY, key)
    result = method(caller, params)
    if modern:
        result["resultType"] = "complete"
        result.setdefault("_meta", {})[f"{messages.PREFIX}serverInfo"] = _server_info()
    return result


def _initialize(caller: Caller, params: Json) -> Json:
    asked = params.get("protocolVersion")
    return {
        "protocolVersion": asked if asked in messages.LEGACY else messages.LEGACY[0],
        "capabilities": _CAPABILITIES,
        "serverInfo": _server_info(),
    }


def _discover(caller: Caller, params: Json) -> Json:
    return {"supportedVersions": messages.SUPPORTED, "capabilities": _CAPABILITIES, **_UNCACHED}


def _list_tools(caller: Caller, params: Json) -> Json:
    cursor = params.get("cursor")
    if not isinstance(cursor, str | None):
        raise Refusal("A cursor is a string.")
    page = catalogue.page_for(caller, cursor)
    result: Json = {"tools": _tools(tuple(page.definitions), caller.portable_names)}
    if page.next_cursor:
        result["nextCursor"] = page.next_cursor
    return result


def _call_tool(caller: Caller, params: Json) -> Json:
    name, arguments = params.get("name"), params.get("arguments")
    key = params["_meta"].get(IDEMPOTENCY_KEY, "")
    if not (isinstance(name, str) and isinstance(arguments, dict | None) and isinstance(key, str)):
        raise Refusal("name and the idempotency key are strings, and arguments is an object.")
    result = calls.invoke(caller, name, arguments or {}, idempotency_key=key, door="mcp")
    if result.error_code in _PROTOCOL_FAILURES:
        raise Refusal(result.message, result.error_code, retry_after=result.retry_after)
    if caller.by_oauth and result.message == catalogue.MAY_NOT_CALL:
        wanted = " ".join(sorted({*caller.scopes, f"capability:invoke:{result.capability_code}"}))
        data = {"errorCode": ErrorCode.FORBIDDEN}
        raise ProtocolError(403, f"FORBIDDEN: {result.message}", status=403, data=data, missing_scope=wanted)
    return tool_result(result)


def tool_result(result: Result) -> Json:
    meta: Json = {"requestId": result.request_id}
    if not result.ok:
        # No structuredContent: some clients check it against the output schema even on an error.
        meta["errorCode"] = result.error_code
        if result.approval_id:
            meta["approvalId"] = result.approval_id
        text = f"{result.error_code}: {result.message}"
        return {"content": [{"type": "text", "text": text}], "isError": True, "_meta": meta}
    answer: Json = {"content": result.content or [], "isError": False, "_meta": meta}
    if result.data is not None:
        answer["structuredContent"] = result.data
        answer["content"] = result.content or [{"type": "text", "text": documents.dumps(result.data)}]
    return answer


@lru_cache(maxsize=32)
def _tools(definitions: tuple[Definition, ...], portable: bool) -> msgspec.Raw:
    """A definition never changes, so a page of them is encoded once."""
    return msgspec.Raw(msgspec.json.encode([_tool(each, portable) for each in definitions]))


def _tool(definition: Definition, portable: bool) -> Json:
    return {
        "name": definition.portable_name if portable else definition.code,
        "description": definition.description,
        "inputSchema": definition.input.document,
        **({"outputSchema": definition.output.document} if definition.output else {}),
        "annotations": {**definition.hints, "readOnlyHint": definition.behavior is Behavior.READ_ONLY},
        "_meta": {"version": definition.version, "riskLevel": definition.risk},
    }


def _server_info() -> Json:
    return {"name": settings.MCP_SERVER_NAME, "version": __version__}


_Method = Callable[[Caller, Json], Json]
_LEGACY_METHODS: dict[str, _Method] = {
    "initialize": _initialize,
    "ping": lambda caller, params: {},
    "tools/list": _list_tools,
    "tools/call": _call_tool,
}
_MODERN_METHODS: dict[str, _Method] = {
    "server/discover": _discover,
    "tools/list": lambda caller, params: _list_tools(caller, params) | _UNCACHED,
    "tools/call": _call_tool,
}
