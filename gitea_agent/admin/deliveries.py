from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from gitea_agent.admin import wording
from gitea_agent.admin.controls import ControlledAdmin
from gitea_agent.admin.filters import RepositoryFilter
from gitea_agent.models import Delivery
from gitea_agent.reports import search
from gitea_agent.repositories.connect import NO_DELIVERY_HINT
from samovar.core.admin.base import LogAdmin
from samovar.core.identity import Caller, caller_for_session

Reason = Delivery.Reason

_ALLOW = _("Give them write access on Gitea, or put them on the repository's allow-list.")
_REMEDIES: dict[str, Any] = {
    Reason.NO_MENTION: _("Write the bot's name, with an @, in a new comment."),
    Reason.QUOTED_MENTION: _("Write the bot's name in plain text, outside quotes and code."),
    Reason.OLD_MENTION: _("Mention the bot in a new comment."),
    Reason.UNKNOWN_REPOSITORY: _("The operator can connect it, under Repositories."),
    Reason.REPOSITORY_DISABLED: _("Resume the repository, then ask again."),
    Reason.WAY_OFF: _("Switch it on in the repository's settings."),
    Reason.NOT_A_WRITER: _ALLOW,
    Reason.NOT_LISTED: _("Put them on the repository's allow-list."),
    Reason.RIGHTS_UNKNOWN: _("Make the bot an administrator of the repository, so that it can check rights itself."),
    Reason.OVER_BUDGET: _("Raise the repository's or the tenant's budget, or ask again later."),
}


@admin.register(Delivery)
class DeliveryAdmin(ControlledAdmin, LogAdmin):
    introduction = _("Why did the bot ignore me? Here is all that came from Gitea, and what was made of it.")
    no_match = NO_DELIVERY_HINT
    template = "gitea_agent/delivery.html"
    list_display = ["subject", "shown_outcome", "sender", "shown_task", "received"]
    list_filter = ["outcome", RepositoryFilter]
    search_fields = ["sender"]
    search_help_text = _("#12, a link, or a recent sender")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).defer("waiting")

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        return search.search(queryset, search_term, tenant_id=caller_for_session(request).tenant_id), False

    @display(description=_("delivery"))
    def subject(self, delivery: Delivery) -> str:
        cell = '<span class="g-cell"><b>{}</b><small>{} {}</small></span>'
        return format_html(cell, place_of(delivery), delivery.event, delivery.action)

    @display(description=_("outcome"))
    def shown_outcome(self, delivery: Delivery) -> str:
        outcome = wording.tag(delivery.outcome, delivery.get_outcome_display())
        return format_html('<span class="g-cell">{}<small>{}</small></span>', outcome, delivery.get_reason_display())

    @display(description=_("task"))
    def shown_task(self, delivery: Delivery) -> str | None:
        if delivery.task_id is None:
            return None
        url = reverse("admin:gitea_agent_task_change", args=[delivery.task_id])
        return format_html('<a class="c-link" href="{}">{}</a>', url, delivery.task_id)

    @display(description=_("received"))
    def received(self, delivery: Delivery) -> str:
        return wording.moment(delivery.created_at)

    def describe(self, request: HttpRequest, target: Delivery, by: Caller) -> dict[str, Any]:
        return {
            "delivery": target,
            "place": place_of(target),
            "tone": wording.tone_of(target.outcome),
            "remedy": _REMEDIES.get(target.reason),
        }


def place_of(delivery: Delivery) -> str:
    return f"{delivery.repository_name}#{delivery.number}" if delivery.number else delivery.repository_name or "-"
