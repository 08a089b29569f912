import re

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from samovar.core.admin.base import LogAdmin, newest, searchable, tenants_of
from samovar.core.audit import readable
from samovar.core.models import AuditEvent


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
        anywhere = Q(action__icontains=term) | Q(actor__icontains=term)
        return queryset.filter(anywhere, pk__gte=newest(AuditEvent, request)) if term else queryset, False
