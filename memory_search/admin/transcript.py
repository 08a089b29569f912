"""A session's page: a window of its conversation, and who sees it."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from memory_search.admin.forms import ROLE_LABELS, ShareForm
from memory_search.archive import access, sharing
from memory_search.archive.store import Sharing
from memory_search.archive.transcripts import read_transcript, transcript_url
from memory_search.dates import to_datetime
from memory_search.events import GAP, LAST_SEQ, SUMMARY, TOOL_CALL, TOOL_RESULT
from memory_search.fts.spans import Snippet, compute_spans
from memory_search.models import Session
from memory_search.results import SessionEvent
from samovar.core.admin.pages import page
from samovar.core.crosslinks import links_for
from samovar.core.identity import Caller
from samovar.core.models import Project
from samovar.core.text import shorten

BEFORE, AFTER = 40, 60
#: Of an event other than the one that was asked for, which is shown whole.
_SHOWN_CHARACTERS = 6000
_FOLDED_LINES = 8


def show_transcript(request: HttpRequest, session: Session, caller: Caller) -> HttpResponse:
    if request.POST.get("action") == "remove":
        sharing.remove_session(session, by=caller)
        messages.success(request, _("The session was forgotten. Its log was not touched."))
        return redirect("admin:memory_search_session_changelist")
    form, may_share = _share_form(request, session), sharing.may_share(session, caller)
    if form.is_bound and not may_share:
        raise PermissionDenied
    if form.is_valid():
        with form.showing_refusal():
            chosen = form.cleaned_data
            sharing.share(session, Sharing.of(chosen["audiences"]), by=caller, repository=chosen["repository"])
            messages.success(request, _("Sharing was changed."))
            return redirect(request.get_full_path())

    asked = request.GET.get("seq", "")[:10]
    seq = min(int(asked), LAST_SEQ) if asked.isdecimal() else None
    transcript = read_transcript(session, seq or 0, before=BEFORE, after=AFTER)
    mark = request.GET.get("mark", "")[:200]
    parent = access.visible_to(caller).filter(tool=session.tool, native_id=session.parent).first()
    context = {
        "session": session,
        "events": [_event(event, mark, asked=event.seq == seq) for event in transcript.events],
        "transcript": transcript,
        "mark": mark,
        "started": session.first_time and to_datetime(session.first_time),
        "parent_link": parent and transcript_url(parent.pk),
        "links": _links(session, caller),
        "form": form,
        "may_share": may_share,
        "may_remove": sharing.may_remove(session, caller),
    }
    return page(request, "memory_search/transcript.html", str(session), **context)


def _share_form(request: HttpRequest, session: Session) -> ShareForm:
    now = {
        "audiences": Sharing.on(session).audiences,
        "repository": session.project.remote if session.project else "",
    }
    form = ShareForm(request, bind=request.POST.get("action") == "share", initial=now)
    repositories = Project.objects.filter(tenant_id=session.tenant_id).values_list("remote", "name")
    form.offer("repository", [("", "—"), *repositories])
    return form


def _links(session: Session, caller: Caller) -> list[tuple[str, str]]:
    forge = [(_("Issue"), session.url), (_("Pull request"), session.labels.get("pullRequestUrl") or "")]
    tasks = links_for("thread", session.agent_log.thread_id, caller) if session.agent_log else []
    return [
        *((link.label, link.url) for link in tasks if link.kind == "task"),
        *((label, url) for label, url in forge if url.startswith(("http://", "https://"))),
    ]


def _event(event: SessionEvent, mark: str, *, asked: bool) -> dict[str, Any]:
    text = event.text if asked else shorten(event.text, _SHOWN_CHARACTERS, GAP)
    labels = {TOOL_CALL: _("Tool call"), TOOL_RESULT: _("Tool output"), SUMMARY: _("Summary")}
    long = event.role == "tool" and (text.count("\n") >= _FOLDED_LINES or len(text) > 120 * _FOLDED_LINES)
    return {
        "seq": event.seq,
        "role": event.role,
        "label": labels.get(event.type) or ROLE_LABELS[event.role],
        "time": to_datetime(event.time) if event.time else None,
        "parts": list(Snippet(text, compute_spans(text, mark)[:500]).parts()),
        "opening": text[:160] if long and not asked else "",
        "asked": asked,
        "shortened": text is not event.text,
        "clipped": event.text_truncated,
        "shadowed": event.surface == "shadowed",
    }
