from django.db import models
from django.utils.translation import gettext_lazy as _

from samovar.core.models.people import Tenant


class AuditEvent(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    created_at = models.DateTimeField(_("time"), auto_now_add=True)
    action = models.CharField(_("action"), max_length=64)
    actor = models.CharField(_("actor"), max_length=255)
    target = models.CharField(_("target"), max_length=255, blank=True)
    reason = models.TextField(_("reason"), blank=True)
    error_code = models.CharField(_("error code"), max_length=64, blank=True)
    detail = models.JSONField(_("detail"), default=dict, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "-id"], name="audit_by_tenant"),
            models.Index(fields=["tenant", "target", "-id"], name="audit_by_target"),
            models.Index(fields=["tenant", "action", "-id"], name="audit_by_action"),
        ]
        verbose_name = _("audit event")
        verbose_name_plural = _("audit trail")

    def __str__(self) -> str:
        return f"{self.action} {self.target}"
