"""The Recall page. It ends in the same verbs as REST and the command, which keep the audit trail."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from memory_search.archive import sharing
from memory_search.models import Widening
from samovar.core import scopes
from samovar.core.admin.base import TenantAdmin
from samovar.core.admin.pages import ConsoleForm, page, reporting_change
from samovar.core.identity import caller_for_session
from samovar.core.models import Project


@admin.register(Widening)
class WideningAdmin(TenantAdmin):
    introduction = _(
        "An agent recalls only its own repository's sessions. Widen that only where everyone who can read the "
        "repository may also read what its agents would then quote."
    )
    fields = readonly_fields = list_display = ["project", "reach"]
    list_select_related = ["project", "reaches"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return caller_for_session(request).has(scopes.ADMIN)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        by = caller_for_session(request)
        projects = Project.objects.filter(tenant_id=by.tenant_id).order_by("name")
        fields = forms.fields_for_model(
            Widening, ["project", "reaches"], formfield_callback=lambda field: field.formfield(queryset=projects)
        )
        form = ConsoleForm(request, fields=fields)
        if form.is_valid():
            with form.showing_refusal(), reporting_change(request, _("Recall was widened.")):
                sharing.widen(**form.cleaned_data, by=by)
                return redirect("admin:memory_search_widening_changelist")
        return page(request, "console/form.html", _("Widen recall"), opts=self.opts, form=form, note=self.introduction)

    def delete_model(self, request: HttpRequest, obj: Widening) -> None:
        sharing.narrow(obj, by=self.caller(request, obj))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet) -> None:
        for widening in queryset:
            self.delete_model(request, widening)

    def log_deletions(self, request: HttpRequest, queryset: QuerySet) -> list[Any]:
        return []

    @admin.display(description=_("may also recall"))
    def reach(self, widening: Widening) -> str:
        return str(widening.reaches or _("Everything that is shared with the tenant"))
