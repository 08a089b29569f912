"""For pages that are no model's list: a template in the console's frame, and plain forms that end in a verb."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _
from unfold import widgets

from samovar.core.admin.editions import EditionMixin
from samovar.core.errors import SamovarError
from samovar.core.identity import caller_for_session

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


@contextmanager
def reporting_refusal(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except SamovarError as error:
        messages.error(request, str(error))
