from django.db import models
from django.db.models import Case, F, Q, Value, When
from django.utils.translation import gettext_lazy as _

from capabilities.kernel.errors import ErrorCode
from samovar.core import scopes
from samovar.core.encryption import EncryptedTextField
from samovar.core.identity import Caller
from samovar.core.models import Tenant

_BY_CLIENTS = Q(door="mcp", task_id__isnull=True)


class CallRecordQuerySet(models.QuerySet["CallRecord"]):
    def by_clients(self) -> "CallRecordQuerySet":
        """Calls over MCP that were not the bot's own. Filter by tenant as well: the index starts with it."""
        return self.filter(_BY_CLIENTS)

    def seen_by(self, caller: Caller) -> "CallRecordQuerySet":
        """An admin's are the tenant's, a member's their own. ``hidden_tool`` is what they may know of ``hidden``.

        Do not filter by tenant again: SQLite would expect so few rows that it passed over the index of a search.
        """
        rows = self.filter(tenant_id=caller.tenant_id)
        if caller.has(scopes.OPERATOR):
            return rows.annotate(hidden_tool=F("hidden"))
        if caller.has(scopes.ADMIN):
            foreign = When(hidden__endswith=ErrorCode.TENANT_SCOPE_VIOLATION.value, then=Value(""))
            return rows.annotate(hidden_tool=Case(foreign, default="hidden"))
        return rows.filter(user_id=caller.user_id).annotate(hidden_tool=Value(""))


class CallRecord(models.Model):
    """That a call was made, and how it ended. It holds neither arguments nor results."""

    # Rows are written in batches, which a tenant deleted in between must not spoil.
    tenant = models.ForeignKey(
        Tenant, models.CASCADE, related_name="+", db_index=False, db_constraint=False, verbose_name=_("tenant")
    )
    created_at = models.DateTimeField(_("time"), db_index=True)
    request_id = models.CharField(_("request id"), max_length=32)
    client = models.CharField(_("client"), max_length=255)
    user_id = models.BigIntegerField(_("user id"), null=True)
    #: What the user was called then.
    username = models.CharField(max_length=150, blank=True, default="", db_default="")
    token_id = models.BigIntegerField(null=True)
    org = models.CharField(_("organisation"), max_length=100, blank=True)
    task_id = models.BigIntegerField(_("task"), null=True)
    door = models.CharField(_("through"), max_length=16)
    capability = models.CharField(_("tool"), max_length=128, blank=True)
    #: SUCCESS, or an error code.
    outcome = models.CharField(_("outcome"), max_length=32)
    schema_path = models.CharField(_("schema path"), max_length=255, blank=True)
    duration_ms = models.FloatField(_("milliseconds"))
    #: ``TOOL: CODE``, if the tool was only hidden from the caller. The other columns say what the caller was told.
    hidden = models.CharField(max_length=200, blank=True, default="")

    objects = CallRecordQuerySet.as_manager()

    class Meta:
        # One for each way in which the log is listed, so that a rare value is found as fast as a common one.
        indexes = [
            models.Index(fields=["tenant", "-id"], name="calls_by_tenant"),
            models.Index(fields=["tenant", "-id"], condition=_BY_CLIENTS, name="calls_by_mcp_clients"),
            models.Index(fields=["tenant", "capability", "-id"], name="calls_by_capability"),
            models.Index(fields=["tenant", "client", "-id"], name="calls_by_client"),
            models.Index(fields=["tenant", "outcome", "-id"], name="calls_by_outcome"),
            models.Index(fields=["tenant", "request_id", "-id"], name="calls_by_request"),
            models.Index(fields=["tenant", "task_id", "-id"], condition=Q(task_id__isnull=False), name="calls_by_task"),
            models.Index(fields=["tenant", "user_id", "-id"], condition=Q(user_id__isnull=False), name="calls_by_user"),
            models.Index(fields=["tenant", "username", "-id"], name="calls_by_username"),
            models.Index(
                fields=["tenant", "token_id", "-id"], condition=Q(token_id__isnull=False), name="calls_by_token"
            ),
        ]
        verbose_name = _("call")
        verbose_name_plural = _("call log")

    def __str__(self) -> str:
        return self.request_id


class CallTotal(models.Model):
    """The log, summed by the hour as it is written. Charts read this, whose size does not grow with traffic."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    hour = models.DateTimeField()
    capability = models.CharField(max_length=128, blank=True)
    outcome = models.CharField(max_length=32)
    calls = models.BigIntegerField()
    duration_ms = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "hour", "capability", "outcome"], name="one_total_per_hour")
        ]

    def __str__(self) -> str:
        return f"{self.capability} at {self.hour}"


class RateWindow(models.Model):
    """How much of its current minute a caller has used, on all processes together."""

    key = models.CharField(primary_key=True, max_length=100)
    ends_at = models.FloatField(help_text="Seconds since the epoch.")
    used = models.BigIntegerField()

    def __str__(self) -> str:
        return self.key


class IdempotentCall(models.Model):
    """A write that came with a key. The row precedes the effect, and the result follows it."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    owner = models.CharField(max_length=64)
    key = models.CharField(max_length=200)
    fingerprint = models.CharField(max_length=64)
    result = EncryptedTextField(blank=True)
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "owner", "key"], name="one_call_per_key")]

    def __str__(self) -> str:
        return self.key
