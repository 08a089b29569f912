"""The filters of the lists of tasks and of deliveries."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from gitea_agent.models import Delivery, Instance, Repository
from gitea_agent.reports.search import place_in
from samovar.core.identity import caller_for_session


class RepositoryFilter(admin.SimpleListFilter):
    title = _("repository")
    parameter_name = "repository"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        rows = Repository.objects.filter(tenant=caller_for_session(request).tenant_id)
        return [(str(pk), name) for pk, name in rows.values_list("pk", "name")]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        if self.value() is None:
            return queryset
        return (
            queryset.filter(repository=self.value()) if self.value() in dict(self.lookup_choices) else queryset.none()
        )


class SenderFilter(admin.SimpleListFilter):
    """Most deliveries only echo what the bot did, so those are left out unless they are asked for."""

    EVERYONE = "everyone"

    title = _("sender")
    parameter_name = "from"

    @classmethod
    def hides_the_bot(cls, request: HttpRequest) -> bool:
        """A comment's link finds that comment, whoever wrote it."""
        place = place_in(request.GET.get("q", ""))
        return request.GET.get(cls.parameter_name) != cls.EVERYONE and not (place and place.comment_id)

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [(self.EVERYONE, _("Everyone, with the bot"))]

    def choices(self, changelist: Any) -> Iterator[Any]:
        usual, *others = super().choices(changelist)
        yield from ({**usual, "display": _("Everyone but the bot")}, *others)

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        if not self.hides_the_bot(request):
            return queryset
        bots = Instance.objects.filter(tenant=caller_for_session(request).tenant_id).values("bot_login")
        echoes = Q(reason=Delivery.Reason.OWN_COMMENT) | Q(sender__in=bots, reason=Delivery.Reason.UNSUPPORTED_EVENT)
        return queryset.exclude(echoes)
