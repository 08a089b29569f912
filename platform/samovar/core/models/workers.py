from datetime import timedelta

from django.db import models
from django.utils import timezone

REPORT_SECONDS = 5
#: A worker that has not reported for this long is gone.
SILENCE = timedelta(seconds=REPORT_SECONDS * 4)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> "WorkerQuerySet":
        return self.filter(seen_at__gte=timezone.now() - SILENCE)


class Worker(models.Model):
    """A Celery worker's sign of life. The embedded broker has no broadcast to ask with."""

    QUEUES = ("jobs", "turns")
    #: In place of a queue, for a web machine's worker, which takes only that machine's own jobs.
    LOCAL = "local"

    host = models.CharField(max_length=64)
    queue = models.CharField(max_length=16)
    seen_at = models.DateTimeField()

    objects = WorkerQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "queue"], name="one_row_per_host_and_queue")]

    def __str__(self) -> str:
        return f"{self.queue}@{self.host}"
