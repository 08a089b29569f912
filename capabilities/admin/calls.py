import re
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.timezone import localtime
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from capabilities.kernel.errors import ErrorCode
from capabilities.models import CallRecord
from samovar.core import scopes
from samovar.core.admin.base import LogAdmin, searchable
from samovar.core.identity import caller_for_session
from samovar.core.models import Role

_OUTCOMES = {"SUCCESS": "success", **dict.fromkeys(map(str, ErrorCode), "danger"), "PENDING_APPROVAL": "warning"}


class OutcomeFilter(admin.SimpleListFilter):
    """Django's own would read the whole table for its choices."""

    title = _("outcome")
    parameter_name = "outcome"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(outcome, outcome) for outcome in _OUTCOMES]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(outcome=self.value()) if self.value() in _OUTCOMES else queryset


@admin.register(CallRecord)
class CallRecordAdmin(LogAdmin):
    """Every view of the log is one range of one index: in one tenant, newest first, and never counted."""

    introduction = _("Who called which tool, and how it ended. Arguments and results are never kept.")
    view_role = Role.MEMBER
    list_display = ["time", "capability", "shown_outcome", "client", "door", "milliseconds", "request_id"]
    list_filter = [OutcomeFilter]
    search_fields = ["capability"]
    search_help_text = _("A tool's name, a client or a request id, in full")
    actions = None

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        caller = caller_for_session(request)
        rows = CallRecord.objects.filter(tenant_id=caller.tenant_id)
        return rows if caller.has(scopes.ADMIN) else rows.filter(user_id=caller.user_id)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        if term := searchable(search_term):
            field = (
                "request_id"
                if re.fullmatch("[0-9a-f]{32}", term)
                else "client"
                if re.search("[: ]", term)
                else "capability"
            )
            queryset = queryset.filter(**{field: term})
        return queryset, False

    @display(description=_("time"))
    def time(self, call: CallRecord) -> str:
        return f"{localtime(call.created_at):%F %T}"

    @display(description=_("outcome"), label=_OUTCOMES)
    def shown_outcome(self, call: CallRecord) -> str:
        return call.outcome

    @display(description=_("milliseconds"))
    def milliseconds(self, call: CallRecord) -> str:
        return f"{call.duration_ms:.1f}"
