"""The list of sessions, and a session's page: a window of its conversation, and who sees it."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory_search.admin import pages
from memory_search.archive import access, sharing
from memory_search.archive.store import Sharing
from memory_search.archive.transcripts import SHOWN_CHARACTERS, excerpt, read_transcript, transcript_url
from memory_search.dates import to_datetime
from memory_search.events import LAST_SEQ, SUMMARY, TOOL_CALL, TOOL_RESULT
from memory_search.fts.spans import Snippet, compute_spans
from memory_search.models import Session
from memory_search.results import SessionEvent
from samovar.core.admin.base import ReadOnlyTenantAdmin, restrict
from samovar.core.admin.pages import ConsoleForm, page, reporting_change
from samovar.core.console.tenancy import choose_tenant
from samovar.core.crosslinks import links_for
from samovar.core.identity import Caller, caller_for_session
from samovar.core.models import Project, Role

BEFORE, AFTER = 40, 60
#: Of an event other than the one that was asked for.
_NEIGHBOUR_CHARACTERS = 6000
_FOLDED_LINES = 8
AUDIENCES = [
    ("tenant", _("The tenant's people")),
    ("readers", _("Those of them who can read its repository on Gitea")),
    ("repository", _("Its repository's agents")),
]


class ShareForm(ConsoleForm):
    faults = {"no_repository": "repository", "project_not_found": "repository"}

    audiences = forms.MultipleChoiceField(
        label=_("Shared with"), required=False, choices=AUDIENCES, widget=forms.CheckboxSelectMultiple
    )
    repository = forms.ChoiceField(label=_("Repository"), required=False)


@admin.register(Session)
class SessionAdmin(ReadOnlyTenantAdmin):
    view_role = Role.MEMBER
    introduction = _(
        "Your own sessions, and those that are shared with you. Members see the bot's sessions of a private "
        "repository once they have linked a Gitea account that can read it."
    )
    list_display = ["name", "tool", "place", "event_count", "seen_by", "last_event"]
    list_filter = ["tool"]
    search_fields = ["title", "^native_id"]
    ordering = ["-last_time"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return access.listed_for(caller_for_session(request))

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("", guarded(self.changelist_view), name="memory_search_session_changelist"),
            path("search/", guarded(pages.search), name="memory_search_session_search"),
            path("index/", guarded(pages.index_state), name="memory_search_session_index"),
            path("<path:object_id>/change/", guarded(self.change_view), name="memory_search_session_change"),
        ]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        """A link to a session opens in whichever of the user's tenants it is, and chooses that one."""
        if not object_id.isdecimal() or len(object_id) > 18:
            raise Http404
        found = restrict(Session.objects.filter(pk=object_id), "tenant", request, self.view_role).only("tenant")
        caller = self.caller(request, get_object_or_404(found))
        session = get_object_or_404(access.listed_for(caller), pk=object_id)
        choose_tenant(request, session.tenant_id)
        return _show_transcript(request, session, caller)

    @admin.display(description=_("title"))
    def name(self, session: Session) -> str:
        return Truncator(session).chars(70)

    @admin.display(description=_("Repository or folder"))
    def place(self, session: Session) -> str:
        return session.project.name if session.project else Truncator(session.cwd).chars(40)

    @admin.display(description=_("Shared with"))
    def seen_by(self, session: Session) -> str:
        names = {"tenant": _("tenant"), "readers": _("readers"), "repository": _("repository")}
        return ", ".join(str(names[each]) for each in Sharing.on(session).audiences) or str(_("nobody"))

    @admin.display(description=_("last event"), ordering="last_time")
    def last_event(self, session: Session) -> Any:
        return to_datetime(session.last_time)


