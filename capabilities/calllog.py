"""The call log: who called what and how it ended, never with what or to what result.

Calls to ``/mcp`` are written in batches, a moment later, so that none waits for the database's write lock. A process
that is killed loses that moment. Writes do not depend on it: each has an audit row before its effect.
"""

import hashlib
import logging
import re
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db import Error, close_old_connections, connection, transaction
from django.db.models import Q, Subquery, Sum
from django.db.models.functions import TruncDate

from capabilities.kernel import clock
from capabilities.models import CallRecord, CallTotal
from samovar.core.lib.outages import DATABASE_OUTAGES
from samovar.core.models import AuditEvent, Tenant, User
from samovar.logs import log_context

logger = logging.getLogger(__name__)

#: The action of a write's row in the audit trail.
INVOKED = "capability.invoked"
BATCH_SECONDS = 0.2
_BACKLOG = 100_000
_PRUNED_AT_ONCE = 5000
_TOTALS_KEPT_FOR = timedelta(days=400)

_ADD_TO_TOTAL = """
    INSERT INTO capabilities_calltotal AS t (tenant_id, hour, capability, outcome, calls, duration_ms)
    VALUES (%s, %s, %s, %s, %s, %s)
    ON CONFLICT (tenant_id, hour, capability, outcome)
    DO UPDATE SET calls = t.calls + excluded.calls, duration_ms = t.duration_ms + excluded.duration_ms
"""


class Entry(NamedTuple):
    created_at: datetime
    tenant_id: int
    request_id: str
    client: str
    user_id: int | None
    org: str
    task_id: int | None
    door: str
    capability: str
    outcome: str
    schema_path: str
    duration_ms: float
    hidden: str = ""
    username: str = ""
    token_id: int | None = None


_waiting: deque[Entry] = deque(maxlen=_BACKLOG)
_batching = threading.Event()
_flushing = threading.Lock()


def record(entry: Entry) -> None:
    if entry.outcome != "SUCCESS":
        with log_context(requestId=entry.request_id, taskId=entry.task_id):
            logger.info(
                "request=%s client=%s tenant=%s org=%s capability=%s outcome=%s schema=%s ms=%.1f hidden=%s",
                *(entry.request_id, hashlib.sha256(entry.client.encode()).hexdigest()[:12], entry.tenant_id),
                *(entry.org, entry.capability, entry.outcome, entry.schema_path, entry.duration_ms, entry.hidden),
            )
    if connection.in_atomic_block:
        _insert([entry])
        return
    _waiting.append(entry)
    if entry.door != "mcp" or not _batching.is_set():
        flush()


def flush() -> None:
    with _flushing:
        batch = [_waiting.popleft() for _ in range(len(_waiting))]
        if not batch:
            return
        try:
            _insert(batch)
        except DATABASE_OUTAGES:
            _waiting.extendleft(reversed(batch))
            connection.close()
        except Error:
            # Kept, they would be refused for ever, and hold up all that follow.
            logger.error("the database refused %d entries of the call log", len(batch))


def _insert(entries: Sequence[Entry]) -> None:
    # Building model instances for `bulk_create` would cost about as much as serving the calls.
    columns, values = ", ".join(Entry._fields), ", ".join(["%s"] * len(Entry._fields))
    adapt = connection.ops.adapt_datetimefield_value
    durations = defaultdict(list)
    for entry in entries:
        hour = entry.created_at.replace(minute=0, second=0, microsecond=0)
        durations[entry.tenant_id, hour, entry.capability, entry.outcome].append(entry.duration_ms)
    # In one order, so that two processes cannot each hold a row that the other waits for.
    totals = [(key[0], adapt(key[1]), *key[2:], len(each), sum(each)) for key, each in sorted(durations.items())]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {CallRecord._meta.db_table} ({columns}) VALUES ({values})",
            [(adapt(entry.created_at), *entry[1:]) for entry in entries],
        )
        cursor.executemany(_ADD_TO_TOTAL, totals)


def start_batching() -> None:
    """For a web worker. The writer is no daemon, so a worker that is asked to stop writes its last batch."""
    if not _batching.is_set():
        _batching.set()
        threading.Thread(target=_write_batches, name="call-log", daemon=False).start()


def _write_batches() -> None:
    main = threading.main_thread()
    while main.is_alive():
        main.join(BATCH_SECONDS)
        if _waiting:
            flush()
            close_old_connections()


def ways_to_find(term: str) -> list[Q]:
    """Each way has its index. A person is found by the name of that time, and by today's."""
    if re.fullmatch("[0-9a-f]{32}", term):
        return [Q(request_id=term)]
    if re.match("(token|user):", term):
        return [Q(client=term)]
    person = Subquery(User.objects.filter(username=term).values("pk"))
    return [Q(capability=term), Q(username=term), Q(user_id=person), Q(client=f"token:{term}"), Q(client=term)]


def daily_totals(tenant_id: int, days: int) -> list[tuple[date, int, int, int]]:
    """For each of the last days that had calls: how many succeeded, failed, and were sent for approval.

    It reads the totals, and not the log.
    """
    since = datetime.combine(clock.now().date() - timedelta(days=days - 1), datetime.min.time(), UTC)
    good, asked = Q(outcome="SUCCESS"), Q(outcome="PENDING_APPROVAL")
    kinds = {"good": good, "failed": ~(good | asked), "asked": asked}
    by_day = CallTotal.objects.filter(tenant_id=tenant_id, hour__gte=since).values(day=TruncDate("hour", tzinfo=UTC))
    sums = by_day.annotate(**{name: Sum("calls", filter=kind, default=0) for name, kind in kinds.items()})
    return [(row["day"], row["good"], row["failed"], row["asked"]) for row in sums.order_by("day")]


def prune() -> None:
    CallTotal.objects.filter(hour__lt=clock.now() - _TOTALS_KEPT_FOR).delete()
    old = CallRecord.objects.filter(created_at__lt=clock.now() - timedelta(days=settings.CALL_LOG_DAYS))
    while CallRecord.objects.filter(pk__in=old.values("pk")[:_PRUNED_AT_ONCE]).delete()[0]:
        time.sleep(0.01)  # lets other writers have SQLite's one lock


def prune_audit() -> None:
    """Each round reads only a tenant's oldest calls, which one index gives in order."""
    old = AuditEvent.objects.filter(created_at__lt=clock.now() - timedelta(days=settings.CALL_AUDIT_DAYS))
    for tenant in list(Tenant.objects.all()):
        oldest = AuditEvent.objects.filter(tenant=tenant, action=INVOKED).order_by("pk").values("pk")[:_PRUNED_AT_ONCE]
        while old.filter(pk__in=oldest).delete()[0]:
            time.sleep(0.01)
