"""Who gets which tools: profiles, groups and grants."""

from copy import copy
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from capabilities.access import actions
from capabilities.access.providers import providers_open_to
from capabilities.admin.base import ExpiryField, HubAdmin
from capabilities.kernel import documents
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import Refusal
from capabilities.kernel.registry import registry
from capabilities.models import AgentProfile, Grant, Group
from capabilities.models.profiles import RESERVED_KEY, built_in_codes
from samovar.core.admin.pages import ConsoleForm, reporting_change
from samovar.core.audit import label_of
from samovar.core.identity import Caller
from samovar.core.models import Token
from samovar.core.tokens import tokens_of


class ProfileForm(ConsoleForm):
    faults = {"name_taken": "name", "reserved_key": "extra_config", "invalid_config": "extra_config"}

    name = forms.SlugField(label=_("Name"), max_length=50)
    provider = forms.ChoiceField(label=_("Provider"), required=False)
    model = forms.CharField(
        label=_("Model"), max_length=200, required=False, help_text=_("Empty for the provider's model.")
    )
    effort = forms.ChoiceField(
        label=_("Reasoning effort"),
        choices=[("", _("The model's default")), *AgentProfile.Effort.choices],
        required=False,
    )
    instructions = forms.CharField(
        label=_("Instructions"), max_length=32_000, required=False, widget=forms.Textarea({"rows": 6})
    )
    built_in = forms.MultipleChoiceField(
        label=_("Built-in tools"),
        help_text=_("Without gitea.propose_change, the bot pushes nothing and opens no pull request."),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    capabilities = forms.MultipleChoiceField(
        label=_("Allowed tools"),
        help_text=_("NAME.* also allows the tools that are added to it later."),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    extra_config = forms.CharField(
        label=_("Extra configuration, as JSON"),
        required=False,
        widget=forms.Textarea({"rows": 4, "spellcheck": "false"}),
    )

    def __init__(self, request: HttpRequest, profile: AgentProfile) -> None:
        editable = {key: value for key, value in profile.extra_config.items() if key != RESERVED_KEY}
        shown = documents.for_review(documents.dumps(editable)) if editable else ""
        built_in, self.denied = built_in_codes(), profile.denied
        # A box for one of these would change nothing.
        covered = {s for each in registry if each.code in built_in for s in each.selectors}
        covered -= {s for each in registry if each.code not in built_in for s in each.selectors}
        allowed = [code for code in profile.capabilities if code not in covered]
        on = [code for code in built_in if code not in built_in_codes(profile.denied)]
        stored = model_to_dict(profile, self.base_fields)
        super().__init__(request, initial={**stored, "built_in": on, "capabilities": allowed, "extra_config": shown})
        existing = [code for code in actions.selectable(profile.tenant_id) if code not in covered]
        gone = [(code, _("%s (no longer exists)") % code) for code in allowed if code not in existing]
        self.offer("built_in", list(zip(built_in, built_in, strict=True)))
        self.offer("capabilities", [*zip(existing, existing, strict=True), *gone])
        providers = providers_open_to(profile.tenant_id)
        labels = {name: f"{name} ({model})" if model else name for name, model in providers.items()}
        if profile.provider:
            labels.setdefault(profile.provider, _("%s (no longer exists)") % profile.provider)
        self.offer("provider", [("", _("The tenant's usual one")), *labels.items()])

    def changes(self) -> dict[str, Any]:
        """A denied ``NAME.*`` also covers later tools, so it stays while all of its boxes are empty."""
        given = dict(self.cleaned_data)
        off = set(built_in_codes()).difference(given.pop("built_in"))
        kept = [each for each in self.denied if off.issuperset(built_in_codes([each]))]
        return {**given, "denied": [*kept, *off.difference(built_in_codes(kept))]}

    def clean_extra_config(self) -> Json:
        try:
            return documents.parse_object((self.cleaned_data["extra_config"] or "{}").encode())
        except Refusal as refusal:
            raise forms.ValidationError(refusal.message) from None


@admin.register(AgentProfile)
class ProfileAdmin(HubAdmin):
    introduction = _("A profile sets the bot's model, instructions and tools in the repositories that select it.")
    list_display = ["name", "provider", "model", "effort", "tools", "denied_tools"]

    @display(description=_("allowed tools"))
    def tools(self, profile: AgentProfile) -> str:
        return Truncator(", ".join(profile.capabilities)).chars(120)

    @display(description=_("built-in tools that are off"))
    def denied_tools(self, profile: AgentProfile) -> str:
        return Truncator(", ".join(profile.denied)).chars(120)

    def detail(self, request: HttpRequest, obj: AgentProfile, by: Caller) -> HttpResponse:
        form = ProfileForm(request, obj)
        reserved = RESERVED_KEY in obj.extra_config and documents.dumps(obj.reserved_tools)
        if form.is_valid():
            with form.showing_refusal(), reporting_change(request, _("The profile is saved.")):
                changed = copy(obj)
                vars(changed).update(form.changes())
                actions.save_profile(changed, by=by)
                return self.to_list()
        return self.page(request, "capabilities/profile.html", obj, form=form, reserved=reserved)


class GroupForm(ConsoleForm):
    faults = {"name_taken": "name"}

    name = forms.SlugField(label=_("Name"), max_length=50)
    members = forms.MultipleChoiceField(label=_("Members"), required=False, widget=forms.CheckboxSelectMultiple)


@admin.register(Group)
class GroupAdmin(HubAdmin):
    introduction = _("A group is a set of members who are granted tools together.")
    list_display = ["name", "member_list"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).prefetch_related("members")

    @display(description=_("members"))
    def member_list(self, group: Group) -> str:
        return Truncator(", ".join(group.usernames)).chars(120)

    def detail(self, request: HttpRequest, obj: Group, by: Caller) -> HttpResponse:
        form = GroupForm(request, initial={"name": obj.name, "members": obj.usernames if obj.pk else []})
        form.offer("members", [(user.username, user.label) for user in actions.members_of(by.tenant_id)])
        if form.is_valid():
            with form.showing_refusal(), reporting_change(request, _("The group is saved.")):
                changed = copy(obj)
                changed.name = form.cleaned_data["name"]
                actions.save_group(changed, form.cleaned_data["members"], by=by)
                return self.to_list()
        return self.page(request, "console/form.html", obj, form=form)


class GrantForm(ConsoleForm):
    capability = forms.ChoiceField(
        label=_("Tool"), help_text=_("NAME.* is all of an upstream, with the tools that are accepted later.")
    )
    holder = forms.ChoiceField(label=_("To"))
    expires_at = ExpiryField()

    def __init__(self, request: HttpRequest, by: Caller, initial: dict[str, Any]) -> None:
        super().__init__(request, initial=initial)
        kinds: dict[Any, QuerySet] = {
            _("Groups"): Group.objects.filter(tenant_id=by.tenant_id),
            _("Agent profiles"): AgentProfile.objects.filter(tenant_id=by.tenant_id),
            _("Tokens"): tokens_of(by).select_related("user").order_by("name"),
        }
        self.holders = {"everyone": None} | {label_of(row): row for rows in kinds.values() for row in rows}
        listed = [
            (kind, [(label_of(row), getattr(row, "label", row.name)) for row in rows])
            for kind, rows in kinds.items()
            if rows
        ]
        self.offer("holder", [("", "---------"), ("everyone", _("Every member")), *listed])
        self.offer("capability", [("", "---------"), *((code, code) for code in actions.selectable(by.tenant_id))])


@admin.register(Grant)
class GrantAdmin(HubAdmin):
    introduction = _("A grant gives a tool, or all of an upstream, to members, a token or an agent profile.")
    list_display = ["capability", "held_by", "in_force", "expires_at"]
    list_select_related = ["tenant", "token__user", "group", "profile"]
    search_fields = ["capability", "token__name", "token__user__username", "group__name", "profile__name"]

    @display(description=_("holder"))
    def held_by(self, given: Grant) -> str:
        return given.holder_label

    @display(description=_("in force"), boolean=True)
    def in_force(self, given: Grant) -> bool:
        return given.in_force and (given.token is None or given.token.state == Token.State.ACTIVE)

    def new(self, request: HttpRequest, by: Caller) -> HttpResponse:
        form = GrantForm(request, by, {"capability": request.GET.get("capability")})
        if form.is_valid():
            with form.showing_refusal(), reporting_change(request, _("The tool is granted.")):
                given = form.cleaned_data
                actions.grant(given["capability"], form.holders[given["holder"]], by=by, expires_at=given["expires_at"])
                return self.to_list()
        return self.page(request, "console/form.html", None, form=form, submit=_("Grant"))

    def detail(self, request: HttpRequest, obj: Grant, by: Caller) -> HttpResponse:
        if "withdraw" in request.POST:
            actions.withdraw(obj, by=by)
            messages.success(request, _("The grant is withdrawn."))
            return self.to_list()
        return self.page(request, "capabilities/grant.html", obj, holder=self.held_by(obj))
