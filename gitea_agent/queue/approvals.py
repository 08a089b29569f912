"""A task whose tool call needs a person's yes ends in ``waiting_user``. The decision starts its sequel."""

from contextlib import suppress

from django.db import IntegrityError
from django.db.models import QuerySet

from capabilities.approvals import states as approval_states
from capabilities.models import Approval
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Repository, Task
from gitea_agent.queue.entry import follow
from gitea_agent.states import FINAL, State

#: The error code of a task for as long as a decision would start its sequel.
NEEDED = "approval_needed"


def asked_by(task: Task) -> QuerySet[Approval]:
    return Approval.objects.filter(task_id=task.pk).order_by("pk")


def stop_waiting(tasks: QuerySet[Task]) -> bool:
    """Tell whether any of them was waiting."""
    if stopped := tasks.filter(state=State.WAITING_USER, error_code=NEEDED, sequels=None).update(error_code=""):
        reject_for_stopped_tasks()
    return bool(stopped)


def reject_for_stopped_tasks() -> None:
    """Nobody should be asked to approve a call of work that was stopped, or has failed."""
    pending = Approval.objects.filter(state=Approval.State.PENDING)
    stopped = Task.objects.filter(pk__in=pending.values("task_id"), state__in=FINAL).exclude(error_code=NEEDED)
    for approval in pending.filter(task_id__in=stopped.values("pk")):
        approval_states.move(approval, Approval.State.PENDING, Approval.State.REJECTED, reason="Its task has ended.")


def resume_decided() -> None:
    asked = Approval.objects.exclude(task_id=None)
    waiting = Task.objects.filter(pk__in=asked.values("task_id"), error_code=NEEDED, sequels=None)
    for task in waiting.exclude(pk__in=asked.filter(state__in=Approval.OPEN).values("task_id")):
        if task.repository.status != Repository.Status.DISABLED:
            with suppress(IntegrityError, Failure):  # another sweep was first, or a later one finds room in the budget
                follow(task, Task.Sequel.APPROVAL, f"approval:{task.pk}", by="system")
