"""What every operation of the OpenAPI document has in common."""

from typing import Any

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


def add_errors(result: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    result["components"]["schemas"]["Error"] = ERROR
    for operations in result["paths"].values():
        for method, operation in operations.items():
            for status, description in REFUSALS.items():
                if method != "get" or status not in _OF_A_BODY:
                    operation["responses"].setdefault(status, {"description": description, "content": content})
    return result
