import uuid
from decimal import Decimal

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from gitea_agent.models.connections import AUTOMATIC, Repository, TriggerKind
from gitea_agent.states import ACTIVE, State
from samovar.core.masking import mask_keys
from samovar.core.models import Tenant, Token


class Conversation(models.Model):
    """One issue or pull request: one Codex thread, one workspace. A pull request by the bot stays with its issue."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="conversations")
    number = models.PositiveBigIntegerField()
    thread_id = models.CharField(_("thread"), max_length=128, blank=True)
    #: Names the plain functions that the thread began with, which a resumed thread cannot change.
    thread_tools = models.CharField(max_length=64, blank=True)
    #: Names the instructions that the thread was last given.
    thread_instructions = models.CharField(max_length=64, blank=True)
    #: Someone said reset: the first task with a higher id than this starts afresh.
    reset_after = models.PositiveBigIntegerField(null=True, blank=True)
    #: The machine that has the workspace and the thread.
    host = models.CharField(max_length=64, blank=True)
    pull_number = models.PositiveBigIntegerField(null=True, blank=True)
    closed_at = models.DateTimeField(null=True, blank=True)
    #: When someone last said stop. A request from before then that turns up later does not run.
    stopped_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "number"], name="one_conversation_per_issue")]
        indexes = [models.Index(fields=["repository", "pull_number"], name="conversation_by_pull")]

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"


class Task(models.Model):
    """One request, from its receipt to its one final comment."""

    class Sequel(models.TextChoices):
        """How a task follows from an earlier one."""

        RETRY = "retry", _("a retry")
        APPROVAL = "approval", _("the decision on an approval")
        RELEASE = "release", _("the release of a held change")

    class Hearing(models.TextChoices):
        """How far a mention has come in the task that it joins."""

        TOLD = "told"
        ANSWERED = "answered"

    #: The fields in which the agent's tools record what it wants.
    WISHES = ("reply", "proposal", "review", "chores", "last_read", "rewording")

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="tasks", verbose_name=_("repository"))
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="tasks")
    #: In the markers of its comments and commits. Unlike the id, it cannot be guessed or pass to another request.
    uuid = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)

    # The request
    trigger_key = models.CharField(_("trigger"), max_length=200)
    way = models.CharField(_("started by"), max_length=32, choices=TriggerKind)
    #: The name of the schedule that started it, if one did.
    schedule = models.TextField(blank=True)
    number = models.PositiveBigIntegerField(_("number"))
    is_pull = models.BooleanField(default=False)
    title = models.TextField(_("title"), blank=True)
    requester = models.CharField(_("asked by"), max_length=255)
    requested_at = models.DateTimeField(_("asked"))
    trigger = models.JSONField()  # an `triggers.Trigger`
    context = models.JSONField(null=True, blank=True)  # a list of `run.context.FrozenComment`, frozen once
    follows = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="sequels")
    sequel = models.CharField(max_length=16, choices=Sequel, blank=True)
    #: Gitea may still hold a request for the bot's review that this task answers.
    review_requested = models.BooleanField(default=False)
    #: The task that was at work in the conversation when this one came. Cleared if this one runs by itself.
    joins = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="joined")
    hearing = models.CharField(max_length=16, choices=Hearing, blank=True)

    # The queue
    state = models.CharField(_("state"), max_length=32, choices=State, default=State.QUEUED)
    state_version = models.PositiveIntegerField(default=0)
    run_at = models.DateTimeField(_("next try"), default=timezone.now)
    retries = models.PositiveSmallIntegerField(_("retries"), default=0)
    restarts = models.PositiveSmallIntegerField(default=0)
    lease = models.UUIDField(null=True, blank=True)
    lease_expires_at = models.DateTimeField(null=True, blank=True)
    holder = models.CharField(max_length=128, blank=True)  # see `holders`
    token = models.ForeignKey(Token, models.SET_NULL, null=True, blank=True, related_name="+")
    #: Which of the repository's slots it holds, of how many; and which of the installation's, if those are limited.
    slot = models.PositiveSmallIntegerField(default=0)
    slots = models.PositiveSmallIntegerField(default=1)
    seat = models.PositiveIntegerField(null=True, blank=True)
    unblocked = models.BooleanField(default=False)

    # The work, and what the agent asked the host to do with it
    target = models.JSONField(null=True, blank=True)  # a `run.targets.Target`
    reply = models.TextField(blank=True)
    proposal = models.JSONField(null=True, blank=True)  # a `run.proposals.Proposal`
    review = models.JSONField(null=True, blank=True)
    review_scope = models.JSONField(null=True, blank=True)  # a `run.review_scope.Scope`
    chores = models.JSONField(default=list, blank=True)  # of `effects.chores.Chore`
    #: The digests of the issue's title and description, if the agent has read them again since its brief.
    last_read = models.JSONField(null=True, blank=True)
    #: A new ``title`` and new ``words`` for the bot's own pull request, which wait for no push.
    rewording = models.JSONField(default=dict, blank=True)
    last_message = models.TextField(blank=True)
    #: The turns so far are complete, and only the host's check is under way.
    is_checking = models.BooleanField(default=False)
    commit = models.CharField(max_length=64, blank=True)  # what the turn left in the workspace
    commit_host = models.CharField(max_length=64, null=True, blank=True)  # noqa: DJ001
    diff = models.TextField(blank=True)
    notes = models.JSONField(default=list, blank=True)  # what the host adds to the final comment

    # The outcome
    error_code = models.CharField(_("error code"), max_length=64, blank=True)
    error_detail = models.TextField(_("error detail"), blank=True)
    pull_request_url = models.CharField(_("pull request"), max_length=500, blank=True)
    tokens = models.PositiveBigIntegerField(_("tokens"), default=0)
    #: How many of them had a price, and what those cost in each currency. Both are sums of its charges.
    priced_tokens = models.PositiveBigIntegerField(default=0)
    amounts = models.JSONField(default=dict, blank=True)
    created_at = models.DateTimeField(_("received"), default=timezone.now)
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["repository", "trigger_key"], name="one_task_per_trigger"),
            models.UniqueConstraint(
                fields=["repository", "slot"], condition=Q(state__in=ACTIVE), name="one_active_task_per_slot"
            ),
            models.CheckConstraint(condition=Q(slot__lt=F("slots")), name="slot_within_the_limit"),
            models.UniqueConstraint(
                fields=["conversation"], condition=Q(state__in=ACTIVE), name="one_active_task_per_conversation"
            ),
            models.UniqueConstraint(fields=["seat"], condition=Q(state__in=ACTIVE), name="one_active_task_per_seat"),
        ]
        indexes = [
            models.Index(fields=["state", "id"], name="task_by_state"),
            models.Index(fields=["repository", "state"], name="task_by_repository_state"),
            models.Index(fields=["conversation", "state"], name="task_by_conversation_state"),
            models.Index(fields=["tenant", "-id"], name="task_by_tenant"),
            models.Index(fields=["tenant", "state", "-id"], name="task_by_tenant_state"),
            models.Index(fields=["tenant", "number", "-id"], name="task_by_number"),
            models.Index(fields=["tenant", "repository", "-id"], name="task_by_repository"),
            models.Index(fields=["tenant", "repository", "state", "-id"], name="task_by_both_filters"),
            models.Index(fields=["tenant", "created_at"], name="task_by_day"),
            models.Index(fields=["state"], condition=Q(review_requested=True), name="task_with_review_request"),
        ]
        verbose_name = _("task")
        verbose_name_plural = _("tasks")

    def __str__(self) -> str:
        return f"{_('task')} {self.pk}"

    @property
    def audit_name(self) -> str:
        return self.resource

    @property
    def resource(self) -> str:
        return f"{self.repository.name}#{self.number}"

    @property
    def url(self) -> str:
        return f"{self.repository.url}/{'pulls' if self.is_pull else 'issues'}/{self.number}"

    @property
    def is_auto_review(self) -> bool:
        return self.way == TriggerKind.AUTO_REVIEW

    @property
    def is_automatic(self) -> bool:
        return self.way in AUTOMATIC

    @property
    def is_quiet(self) -> bool:
        """It has no receipt."""
        return self.way in (TriggerKind.AUTO_REVIEW, TriggerKind.SCHEDULE)

    @property
    def is_a_ci_try(self) -> bool:
        """It has no receipt until it starts, as it may prove needless."""
        return self.way == TriggerKind.RED_CI and not self.sequel

    @property
    def page_url(self) -> str:
        """Empty without a public address. Not by ``reverse``, for which a worker would load the whole console."""
        path = f"/admin/t/{self.tenant.slug}/gitea_agent/task/{self.pk}/change/"
        return settings.PUBLIC_URL.rstrip("/") + path if settings.PUBLIC_URL else ""

    @property
    def started_by(self) -> str:
        """Why it started, in the reader's language."""
        way = _("the schedule %(name)s") % {"name": self.schedule} if self.schedule else self.get_way_display()
        return f"{self.get_sequel_display()} ({way})" if self.sequel else str(way)

    @property
    def request_text(self) -> str:
        text = self.trigger.get("text", "")
        if not text and self.way == "opened":
            text = self.trigger.get("subject", {}).get("body", "")
        return mask_keys(text, self.repository.instance.known_secrets)

    @property
    def reply_text(self) -> str:
        return mask_keys(self.reply, self.repository.instance.known_secrets)

    @property
    def notes_text(self) -> list[str]:
        return [mask_keys(note, self.repository.instance.known_secrets) for note in self.notes]

    @property
    def language(self) -> str:
        return self.repository.language

    @property
    def costs(self) -> dict[str, Decimal]:
        return {currency: Decimal(amount) for currency, amount in self.amounts.items()}

    @property
    def lacks_a_price(self) -> bool:
        return self.priced_tokens < self.tokens

    @property
    def currency(self) -> str | None:
        """None unless every request had a price, and all in this one."""
        return next(iter(self.amounts)) if len(self.amounts) == 1 and not self.lacks_a_price else None

    @property
    def cost(self) -> Decimal | None:
        return self.costs[self.currency] if self.currency else None


