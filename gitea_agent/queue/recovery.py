"""What becomes of a task whose worker is gone."""

import time
from contextlib import suppress
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Greatest
from django.utils import timezone

from gitea_agent import holders
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Repository, Task
from gitea_agent.queue.stopping import cancel, finish_abort
from gitea_agent.queue.transitions import RELEASED, TaskChanged, move
from gitea_agent.states import ACTIVE, PENDING, State
from samovar.core.workers import can_judge_silence

INTERRUPTED = "interrupted_by_restart"
#: A turn may itself be what brings the machine down, so it gets one more try and no more.
MOST_RESTARTS = 1

#: When this process first saw each lease with its present expiry, by the monotonic clock.
_first_seen: dict[tuple[UUID | None, datetime | None], float] = {}


def recover_dead_leases() -> None:
    leased = Task.objects.filter(state__in=ACTIVE).exclude(lease=None)
    tasks = list(leased.select_related("repository__instance", "conversation"))
    silent = _not_renewed_lately(tasks)
    for task in tasks:
        with suppress(TaskChanged):
            if holders.is_dead(task.holder):
                recover(task)
            elif task in silent and can_judge_silence():
                _recover_unless_renewed(task)


def cancel_in_disabled_repositories() -> None:
    """A task that was running when its repository was disabled can come back to the queue afterwards."""
    for task in Task.objects.filter(state__in=PENDING, repository__status=Repository.Status.DISABLED):
        cancel(task, by="system", reason="the repository is disabled")


def _not_renewed_lately(tasks: list[Task]) -> list[Task]:
    """The tasks whose lease has run out, and which this process has watched miss three renewals.

    The expiry alone proves nothing: when the clock jumps forward, every lease has run out at once.
    """
    global _first_seen
    now, leases = time.monotonic(), {task: (task.lease, task.lease_expires_at) for task in tasks}
    _first_seen = seen = {lease: _first_seen.get(lease, now) for lease in leases.values()}
    expired = [task for task in tasks if task.lease_expires_at and task.lease_expires_at <= timezone.now()]
    return [task for task in expired if now - seen[leases[task]] >= settings.LEASE_SECONDS / 2]


@transaction.atomic
def _recover_unless_renewed(task: Task) -> None:
    if Task.objects.filter(pk=task.pk, lease_expires_at=task.lease_expires_at).update(lease_expires_at=None):
        recover(task)


@transaction.atomic
def recover(task: Task, *, counted: bool = True) -> None:
    """Put the task back in the queue. An orderly stop is not ``counted`` against it."""
    failure = Failure(INTERRUPTED)
    # At its last heartbeat: the time that Samovar was down is not the task's.
    last_seen = (task.lease_expires_at or timezone.now()) - timedelta(seconds=settings.LEASE_SECONDS)
    task.turns.filter(ended_at=None).update(ended_at=Greatest("started_at", Value(last_seen)), status="interrupted")
    if task.state == State.ABORTING:
        return finish_abort(task)
    has_its_work = task.state == State.VERIFYING_REPLY or (task.state == State.RUNNING and task.is_checking)
    in_a_turn = task.state == State.RUNNING and not has_its_work
    counter, most = ("restarts", MOST_RESTARTS) if in_a_turn else ("retries", failure.retries)
    tries = getattr(task, counter) + counted
    error = {"error_code": failure.code, "error_detail": ""}
    if tries > most:
        return move(task, State.FAILED, say=notices.explain(task.language, failure), **error)
    to = State.VERIFYING_REPLY if has_its_work else State.RETRY_WAIT
    return move(task, to, run_at=timezone.now(), **RELEASED, **error, **{counter: tries})
