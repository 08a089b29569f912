from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from gitea_agent.admin import wording
from gitea_agent.admin.controls import ControlledAdmin
from gitea_agent.admin.filters import RepositoryFilter, SenderFilter
from gitea_agent.models import Delivery, Repository
from gitea_agent.reports import search
from gitea_agent.reports.delivery import event_of, explain
from gitea_agent.repositories.connect import NO_DELIVERY_HINT
from samovar.core.admin.base import LogAdmin
from samovar.core.identity import Caller, caller_for_session


@admin.register(Delivery)
class DeliveryAdmin(ControlledAdmin, LogAdmin):
    introduction = _("Why did the bot ignore me? Here is all that came from Gitea, and what was made of it.")
    no_match = NO_DELIVERY_HINT
    template = "gitea_agent/delivery.html"
    list_display = ["subject", "shown_outcome", "sender", "shown_task", "received"]
    list_before_template = "gitea_agent/deliveries.html"
    list_filter = ["outcome", RepositoryFilter, SenderFilter]
    search_fields = ["sender"]
    search_help_text = _("A comment's link, #12, or a recent sender")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).defer("waiting")

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        return search.search(queryset, search_term, tenant_id=caller_for_session(request).tenant_id), False

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        rows: Any = super().get_changelist_instance(request)
        place, tenant_id = search.place_in(rows.query), caller_for_session(request).tenant_id
        if place and place.comment_id and not search.has_arrived(place, tenant_id=tenant_id):
            rows.absence = _absence(place, tenant_id)
        if SenderFilter.hides_the_bot(request):
            rows.with_the_bot = rows.get_query_string({SenderFilter.parameter_name: SenderFilter.EVERYONE})
        return rows

    @display(description=_("delivery"))
    def subject(self, delivery: Delivery) -> str:
        cell = '<span class="g-cell"><b>{}</b><small>{}</small><small><q>{}</q></small></span>'
        if not delivery.text:
            cell = '<span class="g-cell"><b>{}</b><small>{}</small></span>'
        return format_html(cell, place_of(delivery), event_of(delivery), Truncator(delivery.text).chars(140))

    @display(description=_("outcome"))
    def shown_outcome(self, delivery: Delivery) -> str:
        outcome = wording.tag(delivery.outcome, delivery.get_outcome_display())
        return format_html('<span class="g-cell">{}<small>{}</small></span>', outcome, explain(delivery)[0])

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
            "event": event_of(target),
            "why": " ".join(explain(target)).strip(),
        }


def _absence(comment: search.Place, tenant_id: int) -> str:
    """What it means that a comment has no delivery."""
    named = Repository.objects.filter(tenant=tenant_id, name__iexact=comment.repository or "", replaced_by=None)
    repository = named.first()
    if comment.repository and not repository:
        sentence = _("%(name)s is not connected in this tenant. The operator can connect it, under Repositories.")
        return sentence % {"name": comment.repository}
    if repository and repository.status == Repository.Status.DISABLED:
        return _("%(name)s is disabled. Resume it, then ask again.") % {"name": repository.name}
    return _(
        "Either Gitea's webhook did not reach Samovar, or the comment is older than the %(days)s days for which "
        "deliveries are kept. Gitea lists its attempts in the webhook's settings. Samovar also polls Gitea, so a "
        "recent comment that mentions the bot should still appear here."
    ) % {"days": settings.DELIVERY_DAYS}


def place_of(delivery: Delivery) -> str:
    return f"{delivery.repository_name}#{delivery.number}" if delivery.number else delivery.repository_name or "-"
