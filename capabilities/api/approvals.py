from collections.abc import Callable
from typing import Any

import msgspec
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from capabilities import verdicts
from capabilities.api.catalogue import ResultSerializer, result_body
from capabilities.models import Approval
from capabilities.records import tool_link
from samovar.core import scopes
from samovar.core.api.audit import RecordSerializer
from samovar.core.api.base import CamelCase, TenantViewSet, validated


class ApprovalSerializer(RecordSerializer):
    id = serializers.UUIDField(source="uuid")

    class Meta:
        model = Approval
        fields = [
            *("id", "state", "capability", "client", "task_id", "created_at", "expires_at"),
            *("decided_by", "decided_at", "reason", "settled_at"),
            *("user_id", "username", "token_id", "token_name", "decided_by_username", "links"),
        ]

    def target_link(self, row: Approval) -> str:
        return tool_link(row.capability)


class ApprovalDetailSerializer(ApprovalSerializer):
    arguments = serializers.SerializerMethodField()
    result = serializers.SerializerMethodField()

    class Meta(ApprovalSerializer.Meta):
        fields = [*ApprovalSerializer.Meta.fields, "arguments", "result"]

    def get_arguments(self, approval: Approval) -> dict[str, Any]:
        return msgspec.json.decode(approval.arguments)

    @extend_schema_field(ResultSerializer(allow_null=True))
    def get_result(self, approval: Approval) -> dict[str, Any] | None:
        return result_body(outcome) if (outcome := approval.outcome) else None


class VerdictSerializer(CamelCase):
    reason = serializers.CharField(default="", allow_blank=True, max_length=2000, help_text="Shown to whoever asked.")


class ApprovalViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet):
    """HIGH-risk calls, for the admins who decide them. A signed-in member reads their own."""

    queryset = Approval.objects.defer("arguments", "result")
    filterset_fields = ["state", "capability", "username"]
    lookup_field = "uuid"
    lookup_value_regex = "[0-9a-fA-F-]{36}"
    read_scope = ""

    def restrict(self, rows: QuerySet) -> QuerySet:
        self.caller.require_sign_in_or_admin()
        rows = super().restrict(rows)
        return rows if self.caller.has(scopes.ADMIN) else rows.filter(user_id=self.caller.user_id)

    def get_serializer_class(self) -> type[ApprovalSerializer]:
        return ApprovalSerializer if self.action == "list" else ApprovalDetailSerializer

    @extend_schema(request=VerdictSerializer)
    @action(["POST"], detail=True)
    def approve(self, request: Request, uuid: str) -> Response:
        """Say yes, and run the call. 409 if it no longer waits."""
        return self._decide(verdicts.approve)

    @extend_schema(request=VerdictSerializer)
    @action(["POST"], detail=True)
    def reject(self, request: Request, uuid: str) -> Response:
        """Say no. 409 if it no longer waits."""
        return self._decide(verdicts.reject)

    def _decide(self, verb: Callable[..., Approval]) -> Response:
        approval, given = self.get_object(), validated(VerdictSerializer, self.request.data)
        return Response(ApprovalDetailSerializer(verb(approval, by=self.caller, **given)).data)
