"""Changes that wait for an admin, because they touch CI or Samovar configuration."""

from django.db.models import QuerySet

from gitea_agent.effects import outbox
from gitea_agent.messages import notices
from gitea_agent.models import Effect, Task


def held_push(task: Task) -> QuerySet[Effect]:
    return task.effects.filter(kind=Effect.Kind.PUSH, state=Effect.State.HELD)


def reject(task: Task, *, login: str = "") -> bool:
    """Whether it had a held change. ``login`` is whoever said so on Gitea, and without one it was an admin."""
    if not held_push(task).update(state=Effect.State.REJECTED):
        return False
    notice = "change_rejected_by" if login else "change_rejected"
    text = notices.say(task.language, notice, task=task.pk, name=notices.code(login))
    outbox.notify(task.repository, task.number, f"rejected:{task.uuid}", text, task=task)
    return True
