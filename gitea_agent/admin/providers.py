"""The operator's pages for the providers of models."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _

from gitea_agent.models import Provider
from gitea_agent.providers import choice
from gitea_agent.providers.changes import PRICES, SETTINGS
from gitea_agent.providers.presets import PRESETS
from samovar.core import scopes
from samovar.core.admin.pages import ConsoleForm, SecretField, console_view, page, reporting_change, reporting_refusal
from samovar.core.identity import Caller
from samovar.core.models import Tenant

_TOKENS: dict[str, Any] = {"min_value": 1, "max_value": 2**31 - 1, "required": False}
_PRICE: dict[str, Any] = {"min_value": 0, "max_digits": 18, "decimal_places": 9, "required": False}
_TENANTS: dict[str, Any] = {"required": False, "widget": forms.CheckboxSelectMultiple}


class ModelForm(ConsoleForm):
    preset = forms.ChoiceField(
        label=_("Preset"),
        choices=[("", _("No preset")), *zip(PRESETS, PRESETS, strict=True)],
        required=False,
        help_text=_("It fills in the address, the API and the model, unless you change those too."),
    )
    key = SecretField(label=_("API key"), help_text=_("Empty keeps the stored one, unless the address changes."))
    base_url = forms.CharField(
        label=_("Address"),
        max_length=500,
        required=False,
        help_text=_("What precedes /responses, /chat/completions or /messages."),
    )
    api = forms.ChoiceField(label=_("API"), choices=Provider.Api.choices, required=False)
    model = forms.CharField(label=_("Model"), max_length=200, required=False, help_text=_("Its name at the provider."))
    context_window = forms.IntegerField(
        label=_("Context window"), help_text=_("In tokens, if neither the preset nor Codex knows the model."), **_TOKENS
    )
    output_limit = forms.IntegerField(label=_("Output limit"), help_text=_("The most tokens of one answer."), **_TOKENS)
    tools = forms.ChoiceField(
        label=_("Offer tools"),
        choices=Provider.Tools.choices,
        help_text=_("The model's check tells you which way works."),
    )
    input_price = forms.DecimalField(
        label=_("Input price"),
        help_text=_("Each price is for a million tokens. If empty, Samovar's price list applies."),
        **_PRICE,
    )
    cached_price = forms.DecimalField(label=_("Cached input price"), **_PRICE)
    output_price = forms.DecimalField(label=_("Output price"), **_PRICE)
    cache_write_price = forms.DecimalField(
        label=_("Cache write price"), help_text=_("If empty, the input price applies."), **_PRICE
    )
    currency = forms.CharField(label=_("Currency"), max_length=3, required=False)

    def __init__(self, request: HttpRequest, provider: Provider, **initial: Any) -> None:
        super().__init__(request, initial={name: getattr(provider, name) for name in SETTINGS} | initial)

    def changes(self) -> dict[str, Any]:
        """What was left as it was must not outrank a new preset, or carry prices over to a new model."""
        names = set(self.changed_data)
        names |= set(PRICES) if names.intersection(PRICES) else set()
        names -= {name for name in ("api", "currency") if not self.cleaned_data[name]}
        return {name: self.cleaned_data[name] for name in names}


class NewProviderForm(ModelForm):
    faults = {"name_taken": "name"}
    field_order = ["name"]

    name = forms.SlugField(
        label=_("Name"),
        max_length=50,
        help_text=_("A profile chooses the provider by this name."),
        error_messages={"invalid": _("Use only letters, digits, hyphens and underscores.")},
    )
    tenants = forms.MultipleChoiceField(label=_("Open to the tenants"), **_TENANTS)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request, Provider(), api="", tenants=[Tenant.DEFAULT])
        self.offer("api", [("", _("The preset's")), *Provider.Api.choices])
        self.offer("tenants", list(Tenant.objects.values_list("slug", "slug")))


class ProviderForm(ModelForm):
    tenants = forms.MultipleChoiceField(label=_("Open to the tenants"), **_TENANTS)
    preferred_by = forms.MultipleChoiceField(
        label=_("Preferred by the tenants"),
        help_text=_("Their repositories use it unless their profile names another."),
        **_TENANTS,
    )
    force = forms.BooleanField(label=_("Close or remove it even if it is in use"), required=False)

    def __init__(self, request: HttpRequest, provider: Provider) -> None:
        super().__init__(request, provider, tenants=provider.open_to, preferred_by=provider.preferred_by)
        for name in ("tenants", "preferred_by"):
            self.offer(name, list(Tenant.objects.values_list("slug", "slug")))


@console_view(scopes.OPERATOR)
def model(request: HttpRequest, caller: Caller) -> HttpResponse:
    if "use" in request.POST:
        with reporting_refusal(request):
            choice.prefer_provider(request.POST["use"], by=caller)
            messages.success(request, _("Repositories now use it unless their profile names another."))
        return redirect(request.path)
    form = ModelForm(request, stored := Provider.default())
    if form.is_valid():
        with form.showing_refusal():
            _change(request, stored, form, caller)
            return redirect(request.path)
    return page(
        request,
        "gitea_agent/model.html",
        _("Model"),
        form=form,
        providers=[stored, *Provider.objects.exclude(name=Provider.DEFAULT)],
        tenant_slug=Tenant.objects.get(pk=caller.tenant_id).slug,
        preferred=Provider.name_preferred_by(caller.tenant_id),
    )


@console_view(scopes.OPERATOR)
def add(request: HttpRequest, caller: Caller) -> HttpResponse:
    form = NewProviderForm(request)
    if form.is_valid():
        with form.showing_refusal():
            added = choice.add_provider(form.cleaned_data["name"], form.changes(), by=caller)
            if added.preferred_by:
                messages.success(request, _("Added. Repositories use it unless their profile names another."))
            else:
                messages.success(request, _("Added. A profile can now choose it."))
            return redirect("gitea-model")
    return page(request, "console/form.html", _("Add a provider"), form=form)


@console_view(scopes.OPERATOR)
def provider(request: HttpRequest, caller: Caller, pk: str) -> HttpResponse:
    stored = get_object_or_404(Provider.objects.exclude(name=Provider.DEFAULT), pk=pk)
    if "remove" in request.POST:
        with reporting_refusal(request):
            choice.remove_provider(stored.name, by=caller, force="force" in request.POST)
            messages.success(request, _("The provider is removed."))
            return redirect("gitea-model")
        return redirect(request.path)
    form = ProviderForm(request, stored)
    if form.is_valid():
        with form.showing_refusal():
            _change(request, stored, form, caller)
            return redirect("gitea-model")
    return page(request, "console/form.html", stored.name, form=form, removal=_("Remove"))


def _change(request: HttpRequest, stored: Provider, form: ModelForm, by: Caller) -> None:
    with reporting_change(request, _("Saved. The check below tries it.")):
        saved = choice.change_provider(stored.name, form.changes(), by=by, force=form.cleaned_data.get("force", False))
    if stored.key and not saved.key:
        messages.warning(request, _("The key was that of the earlier address, and is dropped."))
    if stored.price and not saved.price and not set(PRICES).intersection(form.changed_data):
        messages.warning(request, _("The prices were those of the earlier model or address, and are dropped."))
