from django.db import models
from django.utils import timezone

from gitea_agent.models.connections import Repository
from gitea_agent.models.tasks import Task
from samovar.core.models import Tenant


class Effect(models.Model):
    """One write to Gitea. The row comes first, and Gitea is searched for the write before it is repeated."""

    class Kind(models.TextChoices):
        RECEIPT = "receipt"
        NOTICE = "notice"
        #: The final comment of a task that ends without a reply: a failure, a question, an abort.
        ENDING = "ending"
        PUSH = "push"
        PULL_REQUEST = "pull_request"
        #: The commit status of the host's check.
        STATUS = "status"
        #: A later edit of a pull request that the bot opened.
        DESCRIPTION = "description"
        REVIEW = "review"
        #: A new text for the one comment of a pull request's automatic reviews.
        SUMMARY = "summary"
        #: The patch of a change that is not pushed.
        ATTACHMENT = "attachment"
        #: Chores. Once one is concluded, its body is the sentence that tells the outcome.
        NEW_ISSUE = "new_issue"
        ISSUE_UPDATE = "issue_update"
        #: The issue of a schedule, or of a request made in Samovar. It comes before any task.
        OWN_ISSUE = "own_issue"
        REPLY = "reply"
        REPLY_RETRY = "reply_retry"
        FALLBACK = "fallback"

    class State(models.TextChoices):
        INTENDED = "intended"
        CONFIRMED = "confirmed"
        #: Gitea said yes, and then did not have it.
        MISSING = "missing"
        REFUSED = "refused"
        #: A push that waits for an admin, and one that an admin has handed to a later task.
        HELD = "held"
        RELEASED = "released"
        #: A held push that an admin has turned down.
        REJECTED = "rejected"

    #: Any worker posts these, in order. The rest need the task's lease.
    QUEUED = (Kind.RECEIPT, Kind.NOTICE, Kind.ENDING, Kind.SUMMARY)
    CHORES = (Kind.NEW_ISSUE, Kind.ISSUE_UPDATE)

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="effects")
    task = models.ForeignKey(Task, models.CASCADE, null=True, blank=True, related_name="effects")
    number = models.PositiveBigIntegerField()
    kind = models.CharField(max_length=16, choices=Kind)
    key = models.CharField(max_length=255)
    body = models.TextField(blank=True)
    #: Of a pull request, as the bot last worded it.
    title = models.TextField(blank=True)
    state = models.CharField(max_length=16, choices=State, default=State.INTENDED, db_index=True)
    tries = models.PositiveIntegerField(default=0)
    retry_at = models.DateTimeField(default=timezone.now)
    #: When to look for a duplicate, as an earlier try may still be on its way.
    recheck_at = models.DateTimeField(null=True, blank=True, db_index=True)
    holder = models.CharField(max_length=128, blank=True)
    held_until = models.DateTimeField(null=True, blank=True)
    #: The id of the comment or review, the number of the pull request, or the commit.
    remote_id = models.CharField(max_length=64, blank=True)
    url = models.CharField(max_length=500, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "key"], name="one_effect_per_key")]
        ordering = ["id"]

    def __str__(self) -> str:
        return self.key


class Control(models.Model):
    """A control request that was carried out. Its key makes a repeat harmless."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    key = models.CharField(max_length=255)
    action = models.CharField(max_length=32)
    target = models.CharField(max_length=64)
    #: The task that it started, if it started one.
    task = models.ForeignKey(Task, models.SET_NULL, null=True, blank=True, related_name="+")
    #: What it answered, which a repeat answers too.
    changed = models.BooleanField(default=True)
    message = models.TextField(blank=True, default="")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "key"], name="one_control_per_key")]

    def __str__(self) -> str:
        return f"{self.action} {self.target}"
