from collections.abc import Iterator

from django.db.models import QuerySet
from django.urls import reverse

from gitea_agent.models import Task
from samovar.core import scopes
from samovar.core.crosslinks import Link, provides
from samovar.core.identity import Caller

MOST_TASKS = 20


@provides("thread")
def tasks_of_thread(thread_id: str, caller: Caller) -> Iterator[Link]:
    for task in _visible(caller).filter(turns__thread_id=thread_id).distinct().order_by("-pk")[:MOST_TASKS]:
        yield _page(task)


@provides("task")
def pages_of_task(task_id: str, caller: Caller) -> Iterator[Link]:
    for task in _visible(caller).filter(pk=task_id).select_related("repository"):
        yield _page(task)
        yield Link("issue", task.resource, task.url)


def _visible(caller: Caller) -> QuerySet[Task]:
    return Task.objects.filter(tenant=caller.tenant_id) if caller.has(scopes.ADMIN) else Task.objects.none()


def _page(task: Task) -> Link:
    return Link("task", str(task), reverse("admin:gitea_agent_task_change", args=[task.pk]))
