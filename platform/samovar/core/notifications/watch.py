"""Every worker, of whichever queue, watches the others and sends what waits.

So neither needs Celery, and the death of the only ``jobs`` worker is told by the ``turns`` worker beside it.
"""

import logging
import threading
from datetime import timedelta

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone
from django.utils.translation import gettext as _

from samovar.celery import stopping
from samovar.core.lib.outages import DATABASE_OUTAGES
from samovar.core.models import Event, Worker
from samovar.core.models.workers import SILENCE
from samovar.core.notifications import delivery
from samovar.core.notifications.events import notify
from samovar.core.workers import can_judge_silence

logger = logging.getLogger(__name__)

ROUND_SECONDS = 3
#: The row of a machine that never came back stays, and is no news after this.
NEWS_FOR = timedelta(days=1)
#: Each holds a connection to the database.
_senders = threading.BoundedSemaphore(4)


def keep_watching() -> None:
    threading.Thread(target=_watch, name="notifications", daemon=True).start()


def report_silent_workers() -> None:
    if can_judge_silence():
        now = timezone.now()
        for worker in Worker.objects.filter(seen_at__range=(now - NEWS_FOR, now - SILENCE)):
            _report(worker)


def report_predecessors(*queues: str) -> None:
    """Before this machine's new workers report. One that was stopped took its row away, so a row means a death."""
    try:
        for worker in Worker.objects.filter(host=settings.HOST_ID, queue__in=queues):
            _report(worker)
    except Error as error:
        logger.warning("could not look for workers that died: %s", type(error).__name__)
    finally:
        if not connection.in_atomic_block:
            connection.close()


def _report(worker: Worker) -> None:
    """Its key is the hour of its last report, so that a worker that dies over and over is told of once an hour."""

    def detail() -> str:
        return _("Its last sign of life was at %(time)s UTC.") % {"time": f"{worker.seen_at:%F %T}"}

    key = f"{worker}:{worker.seen_at:%FT%H}"
    notify(Event.DEAD_WORKER, None, key, f"{worker.queue} · {worker.host}", detail=detail)


def _watch() -> None:
    while not stopping.wait(ROUND_SECONDS):
        try:
            report_silent_workers()
            for channel_id in list(delivery.due().order_by("next_at").values_list("pk", flat=True)):
                if _senders.acquire(blocking=False):
                    # No daemon: a worker that stops finishes its message, which would otherwise be sent again.
                    threading.Thread(target=_deliver, args=[channel_id], daemon=False).start()
        except DATABASE_OUTAGES:
            connection.close()  # The worker's own report logs the outage.
        except Exception:
            logger.exception("could not look for notifications")
            connection.close()


def _deliver(channel_id: int) -> None:
    try:
        delivery.deliver(channel_id)
    except Exception:
        logger.exception("could not notify channel %s", channel_id)
    finally:
        _senders.release()
        connection.close()
