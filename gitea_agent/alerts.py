"""What the bot tells a tenant's notification channels. Call each in the transaction of its event."""

from django.utils import timezone
from django.utils.translation import gettext as _

from gitea_agent.messages import failures
from gitea_agent.models import Conversation, Delivery, Effect, Task
from gitea_agent.states import State
from samovar.core.models import Event
from samovar.core.notifications.events import notify


def change_held(push: Effect) -> None:
    def detail() -> str:
        return _("Its change touches CI or Samovar configuration, and waits to be released or rejected.")

    if task := push.task:
        notify(Event.HELD_CHANGE, task.tenant_id, task.uuid, _subject(task), page=task, detail=detail)


def request_held(delivery: Delivery) -> None:
    """The poll and the webhook may both hold one request."""
    key = f"{delivery.repository_id}:{delivery.trigger_key or delivery.key}"
    subject = f"{delivery.repository_name}#{delivery.number} · {delivery.sender}"
    notify(Event.HELD_REQUEST, delivery.tenant_id, key, subject, page=delivery, detail=delivery.get_reason_display)


def task_moved(task: Task) -> None:
    """Of a failure, only Samovar's own sentence is told: its detail may quote code or a command's output."""

    def detail() -> str:
        explained = task.state == State.FAILED and task.error_code in failures.CATALOGUE
        return _sentence(task.error_code) if explained else task.get_state_display()

    if task.state not in (State.FAILED, State.FAILED_REPLY, State.BLOCKED_WORKSPACE):
        return
    if task.error_code.startswith(("budget_repository_", "budget_tenant_")):
        budget_spent(task.error_code, task.conversation)
    event = Event.BUDGET if task.error_code.startswith("budget_task_") else Event.FAILURE
    notify(event, task.tenant_id, f"{task.uuid}:{task.state_version}", _subject(task), page=task, detail=detail)


def budget_spent(code: str, conversation: Conversation) -> None:
    """Once in a budget's period, however many requests it refuses."""
    repository, now = conversation.repository, timezone.now()
    if code.startswith("budget_tenant_"):
        key = f"{now:%Y-%m}" if code == "budget_tenant_monthly" else f"{now:%F}"
    elif code.startswith("budget_repository_"):
        key = f"{repository.pk}:{now:%F}"
    else:
        key = f"{conversation.pk}:{now:%FT%H}"
    subject = f"{repository.name}#{conversation.number}"
    notify(
        Event.BUDGET, repository.tenant_id, f"{code}:{key}", subject, page=repository, detail=lambda: _sentence(code)
    )


def _subject(task: Task) -> str:
    return f"{task.repository.name}#{task.number} {task.title}"


def _sentence(code: str) -> str:
    return failures.sentences(code, failures.readers_language(), "")[0]
