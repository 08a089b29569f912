"""Narrowing the lists of tasks and of deliveries, in ways that cost the same at any length."""

import re
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from gitea_agent.models import Repository
from samovar.core.admin.base import newest, searchable
from samovar.core.identity import caller_for_session

#: 12, #12, owner/name#12, or the address of the issue, the pull request or one of their comments.
_ISSUE = re.compile(
    r"(?:(?:\S*/)?(?P<name>[\w.-]+/[\w.-]+)(?:#|/issues/|/pulls/)|#)?(?P<number>[0-9]{1,18})(?:[/?#]\S*)?"
)


def search(request: HttpRequest, rows: QuerySet, term: str, *, name: str, words: list[str]) -> QuerySet:
    """``name`` is the field with the repository's name. Anything but an issue is looked for in the fields ``words``."""
    if not (term := searchable(term)):
        return rows
    if issue := _ISSUE.fullmatch(term):
        rows = rows.filter(number=issue["number"])
        return rows.filter(**{f"{name}__iexact": issue["name"]}) if issue["name"] else rows
    anywhere = Q(*((f"{field}__icontains", term.removeprefix("@")) for field in words), _connector=Q.OR)
    return rows.filter(anywhere, pk__gte=newest(rows.model, request))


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
