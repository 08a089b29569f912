"""What makes two requests the same caller's, or the same request."""

from django.utils.crypto import salted_hmac

from capabilities.kernel import documents
from capabilities.kernel.documents import Json
from samovar.core.identity import Caller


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
