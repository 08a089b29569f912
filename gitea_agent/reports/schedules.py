"""A repository's schedules, as its page and REST show them."""

from typing import Any

from django.utils.translation import gettext as _

from gitea_agent.messages.failures import CATALOGUE, readers_language, sentences
from gitea_agent.models import Repository, ScheduleState
from gitea_agent.reports import cron


def schedules_of(repository: Repository) -> list[dict[str, Any]]:
    return [_described(repository, each) for each in repository.schedules.all()]


def _described(repository: Repository, schedule: ScheduleState) -> dict[str, Any]:
    code = schedule.error_code
    message, hint = sentences(code, readers_language(), "") if code in CATALOGUE else ("", "")
    if repository.status != Repository.Status.ACTIVE:
        state, label = repository.status, repository.get_status_display()
    elif code:
        state, label = "blocked", _("held back")
    else:
        state, label = ("active", _("active")) if schedule.owner else ("pending", _("finding its owner"))
    return {
        "name": schedule.name,
        "cron": schedule.cron,
        "when": cron.in_words(schedule.cron),
        "timezone": schedule.zone,
        "request": schedule.request,
        "next_run_at": schedule.due_at,
        "owner": schedule.owner and schedule.owner["login"],
        "state": state,
        "label": label,
        "error_code": code or None,
        "message": message,
        "hint": hint,
        "issue_url": f"{repository.url}/issues/{schedule.number}" if schedule.number else None,
        "last_task_id": schedule.last_task_id,
    }
