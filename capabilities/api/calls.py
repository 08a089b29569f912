"""The call log over REST."""

from typing import Any

from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers

from capabilities import calllog
from capabilities.models import CallRecord
from capabilities.records import tool_link
from samovar.core.api.audit import RecordFilter, RecordSerializer
from samovar.core.api.base import TenantViewSet
from samovar.core.api.search import LogSearch
from samovar.core.vocabulary import code_text


class CallSerializer(RecordSerializer):
    outcome_text = serializers.SerializerMethodField()
    hidden_tool = serializers.CharField(
        help_text="For admins: `TOOL: CODE`, if the tool was only hidden from the caller."
    )

    class Meta:
        model = CallRecord
        exclude = ["tenant", "hidden"]

    def get_outcome_text(self, call: CallRecord) -> str:
        return code_text(call.outcome)

    def target_link(self, row: CallRecord) -> str:
        return tool_link(row.capability)


class CallFilter(RecordFilter):
    requestId = filters.CharFilter("request_id")
    taskId = filters.NumberFilter("task_id", min_value=0, max_value=2**62, decimal_places=0)

    class Meta:
        model = CallRecord
        fields = ["capability", "client", "outcome", "username"]


class CallViewSet(mixins.ListModelMixin, TenantViewSet):
    """Who called what, and how it ended. A signed-in member sees their own calls."""

    queryset = CallRecord.objects.all()
    serializer_class = CallSerializer
    filter_backends: Any = [*TenantViewSet.filter_backends, LogSearch]
    ways_to_find = staticmethod(calllog.ways_to_find)
    filterset_class = CallFilter
    read_scope = ""

    def restrict(self, rows: QuerySet) -> QuerySet:
        self.caller.require_sign_in_or_admin()
        return CallRecord.objects.seen_by(self.caller)
