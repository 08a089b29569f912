"""Taking the next task. The constraints on the task table decide between workers that want the same place."""

import threading
import uuid
from datetime import timedelta
from itertools import count
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from gitea_agent import holders
from gitea_agent.models import Repository, Task
from gitea_agent.queue import capacity, order
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import ACTIVE, CLAIMABLE, OPEN, State
from samovar.core.models import Worker
from samovar.core.workers import can_judge_silence

CANDIDATES = 8
_claiming = threading.Lock()


def claim() -> Task | None:
    """The first task in the ``order`` that may run on this machine now, under a new lease."""
    with _claiming:  # so that each claim counts the memory of the one before
        for task_id in candidates():
            try:
                with transaction.atomic():
                    if task := _take(task_id):
                        return task
            except (TaskChanged, IntegrityError):
                continue
    return None


def candidates() -> list[int]:
    if not Task.objects.filter(state__in=[*CLAIMABLE, State.VERIFYING_REPLY], lease=None).exists():
        return []  # as nearly every sweep finds, and the queries below take long to build
    found = list(_resumable().order_by("pk").values_list("pk", flat=True)[:CANDIDATES])
    has_a_seat = not settings.MAX_TURNS or _active().count() < settings.MAX_TURNS
    if has_a_seat and not (capacity.lacks_memory() or capacity.lacks_disk()):
        asked = _first_startable(automatic=False)
        # To find that a long backlog holds no automatic work, a query has to read all of it.
        automatic = _first_startable(automatic=True) if len(asked) < CANDIDATES else []
        return sorted(found + asked) + sorted(automatic)
    return found


def _first_startable(*, automatic: bool) -> list[int]:
    found: list[int] = []
    for state in CLAIMABLE:  # one at a time, so that the index gives the order
        if Task.objects.filter(order.of_kind(automatic=automatic), state=state).exists():
            startable = _startable(automatic=automatic).filter(state=state)
            found += startable.order_by("pk").values_list("pk", flat=True)[:CANDIDATES]
    return found


def _active() -> QuerySet[Task]:
    return Task.objects.filter(state__in=ACTIVE)


def _due_here() -> QuerySet[Task]:
    """A task stays with the machine that has its commit or else its workspace, for as long as that machine is there."""
    workers = Worker.objects.alive() if can_judge_silence() else Worker.objects.all()
    elsewhere = workers.filter(queue="turns").exclude(host=settings.HOST_ID).values("host")
    due = Task.objects.filter(run_at__lte=timezone.now())
    return due.alias(home=Coalesce("commit_host", "conversation__host")).exclude(home__in=elsewhere)


def _resumable() -> QuerySet[Task]:
    return _due_here().filter(state=State.VERIFYING_REPLY, lease=None)


def _startable(*, automatic: bool) -> QuerySet[Task]:
    busy = _active().values("repository").annotate(taken=Count("pk"))
    full = busy.filter(taken__gte=F("repository__parallel")).values("repository")
    startable = _first_in_their_conversations(_due_here(), automatic=automatic)
    if automatic:  # it must not take the place for which a person's request waits on another machine
        asked = _first_in_their_conversations(Task.objects.filter(run_at__lte=timezone.now()), automatic=False)
        startable = startable.exclude(repository__in=asked.values("repository"))
    return startable.filter(repository__status=Repository.Status.ACTIVE).exclude(repository__in=full)


def _first_in_their_conversations(tasks: QuerySet[Task], *, automatic: bool) -> QuerySet[Task]:
    before_it = Q(state__in=ACTIVE) | order.ahead_of(OuterRef("pk"), automatic=automatic)
    in_the_way = Task.objects.filter(before_it, state__in=OPEN, conversation=OuterRef("conversation"))
    return tasks.filter(order.of_kind(automatic=automatic), ~Exists(in_the_way), state__in=CLAIMABLE)


def _take(task_id: int) -> Task | None:
    task = Task.objects.select_related("repository__instance", "conversation").get(pk=task_id)
    expires_at = timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
    lease: dict[str, Any] = {"lease": uuid.uuid4(), "lease_expires_at": expires_at, "holder": holders.me()}
    if _resumable().filter(pk=task_id).exists():
        move(task, State.VERIFYING_REPLY, **lease)
        return task
    if not _startable(automatic=task.is_automatic).filter(pk=task_id).exists():
        return None
    slot = _first_free(_active().filter(repository=task.repository_id), "slot")
    seat = _first_free(_active(), "seat") if settings.MAX_TURNS else None
    if seat is not None and seat >= settings.MAX_TURNS:
        return None
    move(task, State.PREPARING, slot=slot, slots=task.repository.parallel, seat=seat, joins=None, hearing="", **lease)
    return task


def _first_free(tasks: QuerySet[Task], place: str) -> int:
    taken = set(tasks.values_list(place, flat=True))
    return next(number for number in count() if number not in taken)
