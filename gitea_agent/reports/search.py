"""Searching the lists of tasks and of deliveries, in ways that cost the same at any length."""

import re
from typing import NamedTuple

from django.db.models import Q, QuerySet

from gitea_agent.models import Delivery, Task
from gitea_agent.triggers import comment_key
from samovar.core.storage.search import among_the_newest, searchable

#: 12, #12, owner/name#12, or the address of the issue, the pull request or one of their comments.
_ISSUE = re.compile(
    r"(?:(?:\S*/)?(?P<name>[\w.-]+/[\w.-]+)(?:#|/issues/|/pulls/)|#)?(?P<number>[0-9]{1,18})(?:[/?#]\S*)?"
)
_COMMENT = re.compile(r"#issuecomment-([0-9]{1,18})\Z")
#: A task, as the pages, the bot's comments and the audit trail name it.
_TASK = re.compile(r"(?:task|任务)[ :#]*([0-9]{1,18})", re.IGNORECASE)
#: The fields in which anything but a number is looked for.
_WORDS = {Task: ["title", "requester", "error_code"], Delivery: ["sender", "repository_name", "key"]}
#: Gitea's webhook of a review does not name the review's comments.
_MAY_HOLD_A_COMMENT = Q(event__endswith="_comment") | Q(event__endswith="_approved") | Q(event__endswith="_rejected")


class Place(NamedTuple):
    repository: str | None
    number: int
    comment_id: int | None


def place_in(term: str) -> Place | None:
    if not (issue := _ISSUE.fullmatch(term := searchable(term))):
        return None
    comment = _COMMENT.search(term)
    return Place(issue["name"], int(issue["number"]), int(comment[1]) if comment else None)


def search(rows: QuerySet, term: str, *, tenant_id: int) -> QuerySet:
    term = searchable(term)
    if task := _TASK.fullmatch(term):
        return rows.filter(**{"pk" if rows.model is Task else "task": task[1]})
    if not (place := place_in(term)):
        return among_the_newest(rows, term.removeprefix("@"), _WORDS[rows.model], tenant_id=tenant_id)
    if rows.model is Task and term.isdecimal():
        # With OR in place of the union, SQLite would read all of the tenant's tasks.
        of_the_issue = Task.objects.filter(tenant=tenant_id, number=place.number).values("pk")
        return rows.filter(pk__in=of_the_issue.union(Task.objects.filter(pk=place.number).values("pk")))
    if rows.model is Task or place.comment_id is None:
        return _on_the_issue(rows, place)
    if has_arrived(place, tenant_id=tenant_id):
        return _of_the_comment(rows, place)
    return (
        _on_the_issue(rows, place)
        .filter(_MAY_HOLD_A_COMMENT, comment_id=None)
        .exclude(trigger_key__startswith="comment:")
    )


def has_arrived(comment: Place, *, tenant_id: int) -> bool:
    return _of_the_comment(Delivery.objects.filter(tenant=tenant_id), comment).exists()


def _of_the_comment(rows: QuerySet, place: Place) -> QuerySet:
    named = Q(comment_id=place.comment_id) | Q(trigger_key=comment_key(place.comment_id or 0))
    return _on_the_issue(rows, place).filter(named)


def _on_the_issue(rows: QuerySet, place: Place) -> QuerySet:
    rows = rows.filter(number=place.number)
    if not place.repository:
        return rows
    named = Q(repository__name__iexact=place.repository)
    return rows.filter(named if rows.model is Task else named | Q(repository_name__iexact=place.repository))
