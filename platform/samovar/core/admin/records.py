import re

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from samovar.core.admin.base import LogAdmin, tenants_of
from samovar.core.audit import readable
from samovar.core.identity import caller_for_session
from samovar.core.models import AuditEvent
from samovar.core.storage.search import among_the_newest, searchable


@admin.register(AuditEvent)
class AuditEventAdmin(LogAdmin):
    introduction = _("Who did what, and why: in the console, over REST and on the command line.")
    list_display = ["created_at", "action", "actor", "target", "error_code", "reason"]
    fields = [*list_display, "detail"]
    search_fields = ["target"]
    search_help_text = _("task:12, or a recent action or actor")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return readable(super().get_queryset(request), by_operator=tenants_of(request) is None)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        term = searchable(search_term)
        if re.fullmatch("[a-z]+:[0-9]+", term):
            return queryset.filter(target=term), False
        tenant_id = caller_for_session(request).tenant_id
        return among_the_newest(queryset, term, ["action", "actor"], tenant_id=tenant_id), False
