"""Where a request came in, its id, its line in the log, and the check of its host name."""

import logging
import re
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.middleware.common import CommonMiddleware

from samovar.logs import log_context

logger = logging.getLogger("samovar.request")

REQUEST_ID = re.compile(r"[A-Za-z0-9_.-]{8,64}")
#: What REST's routes have beside their names: a group's expression, and the anchor.
_PATTERN = re.compile(r"\(\?P(<\w+>)[^)]*\)|\$")
_PROBES = ("/healthz", "/metrics")


class EdgeMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        given = request.META.get("HTTP_X_REQUEST_ID", "")
        request_id = given if REQUEST_ID.fullmatch(given) else uuid.uuid4().hex
        with log_context(requestId=request_id):
            response = self._answer(request)
        response["X-Request-ID"] = request_id
        return response

    def _answer(self, request: HttpRequest) -> HttpResponse:
        started = time.monotonic()
        if settings.SECURE_SSL_HOST:
            _arrive_at_the_public_address(request)

        response = self.get_response(request)

        # The route, never the path or the query: those hold search terms, OAuth codes and the webhook's key.
        route = "/" + _PATTERN.sub(r"\1", request.resolver_match.route) if request.resolver_match else "-"
        is_routine = request.path in _PROBES or (request.method in ("GET", "HEAD") and response.status_code < 400)
        line = (request.method, route, response.status_code, (time.monotonic() - started) * 1000)
        logger.log(logging.DEBUG if is_routine else logging.INFO, "%s %s %d %.0f ms", *line)
        # Django would add a line of its own, with the path. An exception has had its traceback logged already.
        response._has_been_logged = True  # type: ignore[attr-defined]
        return response


def _arrive_at_the_public_address(request: HttpRequest) -> None:
    """So that links, cookies and the CSRF check are right even if the proxy passes on neither host nor scheme."""
    request.META.setdefault("HTTP_X_FORWARDED_PROTO", "https")
    with suppress(DisallowedHost):
        request.get_host()
        request.META["HTTP_HOST"] = settings.SECURE_SSL_HOST


class HostMiddleware(CommonMiddleware):
    """Django's check of the Host header, with an answer that says how to mend it."""

    #: These build no link and trust no cookie, so Gitea and probes may use any name for this machine.
    ANY_HOST = ("/hooks/", "/healthz", "/metrics")

    def process_request(self, request: HttpRequest) -> HttpResponseBadRequest | None:  # type: ignore[override]
        if request.path_info.startswith(self.ANY_HOST):
            return None
        try:
            return super().process_request(request)  # type: ignore[return-value]
        except DisallowedHost:
            return HttpResponseBadRequest(
                "Samovar does not answer to this host name. Set SAMOVAR_PUBLIC_URL to the address that you use.\n",
                content_type="text/plain",
            )
