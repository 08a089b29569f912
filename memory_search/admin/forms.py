from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminTextInputWidget

from memory_search.client.protocol import LONGEST_QUERY
from memory_search.dates import parse_time
from memory_search.models import ToolName
from samovar.core.admin.pages import ConsoleForm
from samovar.core.errors import SamovarError

ROLE_LABELS: dict[str, Any] = {"user": _("User"), "assistant": _("Agent"), "tool": _("Tool"), "other": _("Other")}
AUDIENCES = [
    ("tenant", _("The tenant's people")),
    ("readers", _("Those of them who can read its repository on Gitea")),
    ("repository", _("Its repository's agents")),
]


def _day(label: Any) -> forms.CharField:
    def check(value: str) -> None:
        try:
            parse_time(value)
        except SamovarError:
            raise forms.ValidationError(_("Enter a date, with the year first.")) from None

    widget = UnfoldAdminTextInputWidget({"type": "date"})
    return forms.CharField(label=label, required=False, validators=[check], widget=widget)


class SearchForm(ConsoleForm):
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

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self.data, self.is_bound = request.GET, True


class ShareForm(ConsoleForm):
    faults = {"no_repository": "repository", "project_not_found": "repository"}

    audiences = forms.MultipleChoiceField(
        label=_("Shared with"), required=False, choices=AUDIENCES, widget=forms.CheckboxSelectMultiple
    )
    repository = forms.ChoiceField(label=_("Repository"), required=False)


class SourceForm(ConsoleForm):
    faults = dict.fromkeys(["path_not_found", "no_logs", "bot_home_refused", "nested_source"], "path")

    path = forms.CharField(label=_("A log, or a folder of logs, on this host"), max_length=4096)
    keep_shadowed = forms.BooleanField(label=_("Also index the text that dsh compacted away"), required=False)


class MoveForm(ConsoleForm):
    faults = {"path_taken": "path"}

    path = forms.CharField(label=_("A new file or a folder; empty for the default"), max_length=4096, required=False)
