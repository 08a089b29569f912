from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins

from capabilities.models import CallRecord
from samovar.core import scopes
from samovar.core.api.base import CamelCaseModel, TenantViewSet


class CallSerializer(CamelCaseModel):
    class Meta:
        model = CallRecord
        exclude = ["tenant"]


class CallFilter(filters.FilterSet):
    requestId = filters.CharFilter("request_id")
    taskId = filters.NumberFilter("task_id", min_value=0, max_value=2**62, decimal_places=0)

    class Meta:
        model = CallRecord
        fields = ["capability", "client", "outcome"]


class CallViewSet(mixins.ListModelMixin, TenantViewSet):
    """Who called what, and how it ended. A signed-in member sees their own calls."""

    queryset = CallRecord.objects.all()
    serializer_class = CallSerializer
    filterset_class = CallFilter
    read_scope = ""

    def get_queryset(self) -> QuerySet:
        rows = super().get_queryset()
        if getattr(self, "swagger_fake_view", False) or self.caller.has(scopes.ADMIN):
            return rows
        if self.caller.token_id:
            self.caller.require(scopes.ADMIN)
        return rows.filter(user_id=self.caller.user_id)
