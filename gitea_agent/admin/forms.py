from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from capabilities.models import AgentProfile
from gitea_agent.models import WAYS, Instance, Repository, TenantBudget
from samovar.core import scopes
from samovar.core.admin.pages import ConsoleForm, SecretField
from samovar.core.identity import Caller


class LinesField(forms.CharField):
    """A list, one item to a line. With ``words``, commas and spaces part the items too."""

    def __init__(self, *, words: bool = False, **options: Any) -> None:
        self.words = words
        super().__init__(widget=forms.Textarea({"rows": 2, "spellcheck": "false"}), **{"required": False, **options})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        text = super().to_python(self.prepare_value(value)) or ""
        items = text.replace(",", " ").replace("，", " ").split() if self.words else text.splitlines()
        return [item.strip() for item in items if item.strip()]


class ConnectForm(ConsoleForm):
    faults = {
        **dict.fromkeys(
            ["gitea_unavailable", "gitea_certificate_untrusted", "gitea_unexpected", "gitea_refused"], "url"
        ),
        **dict.fromkeys(["gitea_token_rejected", "gitea_forbidden", "another_bot"], "token"),
        **dict.fromkeys(["gitea_not_found", "no_write_access", "invalid_name", "nothing_to_connect"], "repositories"),
    }

    url = forms.CharField(label=_("Gitea's address"), max_length=500, help_text=_("As this server reaches it."))
    token = SecretField(
        label=_("The bot's token"),
        help_text=_("With read:user, write:issue and write:repository. Empty keeps the one stored for this address."),
    )
    repositories = LinesField(words=True, label=_("Repositories"), help_text=_("owner/name, one to a line."))
    organisation = forms.CharField(
        label=_("Or a whole organisation"),
        max_length=255,
        required=False,
        help_text=_("Its later repositories too. The token also needs write:organization."),
    )
    address = forms.CharField(label=_("Samovar's address"), max_length=500, help_text=_("As Gitea reaches it."))
    language = forms.ChoiceField(label=_("Language of the bot's notices"), choices=Instance.Language.choices)
    webhooks = forms.BooleanField(
        label=_("Create the webhook"), initial=True, required=False, help_text=_("Without one, Samovar polls Gitea.")
    )


class SettingsForm(ConsoleForm):
    """A repository's settings, with the model's own labels and rules."""

    GROUPS = [
        (
            _("Who starts a task, and how"),
            ["ways", "label", "writers_allowed", "allowed_users", "auto_review", "fix_ci"],
        ),
        (_("The agent and its budgets"), ["profile", "language", "parallel", "branch_prefix"]),
        (_("The sandbox"), list(Repository.OPERATOR_SETTINGS)),
    ]

    def __init__(self, request: HttpRequest, repository: Repository, by: Caller) -> None:
        names = [*Repository.ADMIN_SETTINGS, *Repository.OPERATOR_SETTINGS]
        fields = {name: _field_for(name, repository) for name in names}
        for name in () if by.has(scopes.OPERATOR) else Repository.OPERATOR_SETTINGS:
            fields[name].disabled = True
        initial = {name: getattr(repository, name) for name in names}
        super().__init__(request, bind="save" in request.POST, fields=fields, initial=initial)

    def groups(self) -> list[tuple[Any, list[Any]]]:
        placed = {name for _title, names in self.GROUPS for name in names}
        who, agent, sandbox = ((title, [self[name] for name in names]) for title, names in self.GROUPS)
        agent[1].extend(self[name] for name in self.fields if name not in placed)
        return [who, agent, sandbox]


def _field_for(name: str, repository: Repository) -> forms.Field:
    column: Any = Repository._meta.get_field(name)
    about = {"label": capfirst(column.verbose_name), "help_text": column.help_text, "required": not column.blank}
    if name == "ways":
        return forms.MultipleChoiceField(
            choices=[(way, way.label) for way in WAYS], widget=forms.CheckboxSelectMultiple, **about
        )
    if name == "profile":
        return forms.ModelChoiceField(
            AgentProfile.objects.filter(tenant=repository.tenant_id), empty_label=_("No profile"), **about
        )
    if column.get_internal_type() == "BooleanField" and column.null:
        choices = [("", _("As the repository's file says")), ("True", _("Yes")), ("False", _("No"))]
        return forms.TypedChoiceField(choices=choices, coerce=column.to_python, empty_value=None, **about)
    if column.get_internal_type() == "JSONField":
        return LinesField(words=name in ("allowed_users", "domains"), validators=column.validators, **about)
    if column.get_internal_type() == "TextField":
        return ScriptField(widget=forms.Textarea({"rows": 3, "spellcheck": "false"}), **about)
    field = column.formfield(validators=column.validators, show_hidden_initial=False)
    if column.null:
        field.widget.attrs["placeholder"] = _("No limit")
    return field


class ScriptField(forms.CharField):
    """A browser sends each line end as CRLF, which would count as a change and run the set-up again."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class BudgetForm(ConsoleForm):
    daily_tasks = forms.IntegerField(label=_("Tasks a day"), min_value=0, max_value=2**31 - 1, required=False)
    daily_tokens = forms.IntegerField(label=_("Tokens a day"), min_value=0, max_value=2**63 - 1, required=False)
    monthly_cost = forms.DecimalField(label=_("Cost a month"), min_value=0, required=False)
    currency = forms.CharField(
        label=_("Currency"), max_length=3, required=False, help_text=TenantBudget._meta.get_field("currency").help_text
    )
