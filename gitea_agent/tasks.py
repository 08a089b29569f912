"""Celery's doors. Each takes ids, and is harmless when it runs twice or late."""

import logging
import threading
from contextlib import suppress
from contextvars import copy_context

from django.conf import settings
from django.db import connections
from filelock import FileLock, Timeout

from gitea_agent import holders, wake
from gitea_agent.effects import duplicates, outbox
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import asks, lookup, outcomes, red_ci, review_starts, schedules
from gitea_agent.intake.poll import MOST_AT_ONCE, poll_instance
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Instance, Repository
from gitea_agent.queue import approvals, claims, dead_ends, receipt_edits, recovery
from gitea_agent.repositories import file
from gitea_agent.repositories.duplicates import merge_duplicates
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.repositories.schedules import sync_all
from gitea_agent.run import context, retention, runner
from gitea_agent.states import PENDING
from gitea_agent.workspace import cleanup, spare
from samovar.celery import app, periodic, stopping

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 3
CLOCK_SECONDS = 5
#: Each holds a connection to the database.
_polls = threading.BoundedSemaphore(MOST_AT_ONCE)


@app.task
def run_next() -> None:
    if not stopping.is_set() and (task := claims.claim()):
        wake.run_next()  # there may be more
        runner.run(task)


@app.task
def post_queued(repository_id: int, number: int) -> None:
    forge = _forge(repository_id)
    try:
        # Comments that were queued while this ran found it holding an earlier one.
        while outbox.flush(forge, number) and outbox.unsent().filter(repository=repository_id, number=number):
            pass
        for task in forge.repository.tasks.filter(number=number, state__in=PENDING, context__isnull=True):
            context.freeze(forge, task, forge.comments(number))
    except Failure as failure:
        logger.warning("could not post on %s#%s yet: %s", forge.repository, number, failure.code)
        if waiting := forge.repository.tasks.filter(number=number, state__in=PENDING).first():
            dead_ends.look(forge, waiting)


@app.task
def look_up(delivery_id: int) -> None:
    lookup.look_up(delivery_id)


@app.task
def look_at_ci(pull_id: int) -> None:
    red_ci.look(pull_id)


@app.task
def look_at_pull(pull_id: int) -> None:
    outcomes.look(pull_id)


@app.task
def look_for_review(watch_id: int) -> None:
    review_starts.look(watch_id)


@app.task
def read_file(repository_id: int) -> None:
    file.try_refresh(_forge(repository_id))


@app.task
def resume_decided() -> None:
    approvals.resume_decided()


@app.task
def attend_schedule(schedule_id: int) -> None:
    schedules.attend(schedule_id)


@app.task
def go_on_with_ask(ask_id: int) -> None:
    asks.go_on(ask_id)


@app.task
def stock_spare(repository_id: int) -> None:
    forge = _forge(repository_id)
    with suppress(Failure):
        spare.stock(repository_id, remote_of(forge), forge.repo.default_branch)


@periodic(SWEEP_SECONDS, every_host=True)
def sweep() -> None:
    """Makes up for lost messages and dead workers, and ends the pauses of retries."""
    if not Instance.objects.exists():
        return
    recovery.recover_dead_leases()
    recovery.cancel_in_disabled_repositories()
    approvals.reject_for_stopped_tasks()
    approvals.resume_decided()
    for repository_id, number in outbox.due():
        wake.post_queued(repository_id, number)
    for delivery_id in lookup.due():
        wake.look_up(delivery_id)
    for watch_id in review_starts.due():
        wake.look_for_review(watch_id)
    for pull_id in red_ci.due():
        wake.look_at_ci(pull_id)
    for pull_id, host in outcomes.due():
        wake.look_at_pull(pull_id, host or "")
    if claims.candidates():
        wake.run_next(settings.HOST_ID)
    for instance_id in receipt_edits.servers_with_work():
        threading.Thread(target=copy_context().run, args=[_edit_receipts, instance_id], daemon=True).start()


@periodic(settings.POLL_SECONDS)
def poll() -> None:
    """Each server gets a thread, so that a slow one holds up neither another nor the worker's few jobs."""
    for instance in Instance.objects.all():
        threading.Thread(target=copy_context().run, args=[_poll_server, instance], daemon=True).start()


@periodic(CLOCK_SECONDS)
def start_what_is_due() -> None:
    for schedule_id in schedules.claim_due():
        wake.attend_schedule(schedule_id)
    for ask_id in asks.claim_due():
        wake.go_on_with_ask(ask_id)


@periodic(3600)
def sync_schedules() -> None:
    sync_all()


@periodic(3600, every_host=True)
def keep_house() -> None:
    retention.delete_old_rows()
    holders.forget_dead_holders()
    cleanup.clean_up()


@periodic(settings.POLL_SECONDS)
def merge_servers() -> None:
    with suppress(Timeout), FileLock(settings.HOME / "merge.lock", blocking=False):
        merge_duplicates(Instance.objects.all())


def _poll_server(instance: Instance) -> None:
    """Unless its last poll still runs. A poll that ends with its process loses nothing."""
    try:
        with suppress(Timeout), FileLock(settings.HOME / f"poll-{instance.pk}.lock", blocking=False), _polls:
            poll_instance(instance)
            duplicates.delete_late_duplicates(instance)
    except Exception:
        logger.exception("could not poll %s", instance)
    finally:
        connections.close_all()


def _edit_receipts(instance_id: int) -> None:
    """In a thread, and one at a time for a server, so that a slow edit holds up none of the worker's few jobs."""
    try:
        with suppress(Timeout), FileLock(settings.HOME / f"receipts-{instance_id}.lock", blocking=False):
            receipt_edits.edit_due(instance_id)
    except Exception:
        logger.exception("could not edit the receipts of server %s", instance_id)
    finally:
        connections.close_all()


def _forge(repository_id: int) -> Forge:
    return Forge(Repository.objects.select_related("instance").get(pk=repository_id))
