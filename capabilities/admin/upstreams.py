import re
from contextlib import nullcontext
from copy import copy
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import Case, Count, F, Q, QuerySet, When
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from capabilities.admin.base import HubAdmin
from capabilities.kernel.definitions import Kind, Risk
from capabilities.models import Upstream
from capabilities.upstreams import actions
from capabilities.upstreams.account_settings import AccountSettings
from capabilities.upstreams.refresh import refresh
from samovar.core import scopes
from samovar.core.admin.pages import ConsoleForm, SecretField, reporting_change, reporting_refusal
from samovar.core.identity import Caller

TOOLS_ON_A_PAGE = 100


class UpstreamForm(ConsoleForm):
    faults = {
        "name_taken": "name",
        **dict.fromkeys(["host_not_allowed", "invalid_address"], "url"),
        **dict.fromkeys(["invalid_header", "invalid_variable", "operator_only"], "secrets"),
    }

    name = forms.CharField(label=_("Name"), max_length=32, help_text=_("Its tools are called NAME.tool."))
    url = forms.CharField(label=_("URL"), max_length=2000, required=False, help_text=_("Its Streamable HTTP endpoint."))
    command = forms.CharField(
        label=_("Or a command"),
        max_length=10_000,
        required=False,
        help_text=_("A stdio server. It runs as Samovar's own user."),
    )
    secrets = forms.CharField(
        label=_("Credentials"),
        help_text=_(
            "One on each line: “Authorization: Bearer …” for a URL, or “API_KEY=…” for a command. "
            "They are not shown again."
        ),
        max_length=50_000,
        required=False,
        widget=forms.Textarea({"rows": 3, "autocomplete": "off", "spellcheck": "false"}),
    )
    personal_names = forms.CharField(
        label=_("Ask each user for"),
        help_text=_("Names of headers or variables, with spaces between them. Users give theirs under Connections."),
        max_length=2000,
        required=False,
    )
    oauth = Upstream._meta.get_field("oauth").formfield()
    oauth_scopes = Upstream._meta.get_field("oauth_scopes").formfield(
        help_text=_("Leave this empty to ask for those that the server suggests.")
    )
    client_id = Upstream._meta.get_field("client_id").formfield(
        help_text=_("Only for a server that does not let clients register themselves.")
    )
    client_secret = SecretField(label=_("Client secret"))
    timeout = forms.IntegerField(label=_("Seconds for a call"), min_value=1, max_value=600)
    shared = Upstream._meta.get_field("shared").formfield()

    def __init__(self, request: HttpRequest, upstream: Upstream, by: Caller) -> None:
        # Credentials that were typed for one address must not go to another, set since.
        address = [upstream.url, upstream.command]
        shown = {name: getattr(upstream, name) for name in ("timeout", "shared", "oauth", "oauth_scopes", "client_id")}
        names = " ".join(upstream.personal_names)
        super().__init__(request, initial={**shown, "personal_names": names, "address": address})
        if upstream.pk:
            del self.fields["name"]
        if not by.has(scopes.OPERATOR):
            del self.fields["command"]

    def clean_personal_names(self) -> list[str]:
        return self.cleaned_data["personal_names"].replace(",", " ").split()

    def clean(self) -> dict[str, Any]:
        """What was left alone gives way to what was changed: switching OAuth off also drops the client."""
        untouched = AccountSettings.__optional_keys__ - set(self.changed_data)
        return {name: value for name, value in self.cleaned_data.items() if name not in untouched}

    def clean_secrets(self) -> dict[str, str] | None:
        lines = [
            re.split("[:=]", line, maxsplit=1) for line in self.cleaned_data["secrets"].splitlines() if line.strip()
        ]
        if any(len(line) != 2 for line in lines):
            raise forms.ValidationError(_("Each line needs a name and a value."))
        return dict(lines) or None


