from functools import cached_property

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from samovar.core.encryption import EncryptedTextField
from samovar.core.models.people import Tenant


class Event(models.TextChoices):
    HELD_CHANGE = "held_change", _("A change is held")
    HELD_REQUEST = "held_request", _("A request is held")
    APPROVAL = "approval", _("A tool call needs an approval")
    FAILURE = "failure", _("A task failed or is blocked")
    BUDGET = "budget", _("A budget is spent")
    DEAD_WORKER = "dead_worker", _("A worker died")


def all_events() -> list[str]:
    return list(Event.values)


class ChannelQuerySet(models.QuerySet["Channel"]):
    def counted(self) -> "ChannelQuerySet":
        """For a list: each row comes with its ``waiting`` and ``dropped``."""
        states = (Notification.State.WAITING.value, Notification.State.DROPPED.value)
        return self.annotate(
            **{s: models.Count("notifications", filter=models.Q(notifications__state=s)) for s in states}
        )


class Channel(models.Model):
    """A chat group or a mailbox that hears of a tenant's events."""

    class Service(models.TextChoices):
        FEISHU = "feishu", _("Feishu")
        DINGTALK = "dingtalk", _("DingTalk")
        WECOM = "wecom", _("WeCom")
        SLACK = "slack", "Slack"
        MAIL = "mail", _("Mail")

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    name = models.CharField(_("name"), max_length=64)
    service = models.CharField(_("service"), max_length=16, choices=Service)
    address = EncryptedTextField()
    signing_secret = EncryptedTextField(blank=True)
    #: All that is ever shown of the address.
    host = models.CharField(_("host"), max_length=255)
    set_by_operator = models.BooleanField(default=False)
    events = models.JSONField(default=all_events)
    language = models.CharField(_("language"), max_length=16, choices=settings.LANGUAGES, default="en")

    #: Nothing is sent before this: it spaces messages, and the tries of one that failed.
    next_at = models.DateTimeField(default=timezone.now)
    #: While a worker sends: when that worker must be taken for dead.
    held_until = models.DateTimeField(null=True)
    #: Since the last message that arrived.
    failures = models.PositiveIntegerField(default=0)
    sent_at = models.DateTimeField(_("last message"), null=True)
    failed_at = models.DateTimeField(_("last failure"), null=True)
    last_error = models.TextField(_("last error"), blank=True)

    objects = ChannelQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_channel_per_name")]
        verbose_name = _("notification channel")
        verbose_name_plural = _("notification channels")

    def __str__(self) -> str:
        return self.name

    @cached_property
    def waiting(self) -> int:
        return self.notifications.filter(state=Notification.State.WAITING).count()

    @cached_property
    def dropped(self) -> int:
        return self.notifications.filter(state=Notification.State.DROPPED).count()


class Notification(models.Model):
    """One event on its way to one channel. The row stays after that, so that the event is not told again."""

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        DROPPED = "dropped"

    # Without a constraint, so that removing a channel cannot fail the transaction of an event.
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="notifications", db_constraint=False)
    key = models.CharField(max_length=64)
    event = models.CharField(max_length=32, choices=Event)
    subject = models.TextField()
    detail = models.TextField(blank=True)
    path = models.CharField(max_length=500)
    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["channel", "key"], name="one_notification_per_event")]
        indexes = [models.Index(fields=["state", "channel"], name="notification_by_state")]

    def __str__(self) -> str:
        return f"{self.event} {self.pk}"
