"""Changes that wait for an admin, because they touch CI or Samovar configuration."""

from django.db.models import QuerySet

from gitea_agent.effects import outbox
from gitea_agent.messages import notices
from gitea_agent.models import Effect, Task
from gitea_agent.states import OPEN
from samovar.core.audit import label_of
from samovar.core.models import AuditEvent


def held_push(task: Task) -> QuerySet[Effect]:
    return task.effects.filter(kind=Effect.Kind.PUSH, state=Effect.State.HELD)


def reject(task: Task, *, login: str = "") -> bool:
    """Whether it had a held change. ``login`` is whoever said so on Gitea, and without one it was an admin."""
    if not held_push(task).update(state=Effect.State.REJECTED):
        return False
    history = AuditEvent.objects.filter(tenant=task.tenant_id, target=label_of(task))
    if history.filter(action="task.transcript_removed").exists():  # which spared the change only while it was held
        Task.objects.filter(pk=task.pk).exclude(state__in=OPEN).update(diff="", proposal=None)
    notice = "change_rejected_by" if login else "change_rejected"
    text = notices.say(task.language, notice, task=task.pk, name=notices.code(login))
    outbox.notify(task.repository, task.number, f"rejected:{task.uuid}", text, task=task)
    return True
