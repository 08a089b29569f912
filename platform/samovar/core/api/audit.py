from rest_framework import mixins

from samovar.core.api.base import CamelCaseModel, TenantViewSet
from samovar.core.models import AuditEvent


class AuditEventSerializer(CamelCaseModel):
    class Meta:
        model = AuditEvent
        fields = ["id", "created_at", "action", "actor", "target", "reason", "error_code", "detail"]


class AuditViewSet(mixins.ListModelMixin, TenantViewSet):
    """Who did what, and why."""

    queryset = AuditEvent.objects.all()
    serializer_class = AuditEventSerializer
    filterset_fields = ["action", "target"]
