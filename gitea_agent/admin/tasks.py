from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from gitea_agent.admin import story, wording
from gitea_agent.admin.controls import ControlledAdmin
from gitea_agent.admin.filters import RepositoryFilter
from gitea_agent.models import Task
from gitea_agent.reports import search
from gitea_agent.reports.change import shortfall_in_words, with_fates
from gitea_agent.reports.cost import cost_in_words, exact_cost, setups_of, usage_of
from gitea_agent.reports.task import error_of, why_waiting
from gitea_agent.states import OPEN
from samovar.core.admin.base import LogAdmin
from samovar.core.crosslinks import links_for
from samovar.core.dashboard import span
from samovar.core.identity import Caller, caller_for_session

#: Columns that no list shows, and that can be long.
BULKY = ("trigger", "context", "target", "reply", "proposal", "review", "last_message", "diff", "notes", "chores")


@admin.register(Task)
class TaskAdmin(ControlledAdmin, LogAdmin):
    introduction = _("Each request to the bot is a task. Mention the bot on an issue to start one.")
    template = "gitea_agent/task.html"
    list_display = ["request_line", "shown_state", "origin", "shown_tokens", "shown_cost", "took", "received"]
    list_filter = ["state", RepositoryFilter]
    search_fields = ["title"]
    search_help_text = _("A task's number, #12, a link, or a recent title")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return with_fates(super().get_queryset(request).select_related("repository").defer(*BULKY))

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Task | None:
        found = super().get_object(request, object_id)
        whole = with_fates(Task.objects.select_related("repository", "conversation").defer("context"))
        return found and whole.get(pk=found.pk)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        return search.search(queryset, search_term, tenant_id=caller_for_session(request).tenant_id), False

    @display(description=_("task"))
    def request_line(self, task: Task) -> str:
        title = Truncator(task.title).chars(90)
        return format_html('<span class="g-cell"><b>{}</b><small>{} · {}</small></span>', title, task.resource, task)

    @display(description=_("state"))
    def shown_state(self, task: Task) -> str:
        state = wording.tag(*wording.standing(task))
        return format_html('<span class="g-cell">{}<small>{}</small></span>', state, wording.in_brief(task))

    @display(description=_("asked by"))
    def origin(self, task: Task) -> str:
        return format_html('<span class="g-cell">{}<small>{}</small></span>', task.requester, task.started_by)

    @display(description=_("tokens used"))
    def shown_tokens(self, task: Task) -> str:
        return f"{task.tokens:,}"

    @display(description=_("cost"))
    def shown_cost(self, task: Task) -> str | None:
        return cost_in_words(task) or None

    @display(description=_("took"))
    def took(self, task: Task) -> str | None:
        return span((task.finished_at - task.created_at).total_seconds()) if task.finished_at else None

    @display(description=_("received"))
    def received(self, task: Task) -> str:
        return wording.moment(task.created_at)

    def describe(self, request: HttpRequest, target: Task, by: Caller) -> dict[str, Any]:
        task, after = target, request.GET.get("after", "")
        seen = int(after) if after.isdecimal() and len(after) < 19 else 0
        steps, cut = story.steps(task, after=seen)
        thread = task.conversation.thread_id
        standing, label = wording.standing(task)
        return {
            "task": task,
            "tone": wording.tone_of(standing),
            "standing": label,
            "shortfall": shortfall_in_words(task),
            "is_open": task.state in OPEN,
            "why_waiting": why_waiting(task),
            "error": error_of(task),
            "steps": steps,
            "cut": cut,
            "last_step": steps[-1].pk if steps else seen,
            "timeline": story.timeline(task),
            "took": self.took(task),
            "tokens": self.shown_tokens(task),
            "cost": self.shown_cost(task),
            "usage": [row | {"cost": exact_cost(row)} for row in usage_of(task)],
            "setups": setups_of(task),
            "checks": task.checks.all(),
            "chores": story.chores(task),
            "diff": story.diff_lines(task.diff),
            "links": links_for("thread", thread, by) if thread else [],
            "sequels": task.sequels.only("pk", "follows").order_by("pk"),
        }
