"""Starting a schedule's run when it is due. Any number of workers may try: one conditional update decides."""

from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from gitea_agent import alerts
from gitea_agent.effects import outbox, own_issues
from gitea_agent.effects.chores import digest
from gitea_agent.forge.objects import Issue, User
from gitea_agent.forge.reach import SILENCING
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import schedule_owners
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Conversation, Effect, Repository, ScheduleState, Task, TriggerKind
from gitea_agent.queue import budgets
from gitea_agent.queue.entry import conversation_for, enqueue
from gitea_agent.repositories import file
from gitea_agent.repositories.schedules import next_after
from gitea_agent.states import OPEN, State
from gitea_agent.triggers import Subject, Trigger, as_json, bounded
from samovar.core.audit import audit

#: After a worker has died, or Gitea was down.
AGAIN_AFTER = timedelta(minutes=1)
#: Gitea writes its feed a moment after a push, so for this long an owner who is not found is looked for again.
_FEED_LAG = timedelta(seconds=30)
#: A question or a held change keeps later runs back for this long. A weekly schedule loses none by it.
_AWAITED = timedelta(days=6)
#: The standing issue is not told of these.
_UNSAID = (*SILENCING, "schedule_locked", "schedule_run_open")


def claim_due() -> list[int]:
    """Those of a paused repository stay due, and so run once when it is resumed."""
    now = timezone.now()
    due = ScheduleState.objects.filter(look_at__lte=now, repository__status=Repository.Status.ACTIVE)
    return [
        pk
        for pk, look_at in list(due.values_list("pk", "look_at"))
        if ScheduleState.objects.filter(pk=pk, look_at=look_at).update(look_at=now + AGAIN_AFTER)
    ]


def attend(schedule_id: int) -> None:
    """Find the schedule's owner, and start its run if that is due."""
    rows = ScheduleState.objects.filter(pk=schedule_id, repository__status=Repository.Status.ACTIVE)
    if not (schedule := rows.select_related("repository__instance").first()):
        return
    forge, due_at = Forge(schedule.repository), schedule.due_at
    if due_at and due_at < schedule.repository.connected_at:  # it was disabled then
        _move_on(schedule)
        return
    due_at = due_at if due_at and due_at <= timezone.now() else None
    try:
        if due_at:
            file.refresh(forge)  # it may have been taken out while Samovar was down
        if not _unchanged(schedule).exists():
            return
        owner = schedule_owners.require_rights(forge, _owner(forge, schedule))
        if due_at:
            _start(forge, schedule, owner, due_at)
        else:
            _unchanged(schedule).update(error_code="", look_at=schedule.due_at)
    except own_issues.Busy:
        pass
    except Failure as failure:
        if failure.retryable:
            _unchanged(schedule).update(error_code=failure.code)
        elif due_at:
            _skip(schedule, failure)
        else:
            is_early = schedule.owner is None and timezone.now() < schedule.changed_at + _FEED_LAG
            look_at = timezone.now() + _FEED_LAG / 3 if is_early else schedule.due_at
            _unchanged(schedule).update(error_code=failure.code, look_at=look_at)


def _unchanged(schedule: ScheduleState) -> QuerySet[ScheduleState]:
    return ScheduleState.objects.filter(pk=schedule.pk, changed_at=schedule.changed_at, due_at=schedule.due_at)


def _move_on(schedule: ScheduleState, error_code: str = "") -> bool:
    """To its first time after now, however many were missed. False if another worker has done that."""
    due_at = next_after(schedule.cron, schedule.zone, timezone.now())
    return bool(_unchanged(schedule).update(due_at=due_at, look_at=due_at, error_code=error_code))


def _owner(forge: Forge, schedule: ScheduleState) -> User | None:
    if schedule.owner is None and (found := schedule_owners.find(forge, schedule)):
        schedule.owner = as_json(found)
        _unchanged(schedule).update(owner=schedule.owner)
    return msgspec.convert(schedule.owner, User) if schedule.owner else None


def _start(forge: Forge, schedule: ScheduleState, owner: User, due_at: datetime) -> None:
    repository, name = schedule.repository, schedule.name
    budgets.require_room_in(repository)
    title = notices.say(repository.language, "schedule_title", name=name)
    body = notices.say(repository.language, "schedule_body", name=notices.code(name))
    issue = own_issues.open_once(forge, TriggerKind.SCHEDULE, name, title=title, body=body)
    conversation = _conversation(schedule, issue)
    if issue.is_locked:
        raise Failure("schedule_locked")
    key, request = f"schedule:{digest(name)}:{due_at.timestamp():.0f}", bounded(schedule.request)
    about = Trigger(key, TriggerKind.SCHEDULE, Subject.of(issue), owner, forge.now, request, schedule=name)
    with transaction.atomic():
        Repository.objects.locked().get(pk=repository.pk)
        if _move_on(schedule) and not repository.tasks.filter(trigger_key=key).exists():
            _require_no_open_run(schedule, conversation)
            task = enqueue(conversation, msgspec.structs.replace(about, owner_id=forge.repo.owner_id), by="system")
            ScheduleState.objects.filter(pk=schedule.pk).update(last_task=task)


@transaction.atomic
def _conversation(schedule: ScheduleState, issue: Issue) -> Conversation:
    """An issue that takes the place of a deleted one takes over its pull request."""
    repository = schedule.repository
    conversation = conversation_for(repository, issue.number)
    former = repository.conversations.filter(number=schedule.number).exclude(pk=conversation.pk)
    if pull_number := former.values_list("pull_number", flat=True).first():
        former.update(pull_number=None)
        repository.conversations.filter(pk=conversation.pk).update(pull_number=pull_number)
        repository.pulls.filter(number=pull_number).update(conversation=conversation)
    schedule.number = issue.number
    ScheduleState.objects.filter(pk=schedule.pk).update(number=issue.number)
    return conversation


def _require_no_open_run(schedule: ScheduleState, conversation: Conversation) -> None:
    if conversation.tasks.filter(way=TriggerKind.SCHEDULE, state__in=OPEN).exists():
        raise Failure("schedule_run_open")
    last: Task | None = conversation.tasks.exclude(way=TriggerKind.AUTO_REVIEW).order_by("pk").last()
    if last is None or last.created_at <= timezone.now() - _AWAITED:
        return
    if last.way == TriggerKind.SCHEDULE and last.created_at < schedule.changed_at:
        return
    if last.state == State.WAITING_USER or last.effects.filter(state=Effect.State.HELD).exists():
        raise Failure("schedule_run_open")


@transaction.atomic
def _skip(schedule: ScheduleState, failure: Failure) -> None:
    """The standing issue is told once, for as long as the cause stays the same."""
    repository, code = schedule.repository, failure.code
    if not _move_on(schedule, code):
        return
    audit("schedule.skipped", repository, error_code=code, schedule=schedule.name)
    with suppress(Conversation.DoesNotExist):
        conversation = repository.conversations.get(number=schedule.number)
        if code.startswith("budget_"):
            alerts.budget_spent(code, conversation)
        elif code not in _UNSAID:
            key = f"{code}:{schedule.pk}:{schedule.changed_at.timestamp():.0f}:{schedule.last_task_id}"
            outbox.notify(
                repository, schedule.number, key, notices.explain(repository.language, failure, "over_budget")
            )
