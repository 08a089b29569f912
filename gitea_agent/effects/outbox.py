"""Receipts, notices and endings. They are queued with the change that they report, and outlast any outage of Gitea."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from gitea_agent import holders, wake
from gitea_agent.effects import comments, records, summaries
from gitea_agent.forge import reach
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Repository, Task
from gitea_agent.states import FINAL
from samovar.core.audit import audit

GIVE_UP_AFTER = timedelta(days=7)
LONGEST_PAUSE = timedelta(minutes=1)
#: Waiting does not mend these: the issue is gone, or closed to the bot.
_HOPELESS = ("gitea_not_found", "gitea_forbidden", "gitea_refused")


def acknowledge(task: Task, text: str) -> Effect:
    return _queue(task.repository, task.number, f"receipt:{task.pk}", kind=Effect.Kind.RECEIPT, task=task, body=text)


def announce(task: Task, text: str) -> None:
    """The comment that goes with the task's new state."""
    if task.is_auto_review:
        was_closed = task.repository.conversations.filter(pk=task.conversation_id, closed_at__gte=task.requested_at)
        if not was_closed.exists():
            sum_up(task, summaries.with_setback(task, text))
        return
    kind = Effect.Kind.ENDING if task.state in FINAL else Effect.Kind.NOTICE
    _queue(task.repository, task.number, f"{kind}:{task.uuid}:{task.state_version}", kind=kind, task=task, body=text)


def sum_up(task: Task, text: str) -> Effect:
    """A new text for the summary of the pull request's automatic reviews."""
    key = f"summary:{task.uuid}:{task.state_version}"
    return _queue(task.repository, task.number, key, kind=Effect.Kind.SUMMARY, task=task, body=text)


def notify(repository: Repository, number: int, key: str, text: str, *, task: Task | None = None) -> None:
    _queue(repository, number, key, kind=Effect.Kind.NOTICE, task=task, body=text)


def _queue(repository: Repository, number: int, key: str, **fields: Any) -> Effect:
    row, created = Effect.objects.get_or_create(repository=repository, key=key, defaults={"number": number, **fields})
    if created:
        wake.post_queued(repository.pk, number)
    return row


def unsent() -> QuerySet[Effect]:
    return Effect.objects.filter(state=Effect.State.INTENDED, kind__in=Effect.QUEUED)


def release_dead_holders() -> None:
    for holder in unsent().exclude(holder="").order_by().values_list("holder", flat=True).distinct():
        if holders.is_dead(holder):
            unsent().filter(holder=holder).update(holder="", held_until=None)


def due() -> list[tuple[int, int]]:
    """The repositories and numbers that have something to post."""
    release_dead_holders()
    ready = unsent().filter(_unheld(), retry_at__lte=timezone.now())
    return list(ready.order_by().values_list("repository", "number").distinct())


def flush(forge: Forge, number: int, *, now: bool = False) -> bool:
    """Post an issue's queued comments in order, and tell whether none is left. ``now`` cuts a pause short."""
    for effect in unsent().filter(repository=forge.repository, number=number).select_related("task"):
        started = timezone.now()
        free = unsent().filter(_unheld(), pk=effect.pk)
        hold = {"holder": holders.me(), "held_until": started + timedelta(seconds=settings.LEASE_SECONDS)}
        if not (free if now else free.filter(retry_at__lte=started)).update(**hold):
            return False
        try:
            (summaries.put if effect.kind == Effect.Kind.SUMMARY else comments.post)(forge, effect)
        except Failure as failure:
            if started - effect.created_at < GIVE_UP_AFTER and not _is_hopeless(forge, effect, failure):
                pause = max(min(failure.pause(effect.tries), LONGEST_PAUSE), timedelta(seconds=failure.retry_after))
                Effect.objects.filter(pk=effect.pk).update(holder="", held_until=None, retry_at=timezone.now() + pause)
                raise
            _refuse(effect, failure.code)
    return True


def give_up(effects: QuerySet[Effect], code: str) -> None:
    """Those of them that are comments still to be posted."""
    for effect in effects & unsent():
        _refuse(effect, code)


def _refuse(effect: Effect, code: str) -> None:
    records.conclude(effect, Effect.State.REFUSED)
    audit("comment.refused", effect.task or effect.repository, error_code=code, kind=effect.kind)


def _is_hopeless(forge: Forge, effect: Effect, failure: Failure) -> bool:
    """A firewall that turns one text away must not hold up the issue's later comments."""
    if failure.code == "gitea_unexpected":
        return effect.tries >= failure.retries and not forge.is_down()
    if failure.code == "gitea_unavailable" and not failure.retry_after:
        return reach.is_lost(forge, effect.number)
    return failure.code in _HOPELESS


def _unheld() -> Q:
    return Q(held_until=None) | Q(held_until__lte=timezone.now())
