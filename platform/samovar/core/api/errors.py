"""The one shape of a REST error: ``{ok: false, errorCode, message, hint, fields?}``."""

from typing import Any

from django.db.models import RestrictedError
from django.utils.translation import gettext as _
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.views import exception_handler

from samovar.core.errors import Conflict, SamovarError, Unavailable, error_body
from samovar.core.lib.outages import DATABASE_OUTAGES


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, DATABASE_OUTAGES):
        error = Unavailable()
    if isinstance(error, RestrictedError):
        users = ", ".join(sorted(map(str, error.restricted_objects))[:10])
        error = Conflict("in_use", _("It is still used by %(users)s.") % {"users": users}, hint=_("Change that first."))
    if isinstance(error, SamovarError):
        headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else None
        return Response(error_body(error), status=error.status, headers=headers)

    response = exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, exceptions.ValidationError):
        fields = error.detail if isinstance(error.detail, dict) else {"nonFieldErrors": error.detail}
        message = _("These fields are not valid: %(names)s.") % {"names": ", ".join(map(str, fields))}
        invalid = SamovarError("invalid_argument", message)
        response.data = {**error_body(invalid), "fields": fields}
    else:
        detail = response.data["detail"]
        response.data = error_body(SamovarError(detail.code, str(detail)))
    return response
