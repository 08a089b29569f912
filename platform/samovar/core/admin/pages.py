"""For pages that are no model's list: a template in the console's frame, and plain forms that end in a verb."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.template.response import TemplateResponse
from django.utils.crypto import salted_hmac
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from unfold import widgets

from samovar.core.audit import watching
from samovar.core.errors import SamovarError
from samovar.core.identity import caller_for_session


class _BoundField(forms.BoundField):
    def value(self) -> Any:
        form: Any = self.form
        return self.field.prepare_value(self.initial) if self.name in form.outdated else super().value()


class EditionMixin(forms.BaseForm):
    """A form carries a digest of each value that it showed, so that saving it cannot undo a change made since.

    ``console/guard.html`` puts ``edition`` on the page. ``initial`` may also name values that have no field.
    """

    bound_field_class = _BoundField

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {name: _digest(value) for name, value in self.initial.items()}

    @property
    def edition(self) -> str:
        return urlencode(self._digests)

    @cached_property
    def outdated(self) -> list[str]:
        """What has changed since the form was shown, unless the form now asks for the same."""
        if "_edition" not in self.data:
            return []
        shown = QueryDict(self.data["_edition"])
        changed = [name for name, digest in self._digests.items() if shown.get(name, _digest(None)) != digest]
        return [name for name in changed if name not in self.fields or name in self.changed_data]

    def full_clean(self) -> None:
        super().full_clean()
        if not self.outdated:
            return
        self.add_error(None, _("This was changed after the page was opened. Check the form, and save it again."))
        for name in self.fields.keys() & self.outdated:
            self.add_error(name, _("This is the newer value."))


def _digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=lambda each: str(getattr(each, "pk", each)))
    return salted_hmac("samovar.edition", text, algorithm="sha256").hexdigest()[:16]


_WIDGETS: dict[type, Any] = {
    forms.TextInput: widgets.UnfoldAdminTextInputWidget,
    forms.PasswordInput: widgets.UnfoldAdminPasswordWidget,
    forms.Textarea: widgets.UnfoldAdminTextareaWidget,
    forms.NumberInput: widgets.UnfoldAdminIntegerFieldWidget,
    forms.Select: widgets.UnfoldAdminSelectWidget,
    forms.CheckboxInput: widgets.UnfoldBooleanWidget,
    forms.CheckboxSelectMultiple: widgets.UnfoldAdminCheckboxSelectMultipleWidget,
}


def page(request: HttpRequest, template: str, title: object, **context: Any) -> TemplateResponse:
    context = {**admin.site.each_context(request), "title": title, "content_title": title, **context}
    return TemplateResponse(request, template, context)


def console_view(scope: str = "") -> Callable[[Callable[..., HttpResponse]], Callable[..., HttpResponse]]:
    """A view of ``(request, caller)``, for signed-in users who have ``scope`` in their chosen tenant."""

    def decorate(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            caller = caller_for_session(request)
            if scope:
                caller.require(scope)
            return view(request, caller, **kwargs)

        return admin.site.admin_view(guarded)

    return decorate


class ConsoleForm(EditionMixin, forms.Form):
    #: The field at fault, by the code of a verb's refusal. ``invalid_NAME`` needs no entry.
    faults: dict[str, str] = {}

    def __init__(self, request: HttpRequest, *, bind: bool = True, fields: Any = (), **options: Any) -> None:
        super().__init__(request.POST if bind and request.method == "POST" else None, **options)
        self.fields.update(fields)
        for field in self.fields.values():
            if isinstance(field, forms.SlugField):  # Django's own message asks for a "slug".
                field.error_messages["invalid"] = _("Use only letters, digits, - and _.")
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
            self._ask_for_secrets_again()

    def full_clean(self) -> None:
        super().full_clean()
        if self.errors:
            self._ask_for_secrets_again()

    def _ask_for_secrets_again(self) -> None:
        """The form comes back without them, and an empty one would mean "none" or "keep the old one"."""
        for name, field in self.fields.items():
            if isinstance(field, SecretField) and self.cleaned_data.get(name):
                self.add_error(name, _("Enter this again: a secret is never sent back to the browser."))


class SecretField(forms.CharField):
    """Never sent back to the browser, and never filled with the console's own password."""

    def __init__(self, **options: Any) -> None:
        widget = forms.PasswordInput({"autocomplete": "new-password"})
        super().__init__(widget=widget, **{"max_length": 4096, "required": False, **options})


def report_no_change(request: HttpRequest) -> None:
    messages.info(request, _("Nothing was changed: it was so already."))


@contextmanager
def reporting_change(request: HttpRequest, done: object) -> Iterator[None]:
    """Says ``done`` only if the verbs inside have changed something, which is when they write to the audit trail."""
    with watching() as events:
        yield
    if events:
        messages.success(request, str(done))
    else:
        report_no_change(request)


@contextmanager
def reporting_refusal(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except SamovarError as error:
        messages.error(request, str(error))
