from django.db import models

from gitea_agent.models.connections import Repository


class WatchedPull(models.Model):
    """A pull request that may be due an automatic review, and how far its events have been judged."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="watched_pulls", db_index=False)
    number = models.PositiveBigIntegerField()
    #: When to ask Gitea about it. Empty while nothing suggests that it has changed.
    look_at = models.DateTimeField(null=True, blank=True, db_index=True)
    #: Counts the reasons to look, so that one that comes during a look brings another.
    marks = models.PositiveIntegerField(default=0)
    #: The id of the last entry of its timeline that was judged. The opening counts as 0.
    judged = models.BigIntegerField(default=-1)
    was_draft = models.BooleanField(default=False)
    is_paused = models.BooleanField(default=False)
    #: When someone last said pause or resume, by Gitea's clock.
    told_at = models.DateTimeField(null=True, blank=True)
    #: The `triggers.Trigger` of a resume that is still to be judged.
    resume = models.JSONField(null=True, blank=True)
    #: The automatic reviews since it was opened or last resumed.
    reviews = models.PositiveIntegerField(default=0)
    closed_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "number"], name="one_watch_per_pull")]

    def __str__(self) -> str:
        return f"watch on pull request {self.number} of repository {self.repository_id}"
