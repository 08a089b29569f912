"""What probes and scrapers ask for, and the answer to a request during an outage."""

from django.conf import settings
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext as _
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from samovar.core import gauges, scopes
from samovar.core.errors import SamovarError, Unavailable, error_body
from samovar.core.identity import bearer_secret, caller_for_token
from samovar.core.workers import unserved_queues

RETRY_AFTER = {"Retry-After": "5"}


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """With ``?role=web`` it is for a load balancer: a web process takes in mentions even while no worker runs."""
    try:
        queues = unserved_queues()
        missing = [] if request.GET.get("role") == "web" else [f"{queue} worker" for queue in queues]
    except Error:
        missing = ["database"]
    return JsonResponse({"ok": not missing, "waitingFor": missing}, status=503 if missing else 200)


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        secret = bearer_secret(request)
        if not (settings.METRICS_TOKEN and constant_time_compare(secret, settings.METRICS_TOKEN)):
            caller_for_token(secret).require(scopes.OPERATOR)
    except SamovarError as error:
        challenge = {"WWW-Authenticate": "Bearer"} if error.status == 401 else None
        return JsonResponse(error_body(error), status=error.status, headers=challenge)
    return HttpResponse(generate_latest(gauges.Collector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def unavailable(request: HttpRequest) -> HttpResponse:
    if "text/html" not in request.headers.get("Accept", ""):
        return JsonResponse(error_body(Unavailable()), status=503, headers=RETRY_AFTER)
    message = _("Samovar cannot use its database or its disk just now. Try again shortly.")
    return HttpResponse(f"{message}\n", content_type="text/plain; charset=utf-8", status=503, headers=RETRY_AFTER)
