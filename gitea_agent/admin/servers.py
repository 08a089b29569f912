"""The operator's pages: Gitea servers, and a tenant's budget."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from gitea_agent.admin.forms import BudgetForm
from gitea_agent.models import Delivery, Instance, TenantBudget
from gitea_agent.repositories import settings
from gitea_agent.repositories.connect import NO_DELIVERY_HINT
from samovar.core import scopes
from samovar.core.admin.base import ReadOnlyTenantAdmin, tenants_of
from samovar.core.admin.pages import console_view, page, reporting_change
from samovar.core.identity import Caller
from samovar.core.web.address import public_url


@console_view(scopes.OPERATOR)
def budget(request: HttpRequest, caller: Caller) -> HttpResponse:
    stored = TenantBudget.objects.filter(tenant=caller.tenant_id).values(*TenantBudget.SETTINGS).first()
    form = BudgetForm(request, initial=stored)
    if form.is_valid():
        with form.showing_refusal(), reporting_change(request, _("Saved.")):
            settings.set_tenant_budget({name: form.cleaned_data[name] for name in form.changed_data}, by=caller)
            return redirect(request.path)
    note = _("What all repositories of the tenant %(name)s may spend in a UTC day or month. Empty is no limit.")
    return page(request, "console/form.html", _("Budget"), form=form, note=note % {"name": caller.tenant})


@admin.register(Instance)
class InstanceAdmin(ReadOnlyTenantAdmin):
    introduction = _("Connecting a repository adds its server here, with the bot's account and the webhook.")
    list_display = ["url", "bot_login", "language"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return tenants_of(request) is None

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request) if self.has_view_permission(request) else Instance.objects.none()

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if (instance := self.get_object(request, object_id)) is None:
            raise Http404
        return page(
            request,
            "gitea_agent/server.html",
            instance,
            opts=self.opts,
            original=instance,
            webhook_url=public_url() + instance.hook_path,
            last=instance.deliveries.exclude(event=Delivery.POLLED).order_by("-pk").first(),
            hint=NO_DELIVERY_HINT,
        )
