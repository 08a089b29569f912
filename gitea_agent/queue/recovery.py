"""What becomes of a task whose worker is gone."""

from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Greatest
from django.utils import timezone

from gitea_agent import notices
from gitea_agent.failures import Failure
from gitea_agent.models import Repository, Task
from gitea_agent.queue import holders
from gitea_agent.queue.stopping import cancel, finish_abort
from gitea_agent.queue.transitions import RELEASED, Stale, move
from gitea_agent.states import ACTIVE, PENDING, State
from samovar.core.workers import can_judge_silence

INTERRUPTED = "interrupted_by_restart"
#: A turn may itself be what brings the machine down, so it gets one more try and no more.
MOST_RESTARTS = 1


def recover_dead_leases() -> None:
    leased = Task.objects.filter(state__in=ACTIVE).exclude(lease=None)
    for task in leased.select_related("repository__instance", "conversation"):
        with suppress(Stale):
            if holders.is_dead(task.holder):
                recover(task)
            elif task.lease_expires_at and task.lease_expires_at <= timezone.now() and can_judge_silence():
                _recover_unless_renewed(task)


def cancel_the_stranded() -> None:
    """A task that was running when its repository was disabled can come back to the queue afterwards."""
    for task in Task.objects.filter(state__in=PENDING, repository__status=Repository.Status.DISABLED):
        cancel(task, by="system", reason="the repository is disabled")


@transaction.atomic
def _recover_unless_renewed(task: Task) -> None:
    if Task.objects.filter(pk=task.pk, lease_expires_at__lte=timezone.now()).update(lease_expires_at=None):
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
    counter, most = ("restarts", MOST_RESTARTS) if task.state == State.RUNNING else ("retries", failure.retries)
    tries = getattr(task, counter) + counted
    error = {"error_code": failure.code, "error_detail": ""}
    if tries > most:
        return move(task, State.FAILED, say=notices.explain(task.language, failure), **error)
    to = State.VERIFYING_REPLY if task.state == State.VERIFYING_REPLY else State.RETRY_WAIT
    return move(task, to, run_at=timezone.now(), **RELEASED, **error, **{counter: tries})
