from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponseBadRequest
from django.middleware.common import CommonMiddleware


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
