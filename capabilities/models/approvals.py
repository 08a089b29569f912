import uuid

import msgspec
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from capabilities.kernel.definitions import Result
from samovar.core.encryption import EncryptedTextField
from samovar.core.models import Tenant
from samovar.core.vocabulary import who_text


class Approval(models.Model):
    """A HIGH-risk call that waits for a person.

    pending -> rejected | expired | approved -> running -> succeeded | failed | interrupted
    """

    class State(models.TextChoices):
        PENDING = "pending", _("pending")
        REJECTED = "rejected", _("rejected")
        EXPIRED = "expired", _("expired")
        APPROVED = "approved", _("approved")
        RUNNING = "running", _("running")
        SUCCEEDED = "succeeded", _("succeeded")
        FAILED = "failed", _("failed")
        #: Its process died while it ran, or a backup was restored. It may have had its effect, so never runs again.
        INTERRUPTED = "interrupted", _("interrupted")

    OPEN = (State.PENDING, State.APPROVED, State.RUNNING)

    uuid = models.UUIDField(_("approval id"), default=uuid.uuid4, unique=True, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.PENDING, db_index=True)
    capability = models.CharField(_("tool"), max_length=128)
    definition_digest = models.CharField(max_length=64)
    arguments = EncryptedTextField(_("arguments"))
    fingerprint = models.CharField(max_length=64)

    # Who asked. Plain ids, not keys: a task's token is deleted long before the decision.
    client = models.CharField(_("asked by"), max_length=255)
    owner = models.CharField(max_length=64)
    token_id = models.BigIntegerField(null=True)
    user_id = models.BigIntegerField(null=True)
    username = models.CharField(max_length=150, blank=True, default="", db_default="")
    scopes = models.JSONField(default=list)
    project_id = models.BigIntegerField(null=True)
    conversation_id = models.BigIntegerField(null=True)
    task_id = models.BigIntegerField(_("task"), null=True, db_index=True)
    profile_id = models.BigIntegerField(null=True)

    created_at = models.DateTimeField(_("asked"))
    expires_at = models.DateTimeField(_("expires"))
    decided_by = models.CharField(_("decided by"), max_length=255, blank=True)
    decided_by_username = models.CharField(max_length=150, blank=True, default="", db_default="")
    decided_at = models.DateTimeField(_("decided"), null=True)
    reason = models.TextField(_("reason"), blank=True)
    #: While it runs: when its process must be taken for dead.
    deadline = models.DateTimeField(null=True)
    settled_at = models.DateTimeField(_("settled"), null=True)
    result = EncryptedTextField(_("result"), blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "owner", "fingerprint"], condition=Q(state="pending"), name="one_pending_per_request"
            )
        ]
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")

    def __str__(self) -> str:
        return _("%(tool)s by %(client)s") % {"tool": self.capability, "client": self.asker}

    @property
    def audit_name(self) -> str:
        return self.capability

    @property
    def asker(self) -> str:
        return who_text(self.client, self.username)

    @property
    def decider(self) -> str:
        return who_text(self.decided_by, self.decided_by_username)

    @property
    def outcome(self) -> Result | None:
        return msgspec.json.decode(self.result, type=Result) if self.result else None
