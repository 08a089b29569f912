from django.db import models
from django.utils import timezone

from gitea_agent.models.effects import Effect


class LiveReceipt(models.Model):
    """A receipt that may still be edited. The row is deleted once Gitea has the folded text."""

    effect = models.OneToOneField(Effect, models.CASCADE, primary_key=True, related_name="+")
    #: The agent's plan and the host's phase, as Markdown that is safe to post.
    plan = models.TextField(blank=True)
    phase = models.TextField(blank=True)
    #: The text on Gitea. Empty if that is not known.
    shown = models.TextField(blank=True)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
    #: The process that is editing it. No other does, until it has died or ``due_at`` has passed.
    holder = models.CharField(max_length=128, blank=True)
    failures = models.PositiveIntegerField(default=0)
    #: An edit got no answer, and may yet land on top of a later one.
    in_doubt = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"live receipt {self.pk}"
