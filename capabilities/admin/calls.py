from typing import Any

from django.contrib import admin
from django.db.models import QuerySet, Value
from django.http import HttpRequest
from django.utils.timezone import localtime
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from capabilities.admin.base import own_or_managed
from capabilities.calllog import ways_to_find
from capabilities.kernel.errors import ErrorCode
from capabilities.models import CallRecord
from capabilities.records import DOORS, tool_link
from samovar.core.admin import cells
from samovar.core.admin.base import LogAdmin, is_list
from samovar.core.identity import Caller, caller_for_session
from samovar.core.models import Role
from samovar.core.scopes import ADMIN
from samovar.core.storage.search import searchable
from samovar.core.vocabulary import code_text

_OUTCOMES = {"SUCCESS": "success", **dict.fromkeys(map(str, ErrorCode), "danger"), "PENDING_APPROVAL": "warning"}


class OutcomeFilter(admin.SimpleListFilter):
    """Django's own would read the whole table for its choices."""

    title = _("outcome")
    parameter_name = "outcome"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(outcome, code_text(outcome)) for outcome in _OUTCOMES]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(outcome=self.value()) if self.value() in _OUTCOMES else queryset


class TokenFilter(admin.SimpleListFilter):
    """For the link on a token's page. It goes by the id, since a name may have been another token's."""

    title = _("token")
    parameter_name = "token"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(value, gettext("The chosen token"))] if (value := self.value()) else []

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        value = self.value() or ""
        return queryset.filter(token_id=value) if value.isdecimal() and len(value) < 19 else queryset.none()


def _seen_by(caller: Caller) -> QuerySet:
    return CallRecord.objects.seen_by(caller).annotate(has_links=Value(caller.has(ADMIN)))


@admin.register(CallRecord)
class CallRecordAdmin(LogAdmin):
    """Every view of the log is one range of one index: in one tenant, newest first, and never counted."""

    introduction = _("Who called which tool, and how it ended. Arguments and results are never kept.")
    view_role = Role.MEMBER
    list_display = ["time", "tool", "shown_outcome", "person", "token", "through", "milliseconds", "request_id"]
    fields = [*list_display, "org", "task_id", "schema_path"]
    list_filter = [OutcomeFilter, TokenFilter]
    search_fields = ["capability"]
    search_help_text = _("A person, a token, a tool or a request id, in full")
    actions = None

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        if is_list(request):
            return _seen_by(caller_for_session(request))
        return own_or_managed(super().get_queryset(request), request)

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> CallRecord | None:
        call = super().get_object(request, object_id, from_field)
        return call and _seen_by(self.caller(request, call)).filter(pk=call.pk).first()

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        term = searchable(search_term)
        return self.found(request, queryset, ways_to_find(term)) if term else (queryset, False)

    @display(description=_("tool"))
    def tool(self, call: Any) -> str:
        if call.hidden_tool:
            tool, __, code = call.hidden_tool.rpartition(": ")
            words = _("hidden from the caller: %(tool)s") % {"tool": f"{tool} ({code_text(code)})"}
            return cells.with_code(words, call.hidden_tool)
        return cells.linked(call.capability, tool_link(call.capability))

    @display(description=_("person"))
    def person(self, call: Any) -> str:
        if call.task_id:
            return cells.task(call.task_id, has_link=call.has_links)
        return cells.person(call.client, call.username, call.user_id if call.has_links else None)

    @display(description=_("token"))
    def token(self, call: Any) -> str:
        return "-" if call.task_id else cells.token(call.client, call.token_id if call.has_links else None)

    @display(description=_("through"))
    def through(self, call: CallRecord) -> str:
        return str(DOORS.get(call.door, call.door))

    @display(description=_("time"))
    def time(self, call: CallRecord) -> str:
        return f"{localtime(call.created_at):%F %T %Z}"

    @display(description=_("outcome"), label=_OUTCOMES)
    def shown_outcome(self, call: CallRecord) -> tuple[str, str]:
        return call.outcome, cells.with_code(code_text(call.outcome), call.outcome)

    @display(description=_("milliseconds"))
    def milliseconds(self, call: CallRecord) -> str:
        return f"{call.duration_ms:.1f}"
