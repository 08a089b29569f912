"""Answers one MCP request for one caller. Both transports end here."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeVar

import msgspec
from django.conf import settings

from capabilities import calls, catalogue
from capabilities.kernel import documents
from capabilities.kernel.definitions import NO_CHANNEL, Behavior, Channel, Definition, Kind, Result
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.kernel.registry import registry
from capabilities.mcp import features, messages, peers, rounds
from capabilities.mcp.changes import Subscription
from capabilities.mcp.messages import IDEMPOTENCY_KEY, INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, Reply, Request
from samovar import __version__
from samovar.core.errors import Unauthenticated
from samovar.core.identity import Caller

T = TypeVar("T")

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
        raise ProtocolError.of(error) from None


def dispatch(
    request: Request, caller: Caller, peer: peers.Peer, headers: messages.Headers = None
) -> Reply | Subscription:
    """A subscription is for the transport to keep."""
    try:
        if request.id is None:
            peers.deliver(request, caller, peer)
            return Reply(202)
        params = request.params
        if not isinstance(params, dict) or not isinstance(params.setdefault("_meta", {}), dict):
            raise ProtocolError(INVALID_PARAMS, "params and params._meta must be objects.")
        if headers and (key := headers.get("HTTP_IDEMPOTENCY_KEY")):
            params["_meta"].setdefault(IDEMPOTENCY_KEY, key)
        if not messages.is_modern(request, params["_meta"], headers):
            return request.reply(_answer(request, caller, peer, modern=False))
        if request.method == "subscriptions/listen" and peer.send:
            return Subscription(caller, request)
        result = _answer(request, caller, peer, modern=True)
        if result.setdefault("resultType", "complete") == "complete" and request.method in _CACHEABLE:
            result |= _UNCACHED
        result.setdefault("_meta", {})[f"{messages.PREFIX}serverInfo"] = _server_info()
        return request.reply(result)
    except Exception as error:
        return ProtocolError.of(error).reply(request.id)


def _answer(request: Request, caller: Caller, peer: peers.Peer, *, modern: bool) -> Json:
    params = request.params
    if call := CALLS.get(request.method):
        if call is _call_tool and isinstance(name := params.get("name"), str) and registry.get(name):
            return call(caller, params, NO_CHANNEL)  # Our own tools say nothing before their result.
        line = peers.Line(request, caller, peer, modern=modern)
        if modern and (line.modes or "requestState" in params):
            return rounds.run(line, partial(call, caller, params))
        return call(caller, params, line.channel())
    if request.method == "initialize" and not modern:
        peer.session = peers.new_session(params.get("capabilities"))
    if method := (_MODERN_METHODS if modern else _LEGACY_METHODS).get(request.method):
        return method(caller, params)
    raise ProtocolError(METHOD_NOT_FOUND, "Method not found.", status=404 if modern else 200)


def _initialize(caller: Caller, params: Json) -> Json:
    asked = params.get("protocolVersion")
    agreed = asked if asked in messages.LEGACY else messages.LEGACY[0]
    return {"protocolVersion": agreed, "serverInfo": _server_info(), **features.introduction(caller)}


def _discover(caller: Caller, params: Json) -> Json:
    return {"supportedVersions": messages.SUPPORTED, **features.introduction(caller)}


def _list_tools(caller: Caller, params: Json) -> Json:
    cursor = params.get("cursor")
    if not isinstance(cursor, str | None):
        raise Refusal("A cursor is a string.")
    page = catalogue.page_for(caller, cursor)
    result: Json = {"tools": _tools(tuple(page.definitions), caller.portable_names)}
    if page.next_cursor:
        result["nextCursor"] = page.next_cursor
    return result


def _call_tool(caller: Caller, params: Json, channel: Channel) -> Json:
    name, arguments = params.get("name"), params.get("arguments")
    key = params["_meta"].get(IDEMPOTENCY_KEY, "")
    if not (isinstance(name, str) and isinstance(arguments, dict | None) and isinstance(key, str)):
        raise Refusal("name and the idempotency key are strings, and arguments is an object.")
    result = calls.invoke(caller, name, arguments or {}, idempotency_key=key, door="mcp", channel=channel)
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
        meta["errorCode"] = result.error_code
        if result.approval_id:
            meta["approvalId"] = result.approval_id
        # Ours have no structuredContent: some clients check it against the output schema even on an error.
        own = {} if result.data is None else {"structuredContent": result.data}
        blocks = result.content or [{"type": "text", "text": f"{result.error_code}: {result.message}"}]
        return {"content": blocks, **own, "isError": True, "_meta": meta}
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
        **({"title": definition.hints["title"]} if "title" in definition.hints else {}),
        "description": definition.description,
        "inputSchema": definition.input.document,
        **({"outputSchema": definition.output.document} if definition.output else {}),
        "annotations": {**definition.hints, "readOnlyHint": definition.behavior is Behavior.READ_ONLY},
        "_meta": {"version": definition.version, "riskLevel": definition.risk},
    }


def _server_info() -> Json:
    return {"name": settings.MCP_SERVER_NAME, "version": __version__}


_Method = Callable[[Caller, Json], Json]
#: The methods that may wait for an upstream.
CALLS: dict[str, Callable[[Caller, Json, Channel], Json]] = {
    "tools/call": _call_tool,
    "prompts/get": features.get_prompt,
    "resources/read": features.read_resource,
    "completion/complete": features.complete,
}
_LISTS: dict[str, _Method] = {
    "tools/list": _list_tools,
    "prompts/list": partial(features.list_entries, Kind.PROMPT, "prompts"),
    "resources/list": partial(features.list_entries, Kind.RESOURCE, "resources"),
    "resources/templates/list": partial(features.list_entries, Kind.TEMPLATE, "resourceTemplates"),
}
_LEGACY_METHODS: dict[str, _Method] = {"initialize": _initialize, "ping": lambda caller, params: {}, **_LISTS}
_MODERN_METHODS: dict[str, _Method] = {"server/discover": _discover, **_LISTS}
_CACHEABLE = {*_MODERN_METHODS, "resources/read"}
