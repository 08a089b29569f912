from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from gitea_agent.admin import wording
from gitea_agent.admin.controls import ControlledAdmin
from gitea_agent.admin.forms import ConnectForm, SettingsForm
from gitea_agent.forge.repository import file_url
from gitea_agent.messages.failures import Failure, readers_language
from gitea_agent.models import Instance, Repository
from gitea_agent.models.money import roughly, side_by_side
from gitea_agent.reports.cost import spent_today
from gitea_agent.reports.file import values_of
from gitea_agent.reports.schedules import schedules_of
from gitea_agent.repositories import connect, file_status, settings
from gitea_agent.repository_file import PATH
from samovar.core import scopes
from samovar.core.admin.base import tenants_of
from samovar.core.admin.pages import page, reporting_change
from samovar.core.identity import Caller, caller_for_session
from samovar.core.web.address import public_url


@admin.register(Repository)
class RepositoryAdmin(ControlledAdmin):
    introduction = _("The bot answers in these repositories. The operator connects them.")
    template = "gitea_agent/repository.html"
    list_display = ["name", "shown_status", "server", "profile", "connected_at"]
    list_select_related = ["instance", "profile"]
    list_filter = ["status"]
    search_fields = ["name"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return tenants_of(request) is None

    @display(description=_("status"), ordering="status")
    def shown_status(self, repository: Repository) -> str:
        return wording.tag(repository.status, repository.get_status_display())

    @display(description=_("bot"))
    def server(self, repository: Repository) -> str:
        return f"@{repository.instance.bot_login} · {repository.instance.url}"

    def describe(self, request: HttpRequest, target: Repository, by: Caller) -> dict[str, Any] | HttpResponse:
        form = SettingsForm(request, target, by)
        if form.is_valid():
            with form.showing_refusal(), reporting_change(request, _("Saved.")):
                if changes := {name: form.cleaned_data[name] for name in form.changed_data}:
                    settings.configure(target, changes, by=by)
                return redirect(request.path)
        return {
            "repository": target,
            "tone": wording.tone_of(target.status),
            "form": form,
            "file": _file_of(target),
            "today": _today_in(target),
            "schedules": schedules_of(target),
        }

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        by = caller_for_session(request)
        by.require(scopes.OPERATOR)
        known: Any = Instance.objects.filter(tenant=by.tenant_id).values("url", "language").last() or {}
        form = ConnectForm(request, initial={"address": public_url(), "language": readers_language(), **known})
        if form.is_valid():
            if known and known.items() <= form.cleaned_data.items():
                form.cleaned_data["language"] = ""  # it was left as it stood, so each repository keeps its own
            with form.showing_refusal():
                try:
                    connection = connect.connect(**form.cleaned_data, by=by)
                except Failure as failure:
                    raise failure.explained() from None
                return page(request, "gitea_agent/connected.html", _("Connected"), connection=connection)
        note = _(
            "Give the bot a Gitea account of its own, and add it to each repository. As an administrator there, "
            "it can create the webhook and check people's rights."
        )
        return page(request, "console/form.html", _("Connect Gitea"), form=form, note=note, submit=_("Connect"))


def _today_in(repository: Repository) -> list[tuple[Any, str, str]]:
    """What is counted, how much of it is used, and its daily limit if it has one."""
    spent, most = spent_today(repository), repository.daily_cost
    paid = [side_by_side(spent["costs"]), str(_("unknown")) if spent["unpriced_requests"] else ""]
    counts = [
        (_("Tasks"), spent["tasks"], repository.daily_tasks),
        (_("Tokens used"), spent["tokens"], repository.daily_tokens),
    ]
    return [
        *((label, f"{used:,}", "" if limit is None else f"{limit:,}") for label, used, limit in counts),
        (_("Cost"), " + ".join(filter(None, paid)) or "0", "" if most is None else roughly(most, repository.currency)),
    ]


def _file_of(repository: Repository) -> dict[str, Any]:
    return {
        "path": PATH,
        "url": file_url(repository, repository.file_commit, PATH, raw=False),
        "bad_url": file_url(repository, repository.file_bad_commit, PATH, raw=False),
        "problems": [each.in_words(readers_language()) for each in file_status.problems_of(repository)],
        "values": [wording.of_a_setting(each) for each in values_of(repository)],
    }
