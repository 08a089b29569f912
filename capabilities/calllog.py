"""The call log: who called what and how it ended, never with what or to what result.

Calls over MCP are written in batches, a moment later, so that none waits for the database's write lock. A process
that is killed loses that moment. Writes do not depend on it: each has an audit row before its effect.
"""

import atexit
import hashlib
import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from django.conf import settings
from django.db import Error, connection, transaction

from capabilities.kernel import clock
from capabilities.models import CallRecord

logger = logging.getLogger(__name__)

BATCH_SECONDS = 0.2
_BACKLOG = 100_000
_PRUNED_AT_ONCE = 5000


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


_waiting: deque[Entry] = deque(maxlen=_BACKLOG)
_arrived = threading.Event()
_flushing = threading.Lock()


def record(entry: Entry) -> None:
    if entry.outcome != "SUCCESS":
        logger.info(
            "request=%s client=%s tenant=%s org=%s capability=%s outcome=%s schema=%s ms=%.1f",
            *(entry.request_id, hashlib.sha256(entry.client.encode()).hexdigest()[:12], entry.tenant_id),
            *(entry.org, entry.capability, entry.outcome, entry.schema_path, entry.duration_ms),
        )
    if connection.in_atomic_block:
        _insert([entry])
        return
    _waiting.append(entry)
    if entry.door != "mcp":
        flush()
    elif not _arrived.is_set():
        _start_writer()
        _arrived.set()


def flush() -> None:
    with _flushing:
        batch = [_waiting.popleft() for _ in range(len(_waiting))]
        if not batch:
            return
        try:
            _insert(batch)
        except Error:
            logger.warning("the database did not take %d entries of the call log; they are kept", len(batch))
            _waiting.extendleft(reversed(batch))
            connection.close()


def _insert(entries: Sequence[Entry]) -> None:
    # Building model instances for `bulk_create` would cost about as much as serving the calls.
    columns, values = ", ".join(Entry._fields), ", ".join(["%s"] * len(Entry._fields))
    adapt = connection.ops.adapt_datetimefield_value
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {CallRecord._meta.db_table} ({columns}) VALUES ({values})",
            [(adapt(entry.created_at), *entry[1:]) for entry in entries],
        )


@cache
def _start_writer() -> None:
    atexit.register(flush)
    threading.Thread(target=_write_batches, name="call-log", daemon=True).start()


def _write_batches() -> None:
    while _waiting or _arrived.wait():
        time.sleep(BATCH_SECONDS)
        _arrived.clear()
        flush()


def prune() -> None:
    old = CallRecord.objects.filter(created_at__lt=clock.now() - timedelta(days=settings.CALL_LOG_DAYS))
    while CallRecord.objects.filter(pk__in=old.values("pk")[:_PRUNED_AT_ONCE]).delete()[0]:
        time.sleep(0.01)  # lets other writers have SQLite's one lock
