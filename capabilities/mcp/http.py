"""Streamable HTTP: one stateless view, which answers in plain JSON unless there is more to say than a result."""

import logging
import threading
import time
from functools import lru_cache
from urllib.parse import urlsplit

import msgspec
from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port, validate_host
from django.views.decorators.csrf import csrf_exempt

from capabilities import calllog
from capabilities.calls import new_request_id
from capabilities.kernel import documents
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import Refusal
from capabilities.limits.idempotency import owner_of
from capabilities.mcp import changes, messages
from capabilities.mcp.dispatcher import authenticate, dispatch
from capabilities.mcp.messages import INVALID_REQUEST, ProtocolError, Reply
from capabilities.mcp.peers import Peer
from capabilities.oauth import consents, registration
from capabilities.oauth.addresses import audience, challenge
from samovar.core.errors import TooLarge
from samovar.core.identity import Caller, bearer_secret, caller_for_token
from samovar.core.web.bare import BareResponse
from samovar.core.web.bodies import read_body
from samovar.core.web.middleware import REQUEST_ID
from samovar.core.web.streams import STREAM, Stream
from samovar.logs import log_context

logger = logging.getLogger("samovar.request")

_FOR_BROWSERS = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Idempotency-Key, "
    "MCP-Protocol-Version, Mcp-Method, Mcp-Name, Mcp-Session-Id",
    "Access-Control-Expose-Headers": "WWW-Authenticate, Retry-After, Mcp-Session-Id",
    "Vary": "Origin",
}
_FOR_EVENTS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_COMMENT = b":\n\n"  # Keeps a proxy from closing a quiet stream.


class _Events:
    """The answer as server-sent events, from the first message that has to go ahead of the reply."""

    def __init__(self, stream: Stream, headers: dict[str, str]) -> None:
        self._stream, self._headers, self._lock = stream, headers, threading.Lock()
        self._ended = False

    def send(self, message: Json) -> None:
        self._write(_event(msgspec.json.encode(message)))

    def end(self, reply: Reply) -> Reply:
        with self._lock:
            self._ended = True
        return Reply(200, _event(reply.body)) if self._stream.is_open else reply

    def keep(self, subscription: changes.Subscription, caller: Caller, request: HttpRequest) -> Reply:
        def poll() -> bytes | None:
            news = subscription.news(lambda: authenticate(_caller, request))
            return None if news is None else b"".join(_event(msgspec.json.encode(each)) for each in news) or _COMMENT

        self._write(b"".join(_event(msgspec.json.encode(each)) for each in subscription.opening) or _COMMENT)
        self._stream.keep(owner_of(caller), poll, changes.POLL_SECONDS)
        return Reply(200)

    def _write(self, part: bytes) -> None:
        with self._lock:
            if self._ended:
                return
            if not self._stream.is_open:
                self._stream.open([*self._headers.items(), *_FOR_EVENTS.items()])
            self._stream.write(part)


def _event(message: bytes) -> bytes:
    return b"event: message\ndata: %s\n\n" % message


@csrf_exempt  # It trusts no cookie.
def endpoint(request: HttpRequest) -> HttpResponse:
    status, headers, body = _respond(request, {})
    return HttpResponse(body, status=status, headers=headers)


def _respond(request: HttpRequest, headers: dict[str, str]) -> BareResponse:
    try:
        reply = _answer(request, headers)
    except (ProtocolError, Refusal) as error:
        reply = ProtocolError.of(error).reply()
    if reply.status == 401:
        headers["WWW-Authenticate"] = challenge(request, "invalid_token" if "Authorization" in request.headers else "")
    if reply.missing_scope:
        headers["WWW-Authenticate"] = challenge(request, "insufficient_scope", reply.missing_scope)
    if reply.retry_after:
        headers["Retry-After"] = str(reply.retry_after)
    return BareResponse(reply.status, headers | {"Content-Type": "application/json"}, reply.body)


