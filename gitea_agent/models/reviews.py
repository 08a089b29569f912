from django.db import models

from gitea_agent.models.connections import Repository


class ReviewRecord(models.Model):
    """What the automatic reviews of one pull request have come to. Only a review that is complete changes it."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="review_records", db_index=False)
    number = models.PositiveBigIntegerField()
    ledger = models.JSONField(default=dict)  # a `run.findings.Ledger`
    #: The summary, as Markdown that is safe to post. The line about a later review that broke off is no part of it.
    summary = models.TextField(blank=True)
    updated_at = models.DateTimeField(auto_now=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "number"], name="one_review_record_per_pull")]

    def __str__(self) -> str:
        return f"reviews of pull request {self.number} of repository {self.repository_id}"
