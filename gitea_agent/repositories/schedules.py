"""Keeping a row for each schedule of a repository's file, and telling when one is next due."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from gitea_agent.models import Repository, ScheduleState
from gitea_agent.repository_file import Schedule
from samovar.core.audit import audit

#: No clock has ever jumped further.
_LONGEST_JUMP = timedelta(hours=25)


def next_after(cron: str, zone: str, time: datetime) -> datetime | None:
    """Each time on the wall clock counts once: a repeated one at first, and a skipped one as if it had not jumped."""
    place = ZoneInfo(zone)
    start = time.astimezone(place).replace(tzinfo=None, fold=0) - _LONGEST_JUMP
    moments = (each.replace(tzinfo=place).astimezone(UTC) for each in CronSim(cron, start))
    return next((each for each in moments if each > time), None)


def terms_of(schedule: Schedule) -> dict[str, str]:
    """What its owner answers for. A schedule is changed when these are."""
    request = "\n".join(schedule.request.strip().splitlines())
    return {"cron": " ".join(schedule.cron.split()), "zone": schedule.timezone, "request": request}


def terms_in(row: ScheduleState) -> dict[str, str]:
    return {"cron": row.cron, "zone": row.zone, "request": row.request}


@transaction.atomic
def sync(repository: Repository) -> None:
    """A new or changed schedule starts from now, and without an owner. This asks Gitea nothing."""
    repository = Repository.objects.locked().get(pk=repository.pk)
    wanted = {each.name: terms_of(each) for each in repository.in_force.schedule}
    known, now = {row.name: row for row in repository.schedules.all()}, timezone.now()
    for name in known.keys() - wanted.keys():
        known[name].delete()
        audit("schedule.removed", repository, schedule=name)
    for name, terms in wanted.items():
        if name not in known or terms_in(known[name]) != terms:
            times = {"changed_at": now, "look_at": now, "due_at": next_after(terms["cron"], terms["zone"], now)}
            anew = {**terms, **times, "owner": None, "error_code": "", "last_task": None}
            repository.schedules.update_or_create(name=name, defaults=anew)
            audit("schedule.changed", repository, schedule=name)


def sync_all() -> None:
    """For a worker that died between storing a file and this."""
    has_some = Q(file__schedule__0__isnull=False) | Q(pk__in=ScheduleState.objects.values("repository"))
    for repository in Repository.objects.filter(has_some, replaced_by=None).only("pk"):
        sync(repository)