class Turn(models.Model):
    class Kind(models.TextChoices):
        MAIN = "main"
        #: After the host's check has failed.
        MEND = "mend"
        REPLY_RETRY = "reply_retry"

    task = models.ForeignKey(Task, models.CASCADE, related_name="turns")
    kind = models.CharField(max_length=16, choices=Kind)
    thread_id = models.CharField(max_length=128, blank=True, db_index=True)
    #: Empty until Codex has given one.
    turn_id = models.CharField(max_length=128, blank=True)
    status = models.CharField(max_length=32, default="running")
    #: What it ran with, by the names of that time. Without a provider, none of these was recorded.
    profile = models.CharField(max_length=50, blank=True, default="", db_default="")
    provider = models.CharField(max_length=50, blank=True, default="", db_default="")
    model = models.TextField(blank=True, default="", db_default="")
    tokens = models.PositiveBigIntegerField(default=0)
    started_at = models.DateTimeField(default=timezone.now, db_index=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["task", "turn_id"], condition=~Q(turn_id=""), name="one_row_per_turn"),
            models.UniqueConstraint(fields=["task"], condition=Q(kind="reply_retry"), name="one_reply_retry_per_task"),
        ]
        ordering = ["id"]

    def __str__(self) -> str:
        return self.turn_id


class Step(models.Model):
    """A message, command, edit or tool call of a turn, masked and cut short, for the task's page."""

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="steps")
    kind = models.CharField(max_length=16)
    title = models.TextField(blank=True)
    text = models.TextField(blank=True)
    failed = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.title
