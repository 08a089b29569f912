from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from gitea_agent.models.connections import Instance, Repository
from gitea_agent.models.tasks import Task
from samovar.core.masking import mask_keys
from samovar.core.models import Tenant


class Delivery(models.Model):
    """Something that happened on Gitea, brought by a webhook or found by polling, and what Samovar made of it."""

    class Outcome(models.TextChoices):
        ACCEPTED = "accepted", _("accepted")
        DUPLICATE = "duplicate", _("duplicate")
        IGNORED = "ignored", _("ignored")
        REJECTED = "rejected", _("rejected")
        PENDING = "pending", _("being looked up")
        HELD = "held", _("held for an admin")

    class Reason(models.TextChoices):
        NO_MENTION = "no_mention", _("The text does not mention the bot.")
        QUOTED_MENTION = (
            "quoted_mention",
            _("The bot's name is only in a quote, in code, in a link, or joined to other characters."),
        )
        OLD_MENTION = "old_mention", _("The mention was there before the edit.")
        OWN_COMMENT = "own_comment", _("The bot itself did this.")
        NOT_FOR_THE_BOT = "not_for_the_bot", _("Nothing in it is addressed to the bot.")
        UNSUPPORTED_EVENT = "unsupported_event", _("This kind of event starts nothing.")
        TEST_DELIVERY = "test_delivery", _("Gitea's test delivery.")
        UNKNOWN_REPOSITORY = "unknown_repository", _("The repository is not connected.")
        REPOSITORY_DISABLED = "repository_disabled", _("The repository is disabled.")
        WAY_OFF = "way_off", _("This way in is switched off for the repository.")
        NOT_A_WRITER = "not_a_writer", _("The sender may not write code here, and is not on the allow-list.")
        NOT_LISTED = "not_listed", _("Only the allow-list may start a task here.")
        RIGHTS_UNKNOWN = "rights_unknown", _("Gitea does not tell the bot whether the sender may write code.")
        EDITOR_UNKNOWN = "editor_unknown", _("It has changed since the request, and Gitea does not tell by whom.")
        ALREADY_SEEN = "already_seen", _("This request has been seen before.")
        OVER_BUDGET = "over_budget", _("A budget is spent.")
        COMMAND = "command", _("A command, such as stop or retry.")
        WITHDRAWN = "withdrawn", _("The issue was closed, or the mention deleted.")
        DELETED = "deleted", _("The issue or the repository was deleted.")
        STOPPED = "stopped", _("Someone said stop after this request.")
        DISMISSED = "dismissed", _("An admin dismissed it.")
        GITEA_REFUSED = "gitea_refused", _("Gitea would not give the details.")
        REVIEW_OFF = "review_off", _("It asks the bot for nothing, and automatic review is off.")
        REVIEW_FOLLOWS = (
            "review_follows",
            _("It asks the bot for nothing. A later entry decides on an automatic review."),
        )
        REVIEW_STARTED = "review_started", _("The pull request gets an automatic review.")
        REVIEW_DONE = "review_done", _("Another task reviews this commit, or has done so.")
        REVIEW_DRAFT = "review_draft", _("A draft gets no automatic review.")
        REVIEW_CLOSED = "review_closed", _("The pull request was closed before its automatic review.")
        REVIEW_PAUSED = "review_paused", _("Automatic review is paused for this pull request.")
        REVIEW_BOT = "review_bot", _("What a bot opens or pushes gets no automatic review.")
        REVIEW_OUTSIDER = "review_outsider", _("Whoever opened it or pushed to it may not ask the bot.")
        REVIEW_RIGHTS_UNKNOWN = (
            "review_rights_unknown",
            _("Gitea does not tell the bot whether whoever opened it or pushed to it may write code."),
        )
        REVIEW_PUSHER_UNKNOWN = "review_pusher_unknown", _("Gitea does not tell who pushed the last commit.")

    POLLED = "poll"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    instance = models.ForeignKey(Instance, models.CASCADE, related_name="deliveries")
    #: Gitea's id of the delivery. A polled one has its trigger's key instead.
    key = models.CharField(_("delivery id"), max_length=255)
    event = models.CharField(_("event"), max_length=64)
    action = models.CharField(_("action"), max_length=64, blank=True)
    repository = models.ForeignKey(
        Repository, models.CASCADE, null=True, blank=True, related_name="deliveries", verbose_name=_("repository")
    )
    repository_name = models.CharField(_("repository"), max_length=255, blank=True)
    number = models.PositiveBigIntegerField(_("number"), null=True, blank=True)
    sender = models.CharField(_("sender"), max_length=255, blank=True)
    outcome = models.CharField(_("outcome"), max_length=16, choices=Outcome, default=Outcome.PENDING, db_index=True)
    reason = models.CharField(_("why"), max_length=32, choices=Reason, blank=True)
    #: A code that narrows the reason down, such as the budget that is spent. `reports.delivery` has its words.
    detail = models.CharField(max_length=64, blank=True, default="", db_default="")
    comment_id = models.PositiveBigIntegerField(null=True, blank=True)
    #: What the comment or the description said, masked and cut short.
    text = models.TextField(blank=True, default="", db_default="")
    #: By Gitea's clock, which tells the order of edits whose webhooks overtake one another.
    text_written_at = models.DateTimeField(null=True, blank=True)
    #: The text is gone because its original was deleted, or because that was edited.
    is_text_erased = models.BooleanField(default=False, db_default=False)
    is_text_outdated = models.BooleanField(default=False, db_default=False)
    trigger_key = models.CharField(max_length=200, blank=True, db_index=True)
    #: While it is pending or held: the `Trigger` or `PossibleTrigger` that is still to be judged.
    waiting = models.JSONField(null=True, blank=True)
    retry_at = models.DateTimeField(default=timezone.now)
    task = models.ForeignKey(
        Task, models.SET_NULL, null=True, blank=True, related_name="deliveries", verbose_name=_("task")
    )
    created_at = models.DateTimeField(_("received"), default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["instance", "key"], name="one_row_per_delivery")]
        indexes = [
            models.Index(fields=["tenant", "-id"], name="delivery_by_tenant"),
            models.Index(fields=["tenant", "outcome", "-id"], name="delivery_by_outcome"),
            models.Index(fields=["tenant", "number", "-id"], name="delivery_by_number"),
            models.Index(fields=["tenant", "repository", "-id"], name="delivery_by_repository"),
            models.Index(fields=["tenant", "repository", "outcome", "-id"], name="delivery_by_both_filters"),
        ]
        verbose_name = _("delivery")
        verbose_name_plural = _("deliveries")

    def __str__(self) -> str:
        return f"{_('delivery')} {self.pk}"

    @property
    def audit_name(self) -> str:
        return f"{self.repository_name}#{self.number}" if self.number else self.repository_name

    @property
    def request_text(self) -> str:
        """An opening, a label or an assignment has no words of its own: the issue is the request."""
        waiting = self.waiting or {}
        issue = [waiting.get("subject", {}).get(part, "") for part in ("title", "body")]
        return mask_keys(
            waiting.get("text") or "\n\n".join(filter(None, issue)) or self.text, self.instance.known_secrets
        )
