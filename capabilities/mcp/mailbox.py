"""Messages to a running call. They go through the database, as the next request may reach another process or host."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta

import msgspec
from django.utils import timezone

from capabilities.kernel import documents
from capabilities.kernel.documents import Json
from capabilities.limits.idempotency import owner_of
from capabilities.models import Letter
from samovar.core.identity import Caller

KEPT_FOR = timedelta(minutes=15)
_POLL_SECONDS = 0.1


def address(caller: Caller, *parts: object) -> str:
    """No caller can name another's."""
    return documents.digest([caller.tenant_id, owner_of(caller), *map(repr, parts)])


def post(to: str, message: Json) -> None:
    prune()
    Letter.objects.create(address=to, body=documents.dumps(message), created_at=timezone.now())


def take(at: str, since: datetime | None = None) -> Json | None:
    """The oldest letter, which nobody else then gets."""
    letters = Letter.objects.filter(address=at)
    letter = (letters.filter(created_at__gte=since) if since else letters).order_by("pk").first()
    return msgspec.json.decode(letter.body) if letter and letter.delete()[0] else None


def wait(at: str, seconds: float, is_over: Callable[[], bool]) -> Json | None:
    deadline = time.monotonic() + seconds
    while (message := take(at)) is None and time.monotonic() < deadline and not is_over():
        time.sleep(_POLL_SECONDS)
    return message


def prune() -> None:
    Letter.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
