"""Refusals that reach a person: a stable code for programs, one sentence, and what to do next."""


class SamovarError(Exception):
    """The message and the hint are shown as they are, so neither may hold a secret."""

    status = 400

    def __init__(self, code: str, message: str, *, hint: str = "", retryable: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.retryable = retryable

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class Unauthenticated(SamovarError):
    status = 401


class Forbidden(SamovarError):
    status = 403


class NotFound(SamovarError):
    status = 404


class Conflict(SamovarError):
    status = 409


class TooLarge(SamovarError):
    status = 413


class Unavailable(SamovarError):
    status = 503

    def __init__(self) -> None:
        super().__init__("unavailable", "The database is not available.", hint="Try again shortly.", retryable=True)


def error_body(error: SamovarError) -> dict[str, object]:
    return {"ok": False, "errorCode": error.code, "message": error.message, "hint": error.hint}
