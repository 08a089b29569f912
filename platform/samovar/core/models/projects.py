from django.db import models
from django.dispatch import Signal
from django.utils.translation import gettext_lazy as _

from samovar.core.models.people import Tenant

#: Sent with ``thread_id`` and ``by``, in the transaction that removes the session of one of the bot's threads.
thread_removed = Signal()


class Project(models.Model):
    """What a repository and the sessions about it both belong to."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="projects", verbose_name=_("tenant"))
    name = models.CharField(_("name"), max_length=255)
    remote = models.CharField(_("remote"), max_length=512, help_text=_("Its git remote, as host/owner/name."))

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "remote"], name="one_project_per_remote")]
        ordering = ["name"]
        verbose_name = _("project")
        verbose_name_plural = _("projects")

    def __str__(self) -> str:
        return self.name


class AgentLog(models.Model):
    """The session log of one of the bot's threads: the agent writes this row, and session search picks it up."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, related_name="agent_logs")
    tool = models.CharField(max_length=32, default="codex")
    thread_id = models.CharField(max_length=128)
    host = models.CharField(max_length=64, help_text="The HOST_ID of the machine that has the file.")
    path = models.TextField()
    title = models.TextField(blank=True)
    url = models.TextField(blank=True, help_text="The issue or pull request, on Gitea.")
    labels = models.JSONField(default=dict, help_text="repository, number, taskId, pullRequestUrl")
    updated_at = models.DateTimeField(auto_now=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tool", "thread_id"], name="one_log_per_thread")]

    def __str__(self) -> str:
        return self.thread_id
