from typing import Any

from django.db.models import Q, QuerySet
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema_field
from rest_framework import mixins, serializers

from samovar.core import scopes, trail, vocabulary
from samovar.core.api.base import CamelCase, CamelCaseModel, TenantViewSet
from samovar.core.api.search import LogSearch
from samovar.core.audit import readable, ways_to_find
from samovar.core.models import AuditEvent


class RecordLinksSerializer(CamelCase):
    """Paths in the console, for admins."""

    user = serializers.CharField(allow_null=True)
    token = serializers.CharField(allow_null=True)
    target = serializers.CharField(allow_null=True)


class RecordSerializer(CamelCaseModel):
    """For a row that has ``user_id`` and ``token_id``, and its caller's label in the column ``client_field``."""

    client_field = "client"
    token_name = serializers.SerializerMethodField()
    links = serializers.SerializerMethodField()

    def target_link(self, row: Any) -> str:
        return ""

    def get_token_name(self, row: Any) -> str:
        return vocabulary.token_name(getattr(row, self.client_field))

    @extend_schema_field(RecordLinksSerializer)
    def get_links(self, row: Any) -> dict[str, str | None]:
        paths = {
            "user": trail.link_to("user", row.user_id),
            "token": trail.link_to("token", row.token_id),
            "target": self.target_link(row),
        }
        root = f"/admin/t/{request.auth.tenant}/" if (request := self.context.get("request")) else "/admin/"
        return {name: path.replace("/admin/", root, 1) or None for name, path in paths.items()}


class RecordFilter(filters.FilterSet):
    userId = filters.NumberFilter("user_id", min_value=0, max_value=2**62, decimal_places=0)
    tokenId = filters.NumberFilter("token_id", min_value=0, max_value=2**62, decimal_places=0)


class AuditEventSerializer(RecordSerializer):
    client_field = "actor"
    action_text = serializers.SerializerMethodField()
    error_text = serializers.SerializerMethodField()
    target_name = serializers.SerializerMethodField()

    class Meta:
        model = AuditEvent
        fields = [
            *("id", "created_at", "action", "actor", "target", "reason", "error_code", "detail", "action_text"),
            *("error_text", "user_id", "username", "token_id", "token_name", "target_name", "changes", "links"),
        ]

    def target_link(self, row: AuditEvent) -> str:
        return trail.target_link(row)

    def get_action_text(self, event: AuditEvent) -> str:
        return vocabulary.action_text(event.action)

    def get_error_text(self, event: AuditEvent) -> str:
        return vocabulary.code_text(event.error_code)

    def get_target_name(self, event: AuditEvent) -> str:
        return trail.target_text(event)


class AuditFilter(RecordFilter):
    class Meta:
        model = AuditEvent
        fields = ["action", "target", "username"]


class AuditViewSet(mixins.ListModelMixin, TenantViewSet):
    """Who did what, and why."""

    queryset = AuditEvent.objects.all()
    serializer_class = AuditEventSerializer
    filter_backends: Any = [*TenantViewSet.filter_backends, LogSearch]
    filterset_class = AuditFilter

    def restrict(self, rows: QuerySet) -> QuerySet:
        return readable(super().restrict(rows), by_operator=self.caller.has(scopes.OPERATOR))

    def ways_to_find(self, term: str) -> list[Q]:
        return ways_to_find(term, self.caller.tenant_id)
