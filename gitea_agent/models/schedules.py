from django.db import models
from django.utils import timezone

from gitea_agent.models.connections import Repository
from gitea_agent.models.tasks import Task


class ScheduleState(models.Model):
    """A schedule of a repository's file: when it runs next, and on whose rights."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="schedules", db_index=False)
    name = models.TextField()
    cron = models.TextField()
    zone = models.TextField()
    request = models.TextField()
    changed_at = models.DateTimeField(default=timezone.now)
    #: The time of the next run. Whoever moves it on starts that run, in the same transaction.
    due_at = models.DateTimeField(null=True, blank=True)
    #: When a worker should next attend to it: for the run, to find its owner, or to try either again.
    look_at = models.DateTimeField(null=True, blank=True, db_index=True)
    owner = models.JSONField(null=True, blank=True)  # a `forge.objects.User`
    #: Of its standing issue. It is 0 before the first run.
    number = models.PositiveBigIntegerField(default=0)
    #: Why it did not run the last time, or will not the next.
    error_code = models.CharField(max_length=64, blank=True)
    last_task = models.ForeignKey(Task, models.SET_NULL, null=True, blank=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "name"], name="one_row_per_schedule")]
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class SeenPush(models.Model):
    """A push to the default branch that a signed webhook told of. Gitea's feed hides those of some people."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+", db_index=False)
    before = models.CharField(max_length=64)
    after = models.CharField(max_length=64)
    pusher = models.JSONField()  # a `forge.objects.User`
    seen_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "after"], name="one_row_per_push")]

    def __str__(self) -> str:
        return self.after
