from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from memory_search import access
from memory_search.models import Session
from samovar.core.admin.base import ReadOnlyTenantAdmin
from samovar.core.identity import caller_for_session
from samovar.core.models import Role


@admin.register(Session)
class SessionAdmin(ReadOnlyTenantAdmin):
    view_role = Role.MEMBER
    fields = list_display = ("title", "tool", "project", "event_count")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return access.listed_for(caller_for_session(request))
