from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory_search.admin import pages
from memory_search.admin.transcript import show_transcript
from memory_search.archive import access
from memory_search.archive.store import Sharing
from memory_search.dates import to_datetime
from memory_search.models import Session
from samovar.core.admin.base import ReadOnlyTenantAdmin, restrict
from samovar.core.console.tenancy import choose_tenant
from samovar.core.identity import caller_for_session
from samovar.core.models import Role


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
        return show_transcript(request, session, caller)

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
        return to_datetime(session.last_time) if session.last_time else None
