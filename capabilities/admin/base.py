"""What the hub's pages share: the admin's lists, and plain forms that end in the hub's own verbs."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.db import models
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from samovar.core import scopes
from samovar.core.admin.base import TenantAdmin, tenants_of
from samovar.core.admin.pages import page
from samovar.core.identity import Caller, caller_for_session


class ExpiryField(forms.TypedChoiceField):
    def __init__(self) -> None:
        spans = [
            ("", _("Never")),
            (1, _("In a day")),
            (7, _("In a week")),
            (30, _("In 30 days")),
            (365, _("In a year")),
        ]
        super().__init__(label=_("Expires"), choices=spans, coerce=_after, empty_value=None, required=False)


def _after(days: str) -> datetime:
    return timezone.now() + timedelta(days=int(days))


class HubAdmin(TenantAdmin):
    """A new row goes to the tenant that the user has chosen, because what its form offers depends on the tenant."""

    actions = None

    def new(self, request: HttpRequest, by: Caller) -> HttpResponse:
        return self.detail(request, self.model(tenant_id=by.tenant_id), by)

    def detail(self, request: HttpRequest, obj: Any, by: Caller) -> HttpResponse:
        raise NotImplementedError

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        return self.new(request, caller_for_session(request))

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if (obj := self.get_object(request, object_id)) is None:
            raise Http404
        return self.detail(request, obj, self.caller(request, obj))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.manages(request) and caller_for_session(request).has(scopes.ADMIN)

    def page(self, request: HttpRequest, template: str, obj: models.Model | None, **context: Any) -> HttpResponse:
        obj = obj if obj and obj.pk else None
        title = str(obj) if obj else _("Add %s") % self.opts.verbose_name
        deletable = obj is not None and self.has_delete_permission(request, obj)
        return page(request, template, title, opts=self.opts, original=obj, deletable=deletable, **context)

    def to_list(self) -> HttpResponse:
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")

    def to_detail(self, obj: models.Model) -> HttpResponse:
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", obj.pk)


def own_or_managed(rows: models.QuerySet, request: HttpRequest) -> models.QuerySet:
    """All rows of the tenants that the user manages, and elsewhere those that carry their id."""
    managed = tenants_of(request)
    return rows if managed is None else rows.filter(Q(tenant__in=managed) | Q(user_id=request.user.pk))
