from django.db import models
from django.utils import timezone

from gitea_agent.models.connections import Repository
from gitea_agent.models.tasks import Task
from samovar.core.models import Tenant


class Ask(models.Model):
    """A request that was made in Samovar. The row comes before its issue, and stays to make a repeat harmless."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="asks")
    key = models.CharField(max_length=200)
    #: Of the title and the text, which are themselves kept only until the request is started or refused.
    digest = models.CharField(max_length=64)
    title = models.TextField(blank=True)
    text = models.TextField(blank=True)
    asker = models.CharField(max_length=255)
    task = models.ForeignKey(Task, models.SET_NULL, null=True, blank=True, related_name="+")
    #: When a worker should go on with it. Empty once it is started or refused.
    look_at = models.DateTimeField(null=True, blank=True, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "key"], name="one_ask_per_key")]

    def __str__(self) -> str:
        return self.key
