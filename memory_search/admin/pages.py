"""The search page and the page of the index's state."""

import shlex
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import urlencode, urlsplit

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_GET, require_http_methods
from unfold.widgets import UnfoldAdminTextInputWidget

from memory_search.archive import access, sharing
from memory_search.archive.paths import default_folders
from memory_search.archive.sources import add_source, share_source
from memory_search.archive.store import Sharing
from memory_search.archive.wake import wake_indexer
from memory_search.client.protocol import LONGEST_QUERY
from memory_search.dates import pin_time, to_datetime
from memory_search.models import Source, ToolName
from memory_search.results import SearchHit, SearchResult
from memory_search.search.local import LocalRemote
from memory_search.search.snippets import group_hits, snippet_view
from samovar.core import scopes
from samovar.core.admin.pages import ConsoleForm, page, reporting_change, reporting_refusal
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller, caller_for_session
from samovar.core.models import Project
from samovar.core.web.address import public_url

_SNIPPET_CHARACTERS = 320
_MARKED_WORDS = 12

ROLE_LABELS: dict[str, Any] = {"user": _("User"), "assistant": _("Agent"), "tool": _("Tool"), "other": _("Other")}


class DayField(forms.CharField):
    """A day or a time in the browser's zone."""

    def __init__(self, label: Any, *, end: bool = False) -> None:
        hints = {"list": "memory-days", "placeholder": "2026-03-01", "autocomplete": "off"}
        super().__init__(label=label, required=False, widget=UnfoldAdminTextInputWidget(hints))
        self.end = end

    def clean(self, value: Any) -> str:
        try:
            return pin_time(super().clean(value), end=self.end, zone=timezone.get_current_timezone())
        except SamovarError:
            raise forms.ValidationError(_("Enter a date with the year first, or today, yesterday or 7d.")) from None


class SearchForm(ConsoleForm):
    query = forms.CharField(label=_("Search"), required=False, strip=False, max_length=LONGEST_QUERY)
    mode = forms.ChoiceField(
        label=_("Mode"), required=False, choices=[("literal", _("Exact words")), ("ranked", _("Best matches"))]
    )
    tool = forms.ChoiceField(label=_("Tool"), required=False, choices=[("", _("Any")), *ToolName.choices])
    role = forms.ChoiceField(label=_("Said by"), required=False, choices=[("", _("Anyone")), *ROLE_LABELS.items()])
    project = forms.CharField(
        label=_("Repository or folder"), required=False, widget=forms.TextInput({"list": "memory-projects"})
    )
    session = forms.CharField(label=_("Session id"), required=False)
    file = forms.CharField(label=_("Edited file"), required=False)
    since = DayField(_("From"))
    until = DayField(_("To"), end=True)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self.data, self.is_bound = request.GET, True


class SourceForm(ConsoleForm):
    faults = dict.fromkeys(["path_not_found", "no_logs", "bot_home_refused", "nested_source"], "path")

    path = forms.CharField(label=_("A log, or a folder of logs, on this host"), max_length=4096)
    keep_shadowed = forms.BooleanField(label=_("Also index the text that dsh compacted away"), required=False)


class MoveForm(ConsoleForm):
    faults = {"path_taken": "path"}

    path = forms.CharField(label=_("A new file or a folder; empty for the default"), max_length=4096, required=False)


@require_GET
def search(request: HttpRequest) -> HttpResponse:
    """All of the page's state is in its address. The script asks for the results alone."""
    caller, form = caller_for_session(request), SearchForm(request)
    context: dict[str, Any] = {"form": form}
    if form.is_valid() and (form.cleaned_data["query"].strip() or form.cleaned_data["file"]):
        asked = {name: value for name, value in form.cleaned_data.items() if value}
        ranked = asked.get("mode") == "ranked"
        try:
            result = LocalRemote(caller).search(asked)
        except SamovarError as error:
            context["error"] = str(error)
        else:
            context |= {
                "result": result,
                "groups": list(_groups(result, ranked)),
                "coverage_since": to_datetime(result.coverage_since),
                "as_ranked": "" if ranked else urlencode(request.GET.dict() | {"mode": "ranked"}),
            }
    if request.headers.get("X-Results-Only"):
        return TemplateResponse(request, "memory_search/results.html", context)
    sessions = access.visible_to(caller)
    context |= {
        "filtered": any(request.GET.get(name) for name in form.fields if name not in ("query", "mode")),
        "projects": Project.objects.filter(pk__in=sessions.values("project")).values_list("name", flat=True)[:500],
        "empty": not sessions.exists(),
    }
    return page(request, "memory_search/search.html", gettext("Search"), **context)


