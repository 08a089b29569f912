from django.db.models import QuerySet
from rest_framework import mixins

from samovar.core import scopes
from samovar.core.api.base import CamelCaseModel, TenantViewSet
from samovar.core.audit import readable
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

    def restrict(self, rows: QuerySet) -> QuerySet:
        return readable(super().restrict(rows), by_operator=self.caller.has(scopes.OPERATOR))
