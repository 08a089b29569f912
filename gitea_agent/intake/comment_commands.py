"""Commands such as ``@bot stop``, and what closing an issue or deleting a mention does."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from gitea_agent.effects import outbox
from gitea_agent.intake import watching
from gitea_agent.intake.mentions import Command
from gitea_agent.messages import notices
from gitea_agent.messages.failures import CATALOGUE, Failure, sentences
from gitea_agent.models import Control, Conversation, Effect, Repository, Task, TriggerKind
from gitea_agent.queue import approvals, budgets, holds, order, reviews, stopping
from gitea_agent.queue.entry import follow
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import ACTIVE, OPEN, PENDING, RETRYABLE, State
from gitea_agent.triggers import Trigger, Withdrawal, comment_key
from samovar.core.audit import audit

STATUS_ROWS = 5
CLOCKS_DIFFER = timedelta(seconds=10)


class Obeyed(NamedTuple):
    """What came of a command. ``detail`` is the command itself, or else what stood in its way."""

    detail: str
    task: Task | None = None
    is_refused: bool = False


def key_of(repository: Repository, trigger: Trigger) -> str:
    return f"thread:{repository.pk}:{trigger.key}"


def obey(command: Command, conversation: Conversation, trigger: Trigger) -> Obeyed:
    """Carry out an authorised command."""
    repository = conversation.repository
    key, language, by = key_of(repository, trigger), repository.language, f"gitea:{trigger.sender.login}"
    Control.objects.create(tenant_id=repository.tenant_id, key=key, action=command, target=str(conversation.pk))
    tasks = conversation.tasks.order_by("-pk")
    answer, done = "", Obeyed(str(command))
    match command:
        case Command.STOP:
            # Each task that stops says so itself.
            earlier = tasks.filter(_asked_by(trigger.at))  # a poll may find the stop late
            stopped = [stopping.stop(task, by=by, reason="stop") for task in earlier.filter(state__in=OPEN)]
            conversation.stopped_at = max(trigger.at, conversation.stopped_at or trigger.at)
            conversation.save(update_fields=["stopped_at"])
            if approvals.stop_waiting(earlier):
                answer = notices.say(language, "aborted")
            elif not any(stopped):
                is_settling = repository.watched_pulls.filter(number=trigger.subject.number).exclude(look_at=None)
                answer = notices.say(language, "reviews_stopped" if is_settling.exists() else "nothing_to_stop")
                done = done if is_settling.exists() else Obeyed("nothing_to_stop")
        case Command.RETRY if paused := tasks.filter(state=State.RETRY_WAIT).first():
            with suppress(TaskChanged):  # a worker has just taken it
                move(paused, State.RETRY_WAIT, by=by, reason="retry", run_at=timezone.now())
            answer = notices.say(language, "retrying")
        case Command.RETRY if (last := _to_retry(tasks)) and last.sequel == Task.Sequel.RELEASE:
            answer = notices.say(language, "release_not_retried")
            done = Obeyed("release_not_retried", is_refused=True)
        case Command.RETRY if last := _to_retry(tasks):
            try:
                return done._replace(task=follow(last, Task.Sequel.RETRY, trigger.key, by=by, requested_at=trigger.at))
            except Failure as refusal:
                budgets.announce(refusal, conversation, trigger.subject.number)
                done = Obeyed(budgets.name_of(refusal), is_refused=True)
        case Command.RETRY:
            answer = notices.say(language, "nothing_to_retry")
            done = Obeyed("nothing_to_retry", is_refused=True)
        case Command.REJECT:
            # Whoever may stop a task may also turn its change down. Only a release needs an admin.
            with_a_hold = tasks.filter(_asked_by(trigger.at), effects__state=Effect.State.HELD)
            rejected = [task for task in with_a_hold if holds.reject(task, login=trigger.sender.login)]
            for task in rejected:
                audit("control.reject", task, by=by)
            if rejected:
                done = done._replace(task=rejected[0])
            else:
                answer = notices.say(language, "nothing_to_reject")
                done = Obeyed("nothing_to_reject", is_refused=True)
        case Command.STATUS:
            rows = [_row(each, language) for each in _latest(tasks)]
            answer = notices.say(language, "status" if rows else "no_tasks", rows="\n".join(rows))
            answer = f"{answer}\n\n{watching.pause_in(repository, trigger.subject.number)}".strip()
        case Command.PAUSE | Command.RESUME:
            answer = watching.set_paused(repository, trigger, paused=command == Command.PAUSE)
        case Command.RESET:
            conversation.reset_after = tasks.filter(_asked_by(trigger.at)).values_list("pk", flat=True).first()
            conversation.save(update_fields=["reset_after"])
            answer = notices.say(language, "reset")
        case Command.HELP:
            answer = notices.say(language, "help", bot=repository.instance.bot_login)
    if (restored_at := repository.instance.restored_at) and trigger.at <= restored_at:
        return done  # it may have been answered, between the backup and its restore
    if answer and (spent := budgets.spent_on_commands(conversation)):
        budgets.announce(spent, conversation, trigger.subject.number)
        done = done if done.is_refused else Obeyed(spent.code)
    elif answer:
        outbox.notify(repository, trigger.subject.number, key, answer)
    return done


def _to_retry(tasks: QuerySet[Task]) -> Task | None:
    """Automatic work that came after a person's failed request does not hide it."""
    last = [tasks.first(), tasks.filter(order.ASKED).first()]
    return next((each for each in last if each and each.state in RETRYABLE), None)


