"""Taking automatic reviews out of the queue. Nobody was told of them, so nobody is told of that."""

from contextlib import suppress

from django.db.models import QuerySet

from gitea_agent.models import Task, TriggerKind
from gitea_agent.queue import stopping
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import ACTIVE, PENDING, State


def drop(among: QuerySet[Task], reason: str, *, by: str = "system") -> None:
    """Those that wait. One that a worker has just taken runs."""
    for task in among.filter(way=TriggerKind.AUTO_REVIEW, state__in=PENDING):
        with suppress(TaskChanged):
            move(task, State.CANCELLED, by=by, reason=reason, error_code="", error_detail="")


def end(among: QuerySet[Task], reason: str, *, by: str) -> None:
    """Those that are at work too."""
    drop(among, reason, by=by)
    for task in among.filter(way=TriggerKind.AUTO_REVIEW, state__in=ACTIVE):
        stopping.stop(task, by=by, reason=reason)


def give_way_to(task: Task) -> None:
    """A request for a review takes the place of an automatic one of the same commit."""
    if task.review_requested and (head := head_of(task)):
        same = task.repository.tasks.filter(number=task.number, trigger__subject__head__sha=head)
        drop(same, f"task {task.pk} reviews it")


def head_of(task: Task) -> str:
    """The pull request's, at the time of the request. Empty where an older server did not tell."""
    return str((task.trigger["subject"].get("head") or {}).get("sha", ""))
