"""Which workers are alive."""

import logging
import threading
from typing import Any

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone

from samovar.celery import stopping
from samovar.core.models import Worker
from samovar.core.models.workers import REPORT_SECONDS

logger = logging.getLogger(__name__)


def unserved_queues() -> list[str]:
    return sorted(set(Worker.QUEUES) - set(Worker.objects.alive().values_list("queue", flat=True)))


def keep_reporting(queue: str) -> None:
    """Show this process as a live worker of ``queue`` until it is asked to stop."""
    threading.Thread(target=_report, args=[queue], name="worker-report", daemon=True).start()


def _report(queue: str) -> None:
    me: dict[str, Any] = {"host": settings.HOST_ID, "queue": queue}
    while not stopping.is_set():
        try:
            Worker.objects.update_or_create(**me, defaults={"seen_at": timezone.now()})
        except Error as error:
            logger.warning("the database did not take this worker's sign of life: %s", type(error).__name__)
            connection.close()
        stopping.wait(REPORT_SECONDS)
    Worker.objects.filter(**me).delete()
