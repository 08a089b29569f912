"""How the pages put a task, in the reader's language. For a row of a list, nothing here makes a query."""

from datetime import datetime
from typing import Any

from django.utils import timezone
from django.utils.formats import localize
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from gitea_agent.models import Repository, Task
from gitea_agent.reports import cron
from gitea_agent.reports.change import shortfall, shortfall_in_words
from gitea_agent.reports.file import Value
from gitea_agent.reports.task import error_of, why_waiting
from gitea_agent.states import ACTIVE, CLAIMABLE, State

_TONES = {
    **dict.fromkeys([*ACTIVE, "pending"], "info"),
    **dict.fromkeys([State.SUCCEEDED, State.SUCCEEDED_WITH_REST_FALLBACK, "accepted", "active"], "good"),
    **dict.fromkeys([State.RETRY_WAIT, State.BLOCKED_WORKSPACE, State.WAITING_USER, "held", "paused"], "wary"),
    "unpushed": "wary",
    **dict.fromkeys([State.FAILED, State.FAILED_REPLY, "rejected", "disabled"], "bad"),
}
_SETTINGS = {
    "setup": gettext_lazy("set-up command"),
    "check": gettext_lazy("check command"),
    "review.auto": gettext_lazy("review pull requests automatically"),
    "review.min_severity": gettext_lazy("lowest severity that a review reports"),
    "review.ignore": gettext_lazy("files that reviews ignore"),
    "review.paths": gettext_lazy("review instructions for particular files"),
    "ci.fix": gettext_lazy("mend failing CI on the bot's pull requests"),
    "schedule": gettext_lazy("Schedules"),
}


def tone_of(state: str) -> str:
    """For a task's state, a delivery's outcome or a repository's status."""
    return _TONES.get(state, "plain")


def tag(state: str, label: str) -> str:
    return format_html('<span class="c-tag c-{}">{}</span>', tone_of(state), label)


def standing(task: Task) -> tuple[str, str]:
    """What to give ``tag``. It takes a query, unless the task comes from ``with_fates``."""
    fate = shortfall(task)
    return (fate, str(fate.label)) if fate else (task.state, task.get_state_display())


def in_brief(task: Task) -> str:
    """Why it failed or waits. Who is ahead of it in the queue takes queries, and is left to its own page."""
    if task.state in (State.BLOCKED_WORKSPACE, State.WAITING_USER):
        return why_waiting(task)
    error = error_of(task)[0]
    if task.state not in CLAIMABLE:
        return error or shortfall_in_words(task)
    if task.lease or task.run_at > timezone.now() or task.repository.status != Repository.Status.ACTIVE:
        return f"{error} {why_waiting(task)}".strip()
    return _("It waits for its turn.")


def moment(time: datetime) -> str:
    return format_html('<time class="g-time">{}</time>', localize(timezone.localtime(time)))


def of_a_setting(setting: Value) -> dict[str, Any]:
    """A value of the repository's file. Each of its lines has a part that is code, and a part that is words."""
    items = setting.value if isinstance(setting.value, list | tuple) else [setting.value]
    lines = [_line(setting.key, each) for each in items if each != ""]
    return {"key": setting.key, "label": _SETTINGS[setting.key], "lines": lines, "source": setting.source}


def _line(key: str, item: Any) -> tuple[str, str]:
    if isinstance(item, bool):
        return "", _("Yes") if item else _("No")
    if key == "review.min_severity":
        return "", {"low": _("low"), "medium": _("medium"), "high": _("high")}[item]
    if key == "review.paths":
        return item["glob"], item["instructions"]
    if key == "schedule":
        name = ", ".join(filter(None, [item["name"], cron.in_words(item["cron"])]))
        return f"{item['cron']} {item['timezone']}", f"{name}: {item['request']}"
    return item, ""
