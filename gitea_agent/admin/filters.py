"""The filter that the lists of tasks and of deliveries share."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from gitea_agent.models import Repository
from samovar.core.identity import caller_for_session


class RepositoryFilter(admin.SimpleListFilter):
    title = _("repository")
    parameter_name = "repository"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        rows = Repository.objects.filter(tenant=caller_for_session(request).tenant_id)
        return [(str(pk), name) for pk, name in rows.values_list("pk", "name")]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        if self.value() is None:
            return queryset
        return (
            queryset.filter(repository=self.value()) if self.value() in dict(self.lookup_choices) else queryset.none()
        )
