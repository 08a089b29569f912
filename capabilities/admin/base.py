"""What the hub's pages share: the admin's lists, and plain forms that end in the hub's own verbs."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import models
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from unfold import widgets

from samovar.core import scopes
from samovar.core.admin.base import TenantAdmin, tenants_of
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller, caller_for_session

_WIDGETS = {
    forms.TextInput: widgets.UnfoldAdminTextInputWidget,
    forms.Textarea: widgets.UnfoldAdminTextareaWidget,
    forms.NumberInput: widgets.UnfoldAdminIntegerFieldWidget,
    forms.Select: widgets.UnfoldAdminSelectWidget,
    forms.CheckboxInput: widgets.UnfoldBooleanWidget,
    forms.CheckboxSelectMultiple: widgets.UnfoldAdminCheckboxSelectMultipleWidget,
}


def page(request: HttpRequest, template: str, title: object, **context: Any) -> HttpResponse:
    context = {**admin.site.each_context(request), "title": title, "content_title": title, **context}
    return TemplateResponse(request, f"capabilities/{template}.html", context)


class HubForm(forms.Form):
    #: The field at fault, by the code of a verb's refusal.
    faults: dict[str, str] = {}

    def __init__(self, request: HttpRequest, **options: Any) -> None:
        super().__init__(request.POST if request.method == "POST" else None, **options)
        for field in self.fields.values():
            if styled := _WIDGETS.get(type(field.widget)):
                field.widget = styled(attrs=field.widget.attrs)
                field.widget.choices = getattr(field, "choices", ())

    def offer(self, name: str, choices: Any) -> None:
        field: Any = self.fields[name]
        field.choices = choices

    @contextmanager
    def showing_refusal(self) -> Iterator[None]:
        try:
            yield
        except SamovarError as error:
            field = self.faults.get(error.code, error.code.removeprefix("invalid_"))
            self.add_error(field if field in self.fields else None, str(error))


class ExpiryField(forms.TypedChoiceField):
    def __init__(self, initial: int | None = None) -> None:
        spans = [
            ("", _("Never")),
            (1, _("In a day")),
            (7, _("In a week")),
            (30, _("In 30 days")),
            (365, _("In a year")),
        ]
        super().__init__(
            label=_("Expires"), choices=spans, coerce=_after, empty_value=None, required=False, initial=initial
        )


def _after(days: str) -> datetime:
    return timezone.now() + timedelta(days=int(days))


@contextmanager
def reporting_refusal(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except SamovarError as error:
        messages.error(request, str(error))


class HubAdmin(TenantAdmin):
    """A new row goes to the tenant that the user has chosen, because what its form offers depends on the tenant."""

    actions = None
    list_select_related: Any = ["tenant"]

    def new(self, request: HttpRequest, by: Caller) -> HttpResponse:
        raise PermissionDenied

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
