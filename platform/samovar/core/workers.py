"""Which workers are alive, and what each does by its own clock."""

import logging
import math
import threading
import time
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone
from kombu.exceptions import KombuError

from samovar import logs
from samovar.celery import Sweep, app, stopping, sweeps
from samovar.core.models import Worker
from samovar.core.models.workers import REPORT_SECONDS

logger = logging.getLogger(__name__)

#: So long without a report is a gap, and so long after one every live worker has reported again.
GAP_SECONDS = REPORT_SECONDS * 2
#: A smaller step of the clock makes no live worker look gone.
JUMP_SECONDS = REPORT_SECONDS


class _Contact:
    """This process's own record of reaching the database, by the monotonic clock."""

    last = math.inf
    steady_from = 0.0
    #: How far the time of day was ahead of the monotonic clock at the last report. A suspend or a step adds to it.
    clock_ahead = math.inf


def can_judge_silence() -> bool:
    """False during an outage of the database, and just after it or a jump of the clock: everyone looks gone then."""
    return not _is_out_of_touch() and _Contact.steady_from <= time.monotonic()


def _is_out_of_touch() -> bool:
    return time.monotonic() >= _Contact.last + GAP_SECONDS or _clock_ahead() > _Contact.clock_ahead + JUMP_SECONDS


def _clock_ahead() -> float:
    return timezone.now().timestamp() - time.monotonic()


def unserved_queues() -> list[str]:
    return sorted(set(Worker.QUEUES) - set(Worker.objects.alive().values_list("queue", flat=True)))


def broker_answers() -> bool:
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
    except KombuError:
        return False
    return True


def keep_reporting(queue: str) -> None:
    """Show this process as a live worker of ``queue`` until it is asked to stop."""
    threading.Thread(target=_report, args=[queue], name="worker-report", daemon=True).start()


def keep_sweeping() -> None:
    for sweep in sweeps(every_host=True):
        threading.Thread(target=_sweep, args=[sweep], name=sweep.task.name, daemon=True).start()


def run_last_sweeps() -> None:
    """After the turns have drained: a machine that is being retired still has their logs."""
    for sweep in sweeps(every_host=True):
        if sweep.last_round:
            _sweep_once(sweep)


def _report(queue: str) -> None:
    me: dict[str, Any] = {"host": settings.HOST_ID, "queue": queue}
    while not stopping.is_set():
        try:
            Worker.objects.update_or_create(**me, defaults={"seen_at": timezone.now()})
            now, clock_ahead = time.monotonic(), _clock_ahead()
            if _is_out_of_touch():
                _Contact.steady_from = now + GAP_SECONDS
            _Contact.last, _Contact.clock_ahead = now, clock_ahead
        except Error as error:
            _Contact.last = min(_Contact.last, time.monotonic() - GAP_SECONDS)
            logger.warning("the database did not take this worker's sign of life: %s", type(error).__name__)
            connection.close()
        stopping.wait(REPORT_SECONDS)
    with suppress(Error):
        Worker.objects.filter(**me).delete()


def _sweep(sweep: Sweep) -> None:
    while not stopping.is_set():
        _sweep_once(sweep)
        if sweep.seconds > 60:
            connection.close()
        stopping.wait(sweep.seconds)


def _sweep_once(sweep: Sweep) -> None:
    logs.start_context(job=sweep.task.name)
    try:
        sweep.task.run()
    except Exception:
        logger.exception("a sweep failed")
        connection.close()
