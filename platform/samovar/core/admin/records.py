from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from samovar.core import scopes, trail, vocabulary
from samovar.core.admin import cells
from samovar.core.admin.base import LogAdmin, tenants_of
from samovar.core.audit import readable
from samovar.core.identity import caller_for_session
from samovar.core.models import AuditEvent, Membership
from samovar.core.storage.search import searchable
from samovar.core.vocabulary import action_text, code_text, reason_text


@admin.register(AuditEvent)
class AuditEventAdmin(LogAdmin):
    introduction = _("Who did what, and why: in the console, over REST and on the command line.")
    list_display = ["created_at", "person", "token", "what", "thing", "changed", "why"]
    fields = [*list_display, "details"]
    search_fields = ["target"]
    search_help_text = _("A person, a token, a thing or an action")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return readable(super().get_queryset(request), by_operator=tenants_of(request) is None)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        if not (term := searchable(search_term)):
            return queryset.exclude(action__in=list(vocabulary.table("ROUTINE"))), False
        return self.found(request, queryset, trail.ways_to_find(term, caller_for_session(request).tenant_id))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if "open" in request.GET:
            return self._open(request, request.GET["open"])
        return super().changelist_view(request, extra_context)

    def _open(self, request: HttpRequest, label: str) -> HttpResponse:
        """Go to what a record names, or to its history if it has no page any more."""
        by = caller_for_session(request)
        by.require(scopes.ADMIN)
        named = trail.LABEL.fullmatch(label)
        if not named or not (model := trail.model_named(named[1])) or not admin.site.is_registered(model):
            raise Http404
        pk = int(named[2])
        if named[1] == "user" and (member := Membership.objects.filter(tenant=by.tenant_id, user=pk).first()):
            model, pk = Membership, member.pk
        pages = admin.site.get_model_admin(model)
        if pages.has_view_permission(request) and pages.get_queryset(request).filter(pk=pk).exists():
            return redirect(f"admin:{model._meta.app_label}_{model._meta.model_name}_change", pk)
        messages.info(request, _("That has been removed or revoked, or is not open to you. This is its history."))
        return redirect(reverse("admin:core_auditevent_changelist", query={"q": label}))

    @display(description=_("person"))
    def person(self, event: AuditEvent) -> str:
        if task := event.detail.get("taskId"):
            return cells.task(task)
        return cells.person(event.actor, event.username, event.user_id)

    @display(description=_("token"))
    def token(self, event: AuditEvent) -> str:
        return "-" if event.detail.get("taskId") else cells.token(event.actor, event.token_id)

    @display(description=_("action"))
    def what(self, event: AuditEvent) -> str:
        return cells.with_code(action_text(event.action), event.action)

    @display(description=_("target"))
    def thing(self, event: AuditEvent) -> str:
        name, whose = trail.target_text(event), trail.whose(event)
        return cells.linked(f"{name} ({whose})" if whose else name, trail.target_link(event))

    @display(description=_("changes"))
    def changed(self, event: AuditEvent) -> str:
        return cells.lines(trail.change_texts(event))

    @display(description=_("reason"))
    def why(self, event: AuditEvent) -> str:
        reason = reason_text(event.action, event.reason)
        if not event.error_code:
            return reason or "-"
        said = dict.fromkeys(filter(None, [code_text(event.error_code), reason]))
        return cells.with_code(" ".join(said), event.error_code)

    @display(description=_("detail"))
    def details(self, event: AuditEvent) -> str:
        return cells.lines(trail.detail_texts(event))