@admin.register(Upstream)
class UpstreamAdmin(HubAdmin):
    introduction = _("An upstream is another MCP server, whose tools the hub serves once you have enabled it.")
    list_display = ["name", "shown_address", "enabled", "served", "to_review", "error", "refreshed_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        usable, accepted = (
            Q(tools__enabled=True, tools__problem=""),
            Q(tools__accepted_digest=F("tools__offered_digest")),
        )
        return (
            super()
            .get_queryset(request)
            .annotate(
                serving=Count("tools", filter=usable & accepted & Q(enabled=True, tools__kind=Kind.TOOL)),
                waiting=Count("tools", filter=usable) - Count("tools", filter=usable & accepted),
            )
            .order_by("name")
        )

    @display(description=_("address"))
    def shown_address(self, upstream: Upstream) -> str:
        return upstream.address

    @display(description=_("tools served"))
    def served(self, upstream: Any) -> int:
        return upstream.serving

    @display(description=_("to review"))
    def to_review(self, upstream: Any) -> int:
        return upstream.waiting

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.settings_view)
        return [path("<int:object_id>/settings/", view, name="capabilities_upstream_settings"), *super().get_urls()]

    def new(self, request: HttpRequest, by: Caller) -> HttpResponse:
        return self._edit(request, Upstream(), by)

    def settings_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        if (upstream := self.get_object(request, str(object_id))) is None:
            raise Http404
        return self._edit(request, upstream, self.caller(request, upstream))

    def _edit(self, request: HttpRequest, upstream: Upstream, by: Caller) -> HttpResponse:
        form = UpstreamForm(request, upstream, by)
        if form.is_valid():
            with form.showing_refusal():
                given = form.cleaned_data
                changed = copy(upstream) if upstream.pk else actions.new_upstream(given.pop("name"), by=by)
                actions.prepare(changed, by=by, **given)
                return self.to_detail(actions.save(changed, by=by))
        kept = _("An address or a secret that you leave empty stays as it is. A new address needs its secrets anew.")
        note = kept if upstream.pk else ""
        return self.page(
            request, "console/form.html", upstream, form=form, note=note, submit=_("Save and read its tools")
        )

    def detail(self, request: HttpRequest, obj: Upstream, by: Caller) -> HttpResponse:
        if request.method == "POST":
            with reporting_refusal(request):
                self._act(request, obj, by)
            return redirect(request.get_full_path())
        first = Case(When(Q(enabled=True, problem="") & ~Q(accepted_digest=F("offered_digest")), then=0), default=1)
        tools = Paginator(obj.tools.order_by(first, "code", "pk"), TOOLS_ON_A_PAGE).get_page(request.GET.get("page"))
        first_time = not obj.tools.exclude(accepted="").exists()
        # Read before the page's own rows, so that it names no version that is newer than they are.
        offered = list(obj.tools.filter(problem="").values_list("pk", "offered_digest")) if first_time else []
        actions.note_shown([obj.pk], tools.object_list, by=by)
        about = {"tools": tools, "risks": list(map(str, Risk)), "first_time": first_time, "offered": offered}
        return self.page(request, "capabilities/upstream.html", obj, **about)

    def _act(self, request: HttpRequest, upstream: Upstream, by: Caller) -> None:
        posted = request.POST
        # First, so that no tool is served at a risk that the admin has just raised.
        with reporting_change(request, _("The tools are saved.")) if "adjust" in posted else nullcontext():
            _adjust(upstream, posted, by)
        if "enable" in posted:
            with reporting_change(request, _("Its tools are served. Members who are not admins need a grant.")):
                actions.enable(upstream, by=by, shown=_digests(posted["offered"]) if "offered" in posted else None)
        elif "disable" in posted:
            with reporting_change(request, _("Its tools are no longer served.")):
                actions.disable(upstream, by=by)
        elif "refresh" in posted and not refresh(upstream).error:
            messages.success(request, _("Its tools were read."))
        elif "accept" in posted:
            with reporting_change(request, _("Accepted.")):
                actions.accept_reviewed(upstream, _digests(posted["accept"]), by=by)

    def delete_model(self, request: HttpRequest, obj: Upstream) -> None:
        actions.remove(obj, by=self.caller(request, obj))

    def log_deletions(self, request: HttpRequest, queryset: QuerySet) -> None:
        """``remove`` writes the audit event, as it does for REST and the command."""


def _digests(shown: Any) -> dict[int, str]:
    return {int(pk): digest for pk, digest in re.findall("([0-9]{1,18}):([0-9a-f]+)", shown)}


def _adjust(upstream: Upstream, posted: QueryDict, by: Caller) -> None:
    """What was left as the page showed it keeps what another admin has set since."""
    for tool in upstream.tools.defer("offered", "accepted"):
        risk, enabled = posted.get(f"risk-{tool.pk}"), f"enabled-{tool.pk}" in posted
        shown = posted.get(f"shown-{tool.pk}", "").split()
        chosen: dict[str, Any] = {"risk": risk, "enabled": enabled}
        if risk in list(Risk) and (changes := {name: new for name, new in chosen.items() if str(new) not in shown}):
            actions.adjust(tool, by=by, **changes)
