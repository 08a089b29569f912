"""So many calls a minute for each caller, counted in the database so that every process sees one count.

A caller's minute starts with its first call. A process takes a thousandth of the limit at a time, so a caller
costs about a thousand writes a minute at most. The limit is never passed. Below 2,000 a minute it is exact;
above, a caller can be refused early by the share that each other process still holds.
"""

import math
import threading
from dataclasses import dataclass, field

from django.conf import settings
from django.db import connection

from capabilities.kernel import clock
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.limits.idempotency import owner_of
from capabilities.models import RateWindow
from samovar.core.identity import Caller

WINDOW_SECONDS = 60
SHARES = 1000
_REMEMBERED_CALLERS = 10_000

# One statement, so atomic on SQLite and PostgreSQL alike. The ORM has no upsert that adds and returns.
_TAKE = """
    INSERT INTO capabilities_ratewindow AS w ("key", ends_at, used) VALUES (%s, %s, %s)
    ON CONFLICT ("key") DO UPDATE SET
        used = CASE WHEN w.ends_at > %s THEN w.used + excluded.used ELSE excluded.used END,
        ends_at = CASE WHEN w.ends_at > %s THEN w.ends_at ELSE excluded.ends_at END
    RETURNING ends_at, used
"""


class RateLimited(Refusal):
    def __init__(self, limit: int, seconds: int, *, again: bool) -> None:
        message = f"The limit of {limit} calls a minute is reached. Try again in {seconds} s."
        super().__init__(message, ErrorCode.RATE_LIMITED, retry_after=seconds)
        #: This process has refused the caller before in this minute.
        self.again = again


@dataclass
class _Share:
    left: int = 0
    ends_at: float = 0
    exhausted: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


_shares: dict[tuple[str, int], _Share] = {}


def spend(caller: Caller, kind: str = "call") -> None:
    """Count one request, or raise ``RateLimited``. Calls and lists are counted apart."""
    limit = caller.rate or settings.CAPABILITY_RATE
    key = f"{kind}:{caller.tenant_id}:{owner_of(caller)}"
    if len(_shares) > _REMEMBERED_CALLERS:
        forget()
    # What is taken inside a transaction can be rolled back, so it is not remembered.
    share = _Share() if connection.in_atomic_block else _shares.get((key, limit))
    share = share or _shares.setdefault((key, limit), _Share())
    with share.lock:
        now = clock.now().timestamp()
        if now >= share.ends_at:
            share.left, share.exhausted = 0, False
        again = share.exhausted
        if not share.left and not share.exhausted:
            share.left, share.ends_at = _take(key, limit, now)
            share.exhausted = not share.left
        if share.exhausted:
            raise RateLimited(limit, math.ceil(share.ends_at - now), again=again)
        share.left -= 1


def _take(key: str, limit: int, now: float) -> tuple[int, float]:
    size = max(1, limit // SHARES)
    with connection.cursor() as cursor:
        cursor.execute(_TAKE, [key, now + WINDOW_SECONDS, size, now, now])
        [(ends_at, used)] = cursor.fetchall()
    return max(0, min(size, limit - (used - size))), ends_at


def forget() -> None:
    """Give up this process's shares. That never lets a caller have more."""
    _shares.clear()


def prune() -> None:
    RateWindow.objects.filter(ends_at__lt=clock.now().timestamp()).delete()
