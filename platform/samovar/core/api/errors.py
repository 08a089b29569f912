"""The one shape of a REST error, ``{ok: false, errorCode, message, hint, fields?}``, in answers and in OpenAPI."""

from typing import Any

from django.db.models import RestrictedError
from django.utils.translation import gettext as _
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.views import exception_handler

from samovar.core.errors import Conflict, SamovarError, Unavailable, error_body
from samovar.core.lib.outages import DATABASE_OUTAGES

ERROR = {
    "type": "object",
    "required": ["ok", "errorCode", "message", "hint"],
    "properties": {
        "ok": {"type": "boolean", "enum": [False]},
        "errorCode": {"type": "string", "description": "Stable, for programs."},
        "message": {"type": "string"},
        "hint": {"type": "string", "description": "What to do next. It may be empty."},
        "fields": {"type": "object", "additionalProperties": True, "description": "The complaints, by field."},
    },
}
REFUSALS = {
    "400": "The request is not valid.",
    "401": "The token is missing, unknown, revoked or expired.",
    "403": "The caller lacks the scope.",
    "404": "There is no such thing in the caller's tenant.",
    "409": "The request conflicts with the present state.",
    "413": "The body is too large.",
    "415": "The body is not JSON.",
    "429": "The caller is over its rate.",
    "503": "The database or the index is not available.",
}
_OF_A_BODY = ("413", "415")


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


def add_errors(result: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    result["components"]["schemas"]["Error"] = ERROR
    for operations in result["paths"].values():
        for method, operation in operations.items():
            for status, description in REFUSALS.items():
                if method != "get" or status not in _OF_A_BODY:
                    operation["responses"].setdefault(status, {"description": description, "content": content})
    return result
