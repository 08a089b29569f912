from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from gitea_agent.models.tasks import Task


class Check(models.Model):
    """The host's own run of a repository's check command, on one commit."""

    CONTEXT = "samovar/check"

    class Outcome(models.TextChoices):
        PASSED = "passed", _("passed")
        FAILED = "failed", _("failed")
        TIMED_OUT = "timed_out", _("ran out of time")
        FLOODED = "flooded", _("printed too much")
        NOT_STARTED = "not_started", _("could not start")

    task = models.ForeignKey(Task, models.CASCADE, related_name="checks")
    commit = models.CharField(max_length=64, db_index=True)
    command = models.TextField()
    outcome = models.CharField(max_length=16, choices=Outcome)
    exit_status = models.IntegerField(null=True, blank=True)
    seconds = models.FloatField()
    #: Its end, masked.
    output = models.TextField(blank=True)
    #: The same command's outcome on the base, which is tried only after a failure.
    base_commit = models.CharField(max_length=64)
    base_outcome = models.CharField(max_length=16, choices=Outcome, blank=True)
    #: The tests, and the files that steer them, in which the commit differs from the base: ``run.suite.touched``.
    tests = models.JSONField(default=dict, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.CONTEXT} of {self.commit}"

    @property
    def passed(self) -> bool:
        return self.outcome == self.Outcome.PASSED
