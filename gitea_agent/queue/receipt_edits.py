"""Editing receipts. No task waits for it, and since each edit writes the whole text, one that fails loses nothing."""

import logging
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from gitea_agent import holders
from gitea_agent.effects import markers, outbox, records
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, LiveReceipt, Task
from gitea_agent.queue import receipts
from gitea_agent.states import FINAL, State

logger = logging.getLogger(__name__)

MOST_IN_A_ROUND = 50
#: How long an edit may take, in timeouts: it is two requests, and each connects, writes and reads.
_TIMEOUTS_HELD = 6


def servers_with_work() -> list[int]:
    held = LiveReceipt.objects.exclude(holder="")
    for holder in set(held.values_list("holder", flat=True)):
        if holders.is_dead(holder):
            held.filter(holder=holder).update(holder="", in_doubt=True, due_at=timezone.now() + _interval())
    return list(_due().values_list("effect__repository__instance", flat=True).distinct())


def edit_due(instance_id: int) -> None:
    """A long queue's receipts come after those of the tasks that run or have ended."""
    due = _due().filter(effect__repository__instance=instance_id)
    ordered = due.alias(waits=Q(effect__task__state=State.QUEUED)).order_by("waits", "due_at")
    for key in list(ordered.values_list("pk", flat=True)[:MOST_IN_A_ROUND]):
        if receipt := due.filter(pk=key).select_related("effect__task__repository__instance").first():
            _bring_up_to_date(receipt)


def _due() -> QuerySet[LiveReceipt]:
    return LiveReceipt.objects.filter(due_at__lte=timezone.now()).exclude(effect__state=Effect.State.INTENDED)


def _interval() -> timedelta:
    return timedelta(seconds=settings.RECEIPT_SECONDS)


def _row(receipt: LiveReceipt) -> QuerySet[LiveReceipt]:
    """Empty once another process has touched it."""
    return LiveReceipt.objects.filter(pk=receipt.pk, due_at=receipt.due_at)


def _put_off(receipt: LiveReceipt, pause: timedelta, **fields: Any) -> bool:
    due_at = timezone.now() + pause
    if changed := _row(receipt).update(due_at=due_at, **{"holder": "", **fields}):
        receipt.due_at = due_at
    return bool(changed)


def _bring_up_to_date(receipt: LiveReceipt) -> None:
    task = receipt.effect.task
    if not task or receipt.effect.state != Effect.State.CONFIRMED:
        _row(receipt).delete()
        return
    text, in_doubt = receipts.text_of(task, receipt), receipt.in_doubt or bool(receipt.holder)
    if text != receipt.shown and not _edit(receipt, task, text, in_doubt=in_doubt):
        return
    if task.state not in FINAL:
        settled = _put_off(receipt, _interval(), shown=text, failures=0)
    elif in_doubt:  # so it is folded once more, when no earlier edit can still be on its way
        settled = _put_off(receipt, records.RECHECK_AFTER, shown="", failures=0, in_doubt=False)
    else:
        settled = bool(_row(receipt).delete()[0])
    if not settled and text != receipt.shown:  # this process stood still, and its edit may have replaced a later one
        again = {"shown": "", "holder": "", "due_at": timezone.now() + _interval()}
        LiveReceipt.objects.update_or_create(effect=receipt.effect, defaults=again)


def _edit(receipt: LiveReceipt, task: Task, text: str, *, in_doubt: bool) -> bool:
    held_for = _interval() + timedelta(seconds=settings.GITEA_SECONDS * _TIMEOUTS_HELD)
    if not _put_off(receipt, held_for, holder=holders.me(), shown="", in_doubt=in_doubt):
        return False
    effect = receipt.effect
    try:
        Forge(task.repository).edit_comment(int(effect.remote_id), f"{text}\n\n{markers.markers_of(effect)[1]}")
    except Failure as failure:
        logger.info("could not edit the receipt of task %s: %s", task.pk, failure.code)
        if _is_hopeless(task, failure):
            _row(receipt).delete()
        else:
            pause = max(_interval(), failure.pause(receipt.failures))
            _put_off(receipt, pause, failures=receipt.failures + 1, in_doubt=in_doubt or failure.retryable)
        return False
    return True


def _is_hopeless(task: Task, failure: Failure) -> bool:
    """Gitea may refuse one text and take the next, so while the task lasts only a deleted receipt is given up."""
    if failure.code == "gitea_not_found":
        return True
    if not task.finished_at:
        return False
    is_refused = failure.code in ("gitea_forbidden", "gitea_refused")
    return is_refused or timezone.now() - task.finished_at > outbox.GIVE_UP_AFTER
