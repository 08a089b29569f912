"""The call log over REST."""

from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers

from capabilities.models import CallRecord
from samovar.core.api.base import CamelCaseModel, TenantViewSet


class CallSerializer(CamelCaseModel):
    hidden_tool = serializers.CharField(
        help_text="For admins: `TOOL: CODE`, if the tool was only hidden from the caller."
    )

    class Meta:
        model = CallRecord
        exclude = ["tenant", "hidden"]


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

    def restrict(self, rows: QuerySet) -> QuerySet:
        self.caller.require_sign_in_or_admin()
        return CallRecord.objects.seen_by(self.caller)
