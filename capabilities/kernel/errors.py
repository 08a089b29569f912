"""The stable error codes, and the two exceptions that carry them."""

from enum import StrEnum

from django.core.exceptions import ImproperlyConfigured


class ErrorCode(StrEnum):
    CAPABILITY_NOT_FOUND = "CAPABILITY_NOT_FOUND"
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    UNAUTHENTICATED = "UNAUTHENTICATED"
    FORBIDDEN = "FORBIDDEN"
    TENANT_SCOPE_VIOLATION = "TENANT_SCOPE_VIOLATION"
    ORG_SCOPE_VIOLATION = "ORG_SCOPE_VIOLATION"
    SCHEMA_UNSUPPORTED = "SCHEMA_UNSUPPORTED"
    OUTPUT_SCHEMA_INVALID = "OUTPUT_SCHEMA_INVALID"
    EXECUTION_FAILED = "EXECUTION_FAILED"
    TIMEOUT = "TIMEOUT"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    RATE_LIMITED = "RATE_LIMITED"
    UNAVAILABLE = "UNAVAILABLE"  # the database
    PENDING_APPROVAL = "PENDING_APPROVAL"
    IDEMPOTENCY_CONFLICT = "IDEMPOTENCY_CONFLICT"


class Refusal(Exception):
    """Ends a call with a message that the caller will read, so keep secrets out of it.

    Any other exception from an executor becomes a bare EXECUTION_FAILED.
    """

    def __init__(
        self,
        message: str,
        code: ErrorCode = ErrorCode.INVALID_ARGUMENT,
        *,
        retry_after: int | None = None,
        schema_path: str = "",
        hidden_as: ErrorCode | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.retry_after = retry_after
        self.schema_path = schema_path
        # Why a capability that exists is not found. The log tells admins, and never the caller.
        self.hidden_as = hidden_as


class NotStarted(Refusal):
    """Nothing was done, so the same call can be tried again."""

    def __init__(self, message: str, code: ErrorCode = ErrorCode.EXECUTION_FAILED, *, retry_after: int = 1) -> None:
        super().__init__(message, code, retry_after=retry_after)


class Rejected(NotStarted):
    """An upstream did not accept the credentials."""


class DefinitionError(ImproperlyConfigured):
    """A capability that cannot be served. For our own, this stops the process from starting."""

    def __init__(self, message: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT) -> None:
        super().__init__(f"{code}: {message}")
        self.message = message
        self.code = code
