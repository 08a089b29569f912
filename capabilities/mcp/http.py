"""Streamable HTTP: one stateless view, which answers each POST with plain JSON."""

import logging
import time
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from capabilities import calllog
from capabilities.calls import new_request_id
from capabilities.kernel import documents
from capabilities.mcp import messages
from capabilities.mcp.dispatcher import authenticate, dispatch
from capabilities.mcp.messages import INVALID_REQUEST, ProtocolError, Reply
from capabilities.oauth import consents
from capabilities.oauth.consents import audience, challenge
from samovar.core.errors import TooLarge
from samovar.core.identity import Caller, bearer_secret, caller_for_token
from samovar.core.web.bodies import read_body
from samovar.core.web.middleware import REQUEST_ID
from samovar.logs import log_context

logger = logging.getLogger("samovar.request")

_FOR_BROWSERS = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Idempotency-Key, "
    "MCP-Protocol-Version, Mcp-Method, Mcp-Name, Mcp-Session-Id",
    "Access-Control-Expose-Headers": "WWW-Authenticate, Retry-After",
    "Vary": "Origin",
}


@csrf_exempt  # It trusts no cookie.
def endpoint(request: HttpRequest) -> HttpResponse:
    headers: dict[str, str] = {}
    try:
        reply = _answer(request, headers)
    except ProtocolError as error:
        reply = error.reply()
    if reply.status == 401:
        headers["WWW-Authenticate"] = challenge(request, "invalid_token" if "Authorization" in request.headers else "")
    if reply.missing_scope:
        headers["WWW-Authenticate"] = challenge(request, "insufficient_scope", reply.missing_scope)
    if reply.retry_after:
        headers["Retry-After"] = str(reply.retry_after)
    return HttpResponse(reply.body, "application/json", reply.status, charset="utf-8", headers=headers)


def bare_endpoint(request: HttpRequest) -> HttpResponse:
    """The same view, as a web worker serves it: without the middleware that gives a request its id and its log line."""
    calllog.start_batching()
    started, given = time.monotonic(), request.META.get("HTTP_X_REQUEST_ID", "")
    response = endpoint(request)
    response["X-Request-ID"] = request_id = given if REQUEST_ID.fullmatch(given) else new_request_id()
    if response.status_code >= 400 and response.status_code != 429:  # The call log tells of a flood, once a minute.
        with log_context(requestId=request_id):
            logger.info("%s /mcp %d %.0f ms", request.method, response.status_code, (time.monotonic() - started) * 1000)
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
    if request.method != "POST":
        headers["Allow"] = "POST"
        raise ProtocolError(INVALID_REQUEST, "Send each message with POST: this server has no stream.", status=405)
    caller = authenticate(_caller, request)
    if request.content_type != "application/json":
        raise ProtocolError(INVALID_REQUEST, "Send the message as application/json.", status=415)
    return dispatch(messages.parse(_body(request)), caller, request.META)


def _check_host(request: HttpRequest) -> None:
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
    if (secret := bearer_secret(request)).startswith(consents.PREFIX):
        return consents.caller_for_access_token(secret, audience(request))
    return caller_for_token(secret)


def _body(request: HttpRequest) -> bytes:
    try:
        return read_body(request, documents.MAX_BYTES)
    except TooLarge as error:
        raise ProtocolError(INVALID_REQUEST, error.message, status=413) from None
    except OSError:
        raise ProtocolError(INVALID_REQUEST, "The body was cut off.") from None
