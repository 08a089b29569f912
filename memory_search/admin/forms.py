from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from memory_search.events import Role
from memory_search.models import ToolName
from memory_search.moments import parse_moment
from memory_search.wire import LONGEST_QUERY
from samovar.core.errors import SamovarError

ROLE_LABELS: dict[Role, Any] = {"user": _("User"), "assistant": _("Agent"), "tool": _("Tool"), "other": _("Other")}
AUDIENCES = [("tenant", _("The tenant's people")), ("repository", _("Its repository's agents"))]


class Form(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""
        for field in self.fields.values():
            if not isinstance(field.widget, forms.CheckboxInput | forms.CheckboxSelectMultiple | forms.RadioSelect):
                field.widget.attrs.setdefault("class", "c-input")


def _day(label: Any) -> forms.CharField:
    def check(value: str) -> None:
        try:
            parse_moment(value)
        except SamovarError:
            raise forms.ValidationError(_("Enter a date, with the year first.")) from None

    return forms.CharField(label=label, required=False, validators=[check], widget=forms.TextInput({"type": "date"}))


class SearchForm(Form):
    query = forms.CharField(label=_("Search"), required=False, strip=False, max_length=LONGEST_QUERY)
    mode = forms.ChoiceField(
        label=_("Mode"), required=False, choices=[("literal", _("Exact words")), ("ranked", _("Best matches"))]
    )
    tool = forms.ChoiceField(label=_("Tool"), required=False, choices=[("", _("Any")), *ToolName.choices])
    role = forms.ChoiceField(label=_("Said by"), required=False, choices=[("", _("Anyone")), *ROLE_LABELS.items()])
    project = forms.CharField(
        label=_("Repository or folder"), required=False, widget=forms.TextInput({"list": "memory-projects"})
    )
    session = forms.CharField(label=_("Session id"), required=False)
    since = _day(_("From"))
    until = _day(_("To"))


class ShareForm(Form):
    audiences = forms.MultipleChoiceField(
        label=_("Shared with"), required=False, choices=AUDIENCES, widget=forms.CheckboxSelectMultiple
    )
    repository = forms.ChoiceField(label=_("Repository"), required=False)


class SourceForm(Form):
    path = forms.CharField(label=_("A log, or a folder of logs, on this host"), max_length=4096)
    keep_shadowed = forms.BooleanField(label=_("Also index the text that dsh compacted away"), required=False)


class MoveForm(Form):
    path = forms.CharField(label=_("A new file or a folder; empty for the default"), max_length=4096, required=False)
