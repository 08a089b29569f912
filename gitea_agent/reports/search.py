"""Searching the lists of tasks and of deliveries, in ways that cost the same at any length."""

import re

from django.db.models import QuerySet

from gitea_agent.models import Delivery, Task
from samovar.core.storage.search import among_the_newest, searchable

#: 12, #12, owner/name#12, or the address of the issue, the pull request or one of their comments.
_ISSUE = re.compile(
    r"(?:(?:\S*/)?(?P<name>[\w.-]+/[\w.-]+)(?:#|/issues/|/pulls/)|#)?(?P<number>[0-9]{1,18})(?:[/?#]\S*)?"
)
#: The field with the repository's name, and those in which anything but an issue is looked for.
_FIELDS = {
    Task: ("repository__name", ["title", "requester", "error_code"]),
    Delivery: ("repository_name", ["sender", "repository_name", "key"]),
}


def search(rows: QuerySet, term: str, *, tenant_id: int) -> QuerySet:
    name, words = _FIELDS[rows.model]
    if issue := _ISSUE.fullmatch(term := searchable(term)):
        rows = rows.filter(number=issue["number"])
        return rows.filter(**{f"{name}__iexact": issue["name"]}) if issue["name"] else rows
    return among_the_newest(rows, term.removeprefix("@"), words, tenant_id=tenant_id)