def bare_endpoint(request: HttpRequest) -> BareResponse:
    """The same view, as a web worker serves it: without the middleware that gives a request its id and its log line."""
    calllog.start_batching()
    started, given = time.monotonic(), request.META.get("HTTP_X_REQUEST_ID", "")
    request_id = given if REQUEST_ID.fullmatch(given) else new_request_id()
    response = _respond(request, {"X-Request-ID": request_id})
    if response.status >= 400 and response.status != 429:  # The call log tells of a flood, once a minute.
        with log_context(requestId=request_id):
            logger.info("%s /mcp %d %.0f ms", request.method, response.status, (time.monotonic() - started) * 1000)
    return response


def _answer(request: HttpRequest, headers: dict[str, str]) -> Reply:
    if not settings.MCP_ENABLED:
        raise ProtocolError(INVALID_REQUEST, "MCP is off. Start the server with `samovar serve --mcp`.", status=404)
    _check_host(request)
    if (origin := request.META.get("HTTP_ORIGIN")) is not None:
        _check_origin(origin, request)
        headers |= {"Access-Control-Allow-Origin": origin, **_FOR_BROWSERS}
        if request.method == "OPTIONS":
            return Reply(204)
    stream: Stream | None = request.META.get(STREAM)
    events = _Events(stream, headers) if stream and "text/event-stream" in request.META.get("HTTP_ACCEPT", "") else None
    if request.method == "GET" and events and request.META.get("HTTP_MCP_PROTOCOL_VERSION") not in messages.MODERN:
        caller = authenticate(_caller, request)
        return events.keep(changes.Subscription(caller), caller, request)
    if request.method != "POST":
        headers["Allow"] = "POST"
        raise ProtocolError(INVALID_REQUEST, "Send each message with POST.", status=405)
    caller = authenticate(_caller, request)
    if request.content_type != "application/json":
        raise ProtocolError(INVALID_REQUEST, "Send the message as application/json.", status=415)
    session = request.META.get("HTTP_MCP_SESSION_ID", "")
    peer = Peer(session, events.send if events else None)
    if stream:
        peer.is_gone = stream.is_gone
    answer = dispatch(messages.parse(_body(request)), caller, peer, request.META)
    if peer.session != session:
        headers["Mcp-Session-Id"] = peer.session
    if isinstance(answer, Reply):
        return events.end(answer) if events else answer
    assert events  # Only a peer that can be sent to gets a subscription.
    return events.keep(answer, caller, request)


@lru_cache(maxsize=32)
def _is_listed(host: str, *allowed: str) -> bool:
    domain, _ = split_domain_port(host)
    return bool(domain) and validate_host(domain, allowed)


def _check_host(request: HttpRequest) -> None:
    if _is_listed(request.META.get("HTTP_HOST", ""), *settings.ALLOWED_HOSTS):
        return
    try:
        request.get_host()
    except DisallowedHost:
        message = "Samovar does not answer to this host name. Set SAMOVAR_PUBLIC_URL to the address that you use."
        raise ProtocolError(INVALID_REQUEST, message, status=403) from None


def _check_origin(origin: str, request: HttpRequest) -> None:
    public = urlsplit(settings.PUBLIC_URL)
    own = [f"{request.scheme}://{request.get_host()}", f"{public.scheme}://{public.netloc}" if public.netloc else ""]
    if origin.lower() not in {each.lower().rstrip("/") for each in (*own, *settings.MCP_ALLOWED_ORIGINS) if each}:
        message = "Pages of this origin may not call the hub. Add it to SAMOVAR_MCP_ALLOWED_ORIGINS."
        raise ProtocolError(INVALID_REQUEST, message, status=403)


def _caller(request: HttpRequest) -> Caller:
    if (secret := bearer_secret(request)).startswith(registration.PREFIX):
        return consents.caller_for_access_token(secret, audience(request))
    return caller_for_token(secret)


def _body(request: HttpRequest) -> bytes:
    try:
        return read_body(request, documents.MAX_BYTES)
    except TooLarge as error:
        raise ProtocolError(INVALID_REQUEST, error.message, status=413) from None
    except OSError:
        raise ProtocolError(INVALID_REQUEST, "The body was cut off.") from None
