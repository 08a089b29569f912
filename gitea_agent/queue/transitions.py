"""The one function that changes a task's state."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from gitea_agent import alerts, wake
from gitea_agent.effects import outbox
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import BotPull, Effect, Task, TaskTotal
from gitea_agent.queue.repeats import is_a_known_failure
from gitea_agent.states import ACTIVE, FINAL, RETRYABLE, TRANSITIONS, State
from samovar.core.audit import audit
from samovar.core.identity import Caller
from samovar.core.models import Token

LONGEST_OUTAGE_PAUSE = timedelta(minutes=5)
#: A task stops waiting for the model's quota once it has had this many turns.
MOST_TURNS = 10
#: Why a task is cancelled that had ended after the backup from which it was restored.
ANSWERED = "Gitea already has its final comment"
RELEASED: dict[str, Any] = {"lease": None, "lease_expires_at": None, "holder": "", "token": None}


class TaskChanged(Exception):
    """The task has changed since it was read: someone else has it now."""


@transaction.atomic
def move(task: Task, to: State, *, by: Caller | str = "system", reason: str = "", say: str = "", **fields: Any) -> None:
    """Change the state, unless the row has changed since ``task`` was read. ``say`` is the comment that goes with it.

    ``to`` may be the present state, for a change of lease or of retry time alone.
    """
    if to != task.state and to not in TRANSITIONS.get(State(task.state), {}):
        raise ValueError(f"a task cannot go from {task.state} to {to}")
    if to not in ACTIVE:
        fields |= RELEASED
    if to in FINAL:
        fields["finished_at"] = timezone.now()
    unchanged = Task.objects.filter(pk=task.pk, state_version=task.state_version)
    token_id = unchanged.values_list("token", flat=True).first()
    if not unchanged.update(state=to, state_version=F("state_version") + 1, **fields):
        raise TaskChanged(task.pk)
    if token_id and "token" in fields:
        Token.objects.filter(pk=token_id).delete()

    was = task.state
    for name, value in {"state": to, "state_version": task.state_version + 1, **fields}.items():
        setattr(task, name, value)
    code = fields.get("error_code", "")
    audit(f"task.{to}", task, by=by, reason=reason, error_code=code, before={"state": str(was)}, was=was)
    if to in FINAL and to != was:
        TaskTotal.add(task.pk)
        BotPull.charge_for(task)
    if is_a_known_failure(task):
        say = ""
    elif to != was:
        alerts.task_moved(task)
    if to in RETRYABLE and task.sequel == Task.Sequel.RELEASE and reason != ANSWERED:
        _hold_again(task)
    if say:
        outbox.announce(task, say)
    if to not in ACTIVE:
        wake.run_next(task.conversation.host)


def _hold_again(release: Task) -> None:
    """A release that pushed nothing can be given again, as when the machine that has the change is back."""
    if not release.effects.filter(kind=Effect.Kind.PUSH, state=Effect.State.CONFIRMED).exists():
        Effect.objects.filter(task=release.follows_id, state=Effect.State.RELEASED).update(state=Effect.State.HELD)


def fail(task: Task, failure: Failure, *, in_an_outage: bool = False, answer: str = "") -> None:
    """Try again later, or end with the one failure comment. Waiting for Gitea or for a quota uses up no retry.

    ``answer`` is what the agent had to say, with the task's notes.
    """
    error: dict[str, Any] = {"error_code": failure.code, "error_detail": failure.detail}
    if failure.until and task.turns.count() < MOST_TURNS:
        say = notices.say(task.language, "quota", time=f"{failure.until:%F %R}", bot=task.repository.instance.bot_login)
        move(task, State.RETRY_WAIT, say=say, run_at=failure.until, **error)
        return
    age = timezone.now() - task.created_at
    if in_an_outage and age < outbox.GIVE_UP_AFTER:
        retries, pause = task.retries, max(min(age / 10, LONGEST_OUTAGE_PAUSE), failure.pause(0), timedelta(seconds=1))
    elif task.retries < failure.retries:
        retries, pause = task.retries + 1, failure.pause(task.retries)
    else:
        said = [notices.explain(task.language, failure), *([answer] if answer else task.notes)]
        move(task, State.FAILED, say="\n\n".join(said), **error)
        return
    # A task whose turn is done keeps its lock, and goes on from there.
    resumable = task.state == State.VERIFYING_REPLY and failure.code != "work_lost"
    later: dict[str, Any] = {"retries": retries, "run_at": timezone.now() + pause}
    move(task, State.VERIFYING_REPLY if resumable else State.RETRY_WAIT, **RELEASED, **error, **later)
