"""A task whose tool call needs a person's yes ends in ``waiting_user``. The decision starts its sequel."""

from contextlib import suppress

from django.db import IntegrityError
from django.db.models import QuerySet

from capabilities.models import Approval
from gitea_agent.models import Repository, Task
from gitea_agent.queue.entry import follow
from gitea_agent.states import State


def asked_by(task: Task) -> QuerySet[Approval]:
    return Approval.objects.filter(task_id=task.pk).order_by("pk")


def resume_decided() -> None:
    asked = Approval.objects.exclude(task_id=None)
    waiting = Task.objects.filter(state=State.WAITING_USER, pk__in=asked.values("task_id"))
    decided = waiting.exclude(pk__in=asked.filter(state__in=Approval.OPEN).values("task_id"))
    for task in decided.exclude(sequels__sequel=Task.Sequel.APPROVAL):
        if task.repository.status != Repository.Status.DISABLED:
            with suppress(IntegrityError):  # another sweep was first
                follow(task, Task.Sequel.APPROVAL, f"approval:{task.pk}", by="system")
