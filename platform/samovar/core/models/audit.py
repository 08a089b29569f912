from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from samovar.core.models.people import Tenant


class AuditEvent(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    created_at = models.DateTimeField(_("time"), auto_now_add=True)
    action = models.CharField(_("action"), max_length=64)
    actor = models.CharField(_("actor"), max_length=255)
    target = models.CharField(_("target"), max_length=255, blank=True)
    # Plain ids and the names of that time, so that a row outlasts a new name or a deletion.
    user_id = models.BigIntegerField(null=True, blank=True)
    username = models.CharField(max_length=150, blank=True, default="", db_default="")
    token_id = models.BigIntegerField(null=True, blank=True)
    target_name = models.CharField(max_length=255, blank=True, default="", db_default="")
    #: Each is ``{field, old, new}``, or ``{field, hidden}`` where a value could hold a secret.
    changes = models.JSONField(default=list, blank=True)
    reason = models.TextField(_("reason"), blank=True)
    error_code = models.CharField(_("error code"), max_length=64, blank=True)
    detail = models.JSONField(_("detail"), default=dict, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "-id"], name="audit_by_tenant"),
            models.Index(fields=["tenant", "target", "-id"], name="audit_by_target"),
            models.Index(fields=["tenant", "action", "-id"], name="audit_by_action"),
            models.Index(fields=["tenant", "actor", "-id"], name="audit_by_actor"),
            models.Index(fields=["tenant", "username", "-id"], name="audit_by_username"),
            models.Index(fields=["tenant", "target_name", "-id"], name="audit_by_target_name"),
            models.Index(fields=["tenant", "user_id", "-id"], condition=Q(user_id__isnull=False), name="audit_by_user"),
            models.Index(
                fields=["tenant", "token_id", "-id"], condition=Q(token_id__isnull=False), name="audit_by_token"
            ),
        ]
        verbose_name = _("audit event")
        verbose_name_plural = _("audit trail")

    def __str__(self) -> str:
        return f"{self.action} {self.target}"