def _show_transcript(request: HttpRequest, session: Session, caller: Caller) -> HttpResponse:
    if request.POST.get("action") == "remove":
        sharing.remove_session(session, by=caller)
        messages.success(request, _("The session was forgotten. Its log was not touched."))
        return redirect("admin:memory_search_session_changelist")
    form, may_share = _share_form(request, session), sharing.may_share(session, caller)
    if form.is_bound and not may_share:
        raise PermissionDenied
    if form.is_valid():
        with form.showing_refusal(), reporting_change(request, _("Sharing was changed.")):
            chosen = form.cleaned_data
            sharing.share(session, Sharing.of(chosen["audiences"]), by=caller, repository=chosen["repository"])
            return redirect(request.get_full_path())

    seq, mark = _number(request, "seq"), request.GET.get("mark", "")[:200]
    offset = _number(request, "offset")
    transcript = read_transcript(session, seq or 0, before=BEFORE, after=AFTER, find=mark, offset=offset)
    parent = access.visible_to(caller).filter(tool=session.tool, native_id=session.parent).first()
    context = {
        "session": session,
        "entries": [_entry(event, mark, asked=event.seq == seq) for event in transcript.events],
        "transcript": transcript,
        "mark": mark,
        "started": to_datetime(session.first_time),
        "parent_link": parent and transcript_url(parent.pk),
        "links": _links(session, caller),
        "form": form,
        "may_share": may_share,
        "may_remove": sharing.may_remove(session, caller),
    }
    return page(request, "memory_search/transcript.html", str(session), **context)


def _number(request: HttpRequest, name: str) -> int | None:
    given = request.GET.get(name, "")[:10]
    return min(int(given), LAST_SEQ) if given.isdecimal() else None


def _share_form(request: HttpRequest, session: Session) -> ShareForm:
    now = {
        "audiences": Sharing.on(session).audiences,
        "repository": session.project.remote if session.project else "",
    }
    form = ShareForm(request, bind=request.POST.get("action") == "share", initial=now)
    repositories = Project.objects.filter(tenant_id=session.tenant_id).values_list("remote", "name")
    form.offer("repository", [("", "—"), *repositories])
    return form


def _links(session: Session, caller: Caller) -> list[tuple[Any, str]]:
    forge = [(_("Issue"), session.url), (_("Pull request"), session.labels.get("pullRequestUrl") or "")]
    tasks = links_for("thread", session.agent_log.thread_id, caller) if session.agent_log else []
    return [
        *((link.label, link.url) for link in tasks if link.kind == "task"),
        *((label, url) for label, url in forge if url.startswith(("http://", "https://"))),
    ]


def _entry(event: SessionEvent, mark: str, *, asked: bool) -> dict[str, Any]:
    shown = event if asked else excerpt(event, _NEIGHBOUR_CHARACTERS, mark)
    text, long_one = shown.text, asked and event.length > SHOWN_CHARACTERS
    labels = {TOOL_CALL: _("Tool call"), TOOL_RESULT: _("Tool output"), SUMMARY: _("Summary")}
    long = event.role == "tool" and (text.count("\n") >= _FOLDED_LINES or len(text) > 120 * _FOLDED_LINES)
    return {
        "event": event,
        "label": labels.get(event.type) or pages.ROLE_LABELS[event.role],
        "time": to_datetime(event.time),
        "parts": list(Snippet(text, compute_spans(text, mark)[:500]).parts()),
        "opening": text[:160] if long and not asked else "",
        "asked": asked,
        "shortened": len(text) < event.length and not asked,
        "clipped": event.text_truncated and event.offset is None and (asked or event.length <= SHOWN_CHARACTERS),
        "stretches": _stretches(event) if long_one else None,
    }


def _stretches(event: SessionEvent) -> dict[str, int | None]:
    """The offsets that lead through an event that is too long for one page."""
    if event.offset is None:
        return {"start": None, "previous": None, "next": 0}
    end = event.offset + len(event.text)
    previous = max(event.offset - SHOWN_CHARACTERS, 0) if event.offset else None
    return {"start": event.offset + 1, "end": end, "previous": previous, "next": end if end < event.length else None}