def _groups(result: SearchResult, ranked: bool) -> Iterator[dict[str, Any]]:
    for group in group_hits(result.hits, ranked=ranked):
        first = group.hits[0]
        yield {
            "title": group.title,
            "tool": ToolName(first.tool).label,
            "place": first.project or first.cwd,
            "link": urlsplit(first.transcript_url).path,
            "hits": list(map(_hit, group.hits)),
        }


def _hit(hit: SearchHit) -> dict[str, Any]:
    marked = list(dict.fromkeys(hit.text[start:end].lower() for start, end in hit.spans))[:_MARKED_WORDS]
    query = urlencode({"seq": hit.seq, "mark": " ".join(marked)[:200]})
    return {
        "link": f"{urlsplit(hit.transcript_url).path}?{query}#e{hit.seq}",
        "role": hit.role,
        "role_label": ROLE_LABELS[hit.role],
        "time": to_datetime(hit.time),
        "parts": list(snippet_view(hit).shorten(_SNIPPET_CHARACTERS).parts()),
        "exact": hit.exact,
        "clipped": hit.clipped,
    }


@require_http_methods(["GET", "HEAD", "POST"])
def index_state(request: HttpRequest) -> HttpResponse:
    caller, action = caller_for_session(request), request.POST.get("action", "")
    page_forms = {
        "add": SourceForm(request, bind=action == "add", prefix="add"),
        "move": MoveForm(request, bind=action == "move", prefix="move"),
    }
    if request.method == "POST":
        caller.require(scopes.ADMIN if action == "reindex" else scopes.OPERATOR)
        if (form := page_forms.get(action)) is None or form.is_valid():
            with form.showing_refusal() if form else reporting_refusal(request):
                _act(request, caller, form.cleaned_data if form else {})
                return redirect(request.path)
    status, operates = LocalRemote(caller).status(), caller.has(scopes.OPERATOR)
    followed = {source.path for source in status.sources}
    context = {
        "status": status,
        "forms": page_forms,
        "sessions_done": max(status.archived_sessions - status.sessions_behind, 0),
        "coverage_since": to_datetime(status.coverage_since),
        "manages": caller.has(scopes.ADMIN),
        "operates": operates,
        "push_command": f"SAMOVAR_URL={shlex.quote(public_url())} SAMOVAR_TOKEN=… samovar sessions push --watch",
        "offered": [folder for folder in default_folders() if str(folder) not in followed] if operates else [],
    }
    return page(request, "memory_search/index.html", gettext("Search index"), **context)


def _source(request: HttpRequest, caller: Caller) -> Source:
    return get_object_or_404(Source, tenant_id=caller.tenant_id, pk=request.POST["source"][:18])


def _act(request: HttpRequest, caller: Caller, entered: dict[str, Any]) -> None:
    saying = partial(reporting_change, request)
    match request.POST.get("action"):
        case "add":
            with saying(gettext("The folder was added, and is being read.")):
                add_source(entered["path"], by=caller, keep_shadowed=entered["keep_shadowed"] or None)
            wake_indexer()
        case "move":
            with saying(gettext("The index was moved.")):
                LocalRemote(caller).set_db_path(entered)
        case "share" | "withdraw" as action if request.POST.get("source", "").isdecimal():
            source = _source(request, caller)
            wanted = Sharing.on(source)._replace(tenant=True) if action == "share" else Sharing()
            with saying(gettext("Sharing was changed.")):
                share_source(source, wanted, by=caller)
        case "remove" if request.POST.get("source", "").isdecimal():
            with saying(gettext("The folder and its sessions were forgotten. Its files were not touched.")):
                sharing.remove_source(_source(request, caller), by=caller)
        case "reindex":
            with saying(gettext("The index is being built again. Search goes on meanwhile.")):
                LocalRemote(caller).reindex()
        case _:
            raise SamovarError("invalid_argument", gettext("That is not something that this page does."))