def _latest(tasks: QuerySet[Task]) -> list[Task]:
    """A person's last request is among them, however much automatic work has followed it."""
    latest = list(tasks[:STATUS_ROWS])
    asked = tasks.filter(order.ASKED).first()
    return [*latest, asked] if asked and asked not in latest else latest


def _row(task: Task, language: str) -> str:
    """Each code comes first, for programs, and has its words beside it."""
    way = f" (`{task.way}`)" if task.is_automatic else ""
    with translation.override("zh-hans" if language == "zh" else "en"):
        words = [task.get_state_display(), *([_("change held")] if holds.held_push(task).exists() else [])]
    notes = ", ".join(each for each in words if each != task.state)
    state, error = f"`{task.state}` ({notes})" if notes else f"`{task.state}`", task.error_code
    if error in CATALOGUE:
        error = f"{error}: {sentences(error, language, '')[0]}"
    return f"| {task.pk}{way} | {state} | {task.tokens:,} | {error} |"


def _asked_by(moment: datetime) -> Q:
    """An approval's sequel is the same work going on. The time of an admin's retry is by our clock, not Gitea's."""
    by_an_admin = ~Q(sequel="") & Q(requested_at__lte=moment + CLOCKS_DIFFER)
    return Q(requested_at__lte=moment) | Q(sequel=Task.Sequel.APPROVAL) | by_an_admin


def withdraw(repository: Repository, withdrawal: Withdrawal, *, by: str) -> None:
    """Cancel what has not run. A request made after the issue was closed stands."""
    tasks = repository.tasks.filter(number=withdrawal.number)
    if withdrawal.comment_id:
        tasks, reason = tasks.filter(trigger_key=comment_key(withdrawal.comment_id)), "the mention was deleted"
    else:
        tasks, reason = tasks.filter(requested_at__lte=withdrawal.at), "the issue was closed"
        # The task that has answered one of these may be what closed it.
        tasks = tasks.exclude(hearing=Task.Hearing.ANSWERED, joins__state__in=ACTIVE)
        repository.conversations.filter(number=withdrawal.number).update(closed_at=withdrawal.at)
        repository.watched_pulls.filter(number=withdrawal.number).update(closed_at=withdrawal.at)
        reviews.end(tasks, reason, by=by)
    approvals.stop_waiting(tasks)
    # A try to mend CI that has no receipt yet cancels itself, in silence.
    tasks = tasks.exclude(way=TriggerKind.RED_CI, sequel="", state=State.QUEUED)
    for task in tasks.filter(state__in=PENDING):
        stopping.cancel(task, by=by, reason=reason)
