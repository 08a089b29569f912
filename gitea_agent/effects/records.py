"""The row of one write to Gitea: intended, tried, concluded."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from gitea_agent import alerts
from gitea_agent.models import Effect, Task

RECHECK_AFTER = timedelta(minutes=5)
_NEVER_DOUBLED = (
    Effect.Kind.ISSUE_UPDATE,
    Effect.Kind.PUSH,
    Effect.Kind.PULL_REQUEST,
    Effect.Kind.STATUS,
    Effect.Kind.DESCRIPTION,
)


def intend(task: Task, kind: Effect.Kind, body: str = "", title: str = "", *, key: str = "") -> Effect:
    """A ``key`` is for a kind of which a task can have several."""
    key = key or f"{kind}:{task.pk}"
    about = {"task": task, "number": task.number, "kind": kind, "body": body, "title": title}
    return Effect.objects.get_or_create(repository=task.repository, key=key, defaults=about)[0]


def begin(effect: Effect) -> bool:
    """Count a try. True if it is the first, when there is nothing to look for yet."""
    rows = Effect.objects.filter(pk=effect.pk)
    if rows.filter(tries=0).update(tries=1):
        return True
    can_repeat = effect.kind not in _NEVER_DOUBLED
    rows.update(tries=F("tries") + 1, recheck_at=timezone.now() + RECHECK_AFTER if can_repeat else None)
    return False


def was_repeated(effect: Effect) -> bool:
    """By this worker, or by another while this one stood still."""
    return Effect.objects.filter(pk=effect.pk, tries__gt=1).exists()


@transaction.atomic
def conclude(effect: Effect, state: Effect.State, remote_id: object = "", url: str = "") -> None:
    effect.state, effect.remote_id, effect.url = state, str(remote_id), url
    effect.holder, effect.held_until = "", None
    effect.save(update_fields=["state", "remote_id", "url", "holder", "held_until"])
    if state == Effect.State.HELD:
        alerts.change_held(effect)
