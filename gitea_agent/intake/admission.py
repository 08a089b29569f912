"""Judging a trigger, and recording the decision."""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from gitea_agent import alerts
from gitea_agent.intake import comment_commands, held
from gitea_agent.intake.mentions import Command, command_in
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Control, Delivery, Repository, Task
from gitea_agent.queue import budgets, joins, reviews
from gitea_agent.queue.entry import conversation_for, enqueue
from gitea_agent.triggers import Trigger, as_json, trigger_from
from samovar.core.audit import audit
from samovar.core.identity import Caller

Outcome = Delivery.Outcome
Reason = Delivery.Reason
UNDECIDED = (Outcome.PENDING, Outcome.HELD)
_DOUBTS = (Reason.RIGHTS_UNKNOWN, Reason.EDITOR_UNKNOWN)


def settle(delivery: Delivery, outcome: Outcome, reason: str = "", *, by: Caller | str = "system", **more: Any) -> None:
    for name, value in {"outcome": outcome, "reason": reason, "detail": "", "waiting": None, **more}.items():
        setattr(delivery, name, value)
    # Not its text, which a deletion may have erased since this row was read.
    delivery.save(update_fields=["outcome", "reason", "detail", "waiting", "trigger_key", *more])
    about: dict[str, Any] = {
        "repository": delivery.repository_name,
        "number": delivery.number,
        "sender": delivery.sender,
    }
    audit(f"delivery.{outcome}", delivery, by=by, error_code=reason, event=delivery.event, **about)
    if outcome == Outcome.HELD:
        alerts.request_held(delivery)


@transaction.atomic
def judge(delivery: Delivery, repository: Repository, trigger: Trigger, refusal: Reason | None) -> None:
    """Settle ``delivery``, and start a task if it is due one. ``refusal`` is what ``rights.refusal`` said."""
    # One judgement at a time for a repository, so that duplicates and budgets are counted exactly.
    repository = Repository.objects.locked().get(pk=repository.pk)
    if not Delivery.objects.filter(pk=delivery.pk, outcome__in=UNDECIDED).exists():
        return None
    delivery.trigger_key = trigger.key
    others = Delivery.objects.filter(repository=repository, trigger_key=trigger.key).exclude(pk=delivery.pk)
    rows = [repository, *repository.replaces.all()]
    task = Task.objects.filter(repository__in=rows, trigger_key=trigger.key).first()
    commands = [comment_commands.key_of(row, trigger) for row in rows]
    obeyed = Control.objects.filter(tenant_id=repository.tenant_id, key__in=commands)

    if task or obeyed.exists() or others.filter(reason=Reason.OVER_BUDGET).exists():
        return settle(delivery, Outcome.DUPLICATE, Reason.ALREADY_SEEN, task=task)
    if repository.status == Repository.Status.DISABLED:
        return settle(delivery, Outcome.REJECTED, Reason.REPOSITORY_DISABLED)
    if trigger.way not in repository.ways:
        return settle(delivery, Outcome.IGNORED, Reason.WAY_OFF, detail=trigger.way)
    # A poll can get ahead of the webhook, which knows more.
    for earlier in others.filter(outcome=Outcome.HELD):
        settle(earlier, Outcome.DUPLICATE, Reason.ALREADY_SEEN)
        if refusal and refusal not in _DOUBTS:
            held.tell(repository, trigger, held.TURNED_DOWN)
    if refusal in _DOUBTS and delivery.is_text_erased:
        return settle(delivery, Outcome.IGNORED, Reason.WITHDRAWN, detail="deleted_while_waiting")
    if refusal in _DOUBTS:
        held.tell(repository, trigger, held.WAITS)
        return settle(delivery, Outcome.HELD, refusal, waiting=as_json(trigger))
    if refusal:
        return settle(delivery, Outcome.REJECTED, refusal)
    return _accept(delivery, repository, trigger)


def drop_deleted(rows: QuerySet[Delivery], *, by: str) -> None:
    """Of the deliveries about something that Gitea has deleted, those that still wait to be judged."""
    _drop(rows.filter(outcome__in=UNDECIDED, waiting__isnull=False), "deleted_while_waiting", by)


def drop_closed(repository: Repository, number: int, at: datetime, *, by: str) -> None:
    """The held requests of an issue that was closed then. One that was made afterwards stands."""
    rows = Delivery.objects.filter(tenant=repository.tenant_id, outcome=Outcome.HELD)
    here = rows.filter(repository=repository, number=number)
    earlier = [each.pk for each in here if trigger_from(each.waiting).at <= at]
    _drop(rows.filter(pk__in=earlier), "closed_while_waiting", by)


@transaction.atomic
def _drop(rows: QuerySet[Delivery], detail: str, by: str) -> None:
    if first := rows.first():
        Repository.objects.locked().filter(pk=first.repository_id or 0).first()
        for delivery in rows.all():
            settle(delivery, Outcome.IGNORED, Reason.WITHDRAWN, by=by, detail=detail)


def _accept(delivery: Delivery, repository: Repository, trigger: Trigger) -> None:
    conversation = conversation_for(repository, trigger.subject.number)
    command = command_in(trigger.text, repository.instance.bot_login)
    if command in (None, Command.RETRY) and conversation.stopped_at and trigger.at < conversation.stopped_at:
        return settle(delivery, Outcome.IGNORED, Reason.STOPPED)
    if command:
        done = comment_commands.obey(command, conversation, trigger)
        outcome = Outcome.REJECTED if done.is_refused else Outcome.ACCEPTED
        return settle(delivery, outcome, Reason.COMMAND, detail=done.detail, task=done.task)
    try:
        task = enqueue(conversation, trigger, joins=joins.task_to_join(conversation, trigger))
        reviews.give_way_to(task)
        return settle(delivery, Outcome.ACCEPTED, task=task)
    except Failure as spent:
        budgets.announce(spent, conversation, trigger.subject.number)
        return settle(delivery, Outcome.REJECTED, Reason.OVER_BUDGET, detail=budgets.name_of(spent))
