from django.db import models, transaction
from django.db.models.functions import Now
from django.utils import timezone

from gitea_agent.models.connections import Repository
from gitea_agent.models.money import MoneyField
from gitea_agent.models.tasks import Conversation, Task
from samovar.core.models import Tenant


class BotPull(models.Model):
    """A pull request that the bot opened, and what became of it. It is kept for as long as its repository."""

    class Outcome(models.TextChoices):
        #: It is from before the upgrade, and Gitea has not been asked yet.
        UNKNOWN = "unknown"
        OPEN = "open"
        MERGED_UNCHANGED = "merged_unchanged"
        MERGED_CHANGED = "merged_changed"
        CLOSED = "closed"

    class CiEnd(models.TextChoices):
        """Why its CI is left to a person, for good."""

        TRIES_USED = "tries_used"
        NOTHING_PUSHED = "nothing_pushed"
        HELD = "held"
        NO_RIGHT = "no_right"
        PUSHED_TO = "pushed_to"
        STOPPED = "stopped"

    #: These are final. A closed one can be reopened.
    MERGED = (Outcome.MERGED_UNCHANGED, Outcome.MERGED_CHANGED)

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="pulls", db_index=False)
    number = models.PositiveBigIntegerField()
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, blank=True, related_name="pulls")
    #: The one that wrote its first version. Empty where that was not recorded.
    model = models.TextField(blank=True)
    #: The head that it was opened with, and the last that the bot pushed. Any other head is somebody else's push.
    first_head = models.CharField(max_length=64)
    head = models.CharField(max_length=64)
    outcome = models.CharField(max_length=16, choices=Outcome, default=Outcome.OPEN)
    #: When to ask Gitea for the outcome. Empty while nothing suggests that it has changed.
    look_at = models.DateTimeField(null=True, blank=True, db_index=True)
    #: When to read its CI because something has happened, and from when a poll reads it anyway.
    ci_look_at = models.DateTimeField(null=True, blank=True, default=timezone.now)
    ci_poll_at = models.DateTimeField(default=timezone.now, db_default=Now())
    ci_end = models.CharField(max_length=16, choices=CiEnd, blank=True, default="", db_default="")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "number"], name="one_row_per_pull")]
        indexes = [models.Index(fields=["outcome", "ci_end", "ci_look_at"], name="pull_by_ci_look")]

    def __str__(self) -> str:
        return f"pull request {self.number} of repository {self.repository_id}"

    @transaction.atomic
    def charge(self, task_id: int) -> None:
        """Count what the task has cost so far here, in place of wherever it was counted before."""
        task = Task.objects.only("amounts", "tokens", "priced_tokens").get(pk=task_id)
        costs = {**task.costs, **({"": None} if task.lacks_a_price else {})}
        PullCost.objects.filter(task=task).delete()
        PullCost.objects.bulk_create(
            PullCost(pull=self, task=task, currency=currency, cost=cost) for currency, cost in costs.items()
        )

    @classmethod
    def charge_for(cls, task: Task) -> None:
        """Call it in the transaction that ends the task. It counts for what it opened, or else worked on."""
        pull = cls.objects.filter(costs__task=task).first()
        if pull is None and (number := (task.target or {}).get("pull")):
            pull = cls.objects.filter(repository=task.repository_id, number=number).first()
        if pull:
            pull.charge(task.pk)


class PullCost(models.Model):
    """What one task spent on a pull request, in one currency. It is a copy, so that it outlasts the task."""

    pull = models.ForeignKey(BotPull, models.CASCADE, related_name="costs")
    task = models.ForeignKey(Task, models.SET_NULL, null=True, blank=True, related_name="pull_costs", db_index=False)
    #: Both are empty in the row for the requests whose price is unknown.
    currency = models.CharField(max_length=3, blank=True)
    cost = MoneyField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "currency"], name="one_pull_per_task")]

    def __str__(self) -> str:
        return f"task {self.task_id} for pull request {self.pull_id}"
