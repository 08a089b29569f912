"""Error pages. Under /api/ they have REST's one shape instead."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from samovar.core.errors import SamovarError, error_body
from samovar.core.lib.outages import is_outage
from samovar.core.web import probes


def refusal(request: HttpRequest, error: SamovarError, status: int = 0) -> HttpResponse:
    """It reads nothing from the database, which may be what failed."""
    status = status or error.status
    if request.path_info.startswith("/api/"):
        return JsonResponse(error_body(error), status=status)
    return HttpResponse(render_to_string("console/error.html", {"error": error, "status": status}), status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, SamovarError("bad_request", _("The request is malformed or too large.")))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    hint = _("Ask an admin, or choose another tenant.")
    return refusal(request, SamovarError("forbidden", _("Your role does not allow this."), hint=hint), 403)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    hint = _("Go back, reload the page and try again. Behind a proxy, check SAMOVAR_PUBLIC_URL.")
    return refusal(
        request, SamovarError("csrf_failed", _("This form has expired, so nothing was changed."), hint=hint), 403
    )


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(
        request, SamovarError("not_found", _("This page does not exist, or you do not have access to it.")), 404
    )


def server_error(request: HttpRequest) -> HttpResponse:
    if is_outage(sys.exception()):
        return probes.unavailable(request)
    hint = _("The server's log has the cause.")
    return refusal(request, SamovarError("internal_error", _("Something went wrong."), hint=hint), 500)
