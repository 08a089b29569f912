"""What makes two requests the same. A write with a key happens once: sending it again gives the first result."""

from collections.abc import Callable
from datetime import timedelta

import msgspec
from django.utils.crypto import salted_hmac

from capabilities.kernel import clock, documents
from capabilities.kernel.definitions import Result
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.models import IdempotentCall
from samovar.core.identity import Caller

MAX_KEY_LENGTH = 200
KEPT_FOR = timedelta(hours=24)


def owner_of(caller: Caller) -> str:
    """Owns approvals and idempotency keys. A conversation outlasts the tokens of its tasks."""
    if caller.binding:
        return f"conversation:{caller.binding.conversation_id}"
    if caller.token_id:
        return f"token:{caller.token_id}"
    return f"user:{caller.user_id}" if caller.user_id else "operator"


def fingerprint_of(code: str, arguments: Json) -> str:
    """Keyed, so that a copy of the database does not let arguments be guessed."""
    return salted_hmac("capabilities.request", documents.digest([code, arguments]), algorithm="sha256").hexdigest()


def run_once(caller: Caller, key: str, code: str, arguments: Json, perform: Callable[[], Result]) -> Result:
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise Refusal(f"An idempotency key is up to {MAX_KEY_LENGTH} printable characters.")
    fingerprint = fingerprint_of(code, arguments)
    row, first = IdempotentCall.objects.get_or_create(
        tenant_id=caller.tenant_id,
        owner=owner_of(caller),
        key=key,
        defaults={"fingerprint": fingerprint, "created_at": clock.now()},
    )
    if not first:
        if row.fingerprint != fingerprint:
            raise Refusal("This idempotency key was used for another request.", ErrorCode.IDEMPOTENCY_CONFLICT)
        if not row.result:
            message = "The call with this idempotency key is still running, or was cut off. It is not run again."
            raise Refusal(message, ErrorCode.IDEMPOTENCY_CONFLICT)
        return msgspec.json.decode(row.result, type=Result)
    try:
        result = perform()
    except Exception:  # It raises only before the executor has started. Any later failure is its result.
        row.delete()
        raise
    IdempotentCall.objects.filter(pk=row.pk).update(result=documents.dumps(result))
    return result


def prune() -> None:
    IdempotentCall.objects.filter(created_at__lt=clock.now() - KEPT_FOR).delete()
