"""The operator's verbs: adding, changing and removing providers, and saying which tenants use them."""

import uuid
from collections.abc import Iterable
from typing import Any

from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from capabilities.models import AgentProfile
from gitea_agent.codex import config
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Provider, ProviderPreference, Repository, Task
from gitea_agent.providers.changes import PRICES, SETTINGS, changed, check_key
from gitea_agent.states import State
from samovar.core import scopes
from samovar.core.audit import audit, differs, snapshot
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller
from samovar.core.models import Tenant
from samovar.core.people import find_tenant


def find_provider(name: str) -> Provider:
    """In a transaction, it stays as it is until the end."""
    rows = Provider.objects.select_for_update() if transaction.get_connection().in_atomic_block else Provider.objects
    if provider := rows.filter(name=name).first():
        return provider
    if name == Provider.DEFAULT:
        return Provider()
    message = _("There is no provider named %(name)r.") % {"name": name}
    raise NotFound("provider_not_found", message, hint=_("See `samovar model list`."))


def new_provider(name: str) -> Provider:
    if name.lower() == Provider.DEFAULT or Provider.objects.filter(name__iexact=name).exists():
        raise _name_taken(name)
    return Provider(name=name)


@transaction.atomic
def add_provider(name: str, changes: dict[str, Any], *, by: Caller) -> Provider:
    """It is open to the tenant ``default`` unless ``tenants`` says otherwise.

    The first model of an installation is also preferred by its tenants, or else nothing would answer a mention.
    """
    by.require(scopes.OPERATOR)
    changes = {"tenants": [Tenant.DEFAULT], **changes}
    if not _has_had_a_model():
        changes.setdefault("preferred_by", changes["tenants"])
    try:
        return _save("model.added", new_provider(name), changes, by=by)
    except IntegrityError:
        raise _name_taken(name) from None


@transaction.atomic
def change_provider(name: str, changes: dict[str, Any], *, by: Caller, force: bool = False) -> Provider:
    """``changes`` holds settings, ``key``, and the whole lists ``tenants`` and ``preferred_by``, by their slugs.

    With ``force`` it is closed even to a tenant that uses it, whose tasks then fail.
    """
    by.require(scopes.OPERATOR)
    return _save("model.set", find_provider(name), changes, by=by, force=force)


@transaction.atomic
def open_provider(name: str, tenants: list[str], *, by: Caller) -> Provider:
    return change_provider(name, {"tenants": [*find_provider(name).open_to, *tenants]}, by=by)


@transaction.atomic
def close_provider(name: str, tenants: list[str], *, by: Caller, force: bool = False) -> Provider:
    left = set(find_provider(name).open_to).difference(tenant.slug for tenant in _tenants(tenants))
    return change_provider(name, {"tenants": left}, by=by, force=force)


@transaction.atomic
def prefer_provider(name: str, *, by: Caller) -> None:
    """For those repositories of the caller's tenant whose profile names none."""
    by.require(scopes.OPERATOR)
    _prefer(find_provider(name), Tenant.objects.get(pk=by.tenant_id), by=by)


@transaction.atomic
def remove_provider(name: str, *, by: Caller, force: bool = False) -> None:
    by.require(scopes.OPERATOR)
    provider = find_provider(name)
    _require_named(provider)
    _release(provider, list(Tenant.objects.all()), force=force)
    audit("model.removed", provider, by=by, name=name, forced=force)
    provider.delete()


@transaction.atomic
def forget_provider(*, by: Caller) -> None:
    """After a login, which a stored gateway or key would outrank. A gateway's model goes with it."""
    by.require(scopes.OPERATOR)
    provider = find_provider(Provider.DEFAULT)
    names = ["key", "base_url", "api", "preset", "output_limit", *PRICES, "currency"]
    names += ["model", "context_window"] if provider.base_url else []
    blank = {name: getattr(Provider(), name) for name in names}
    if any(getattr(provider, name) != value for name, value in blank.items()):
        before = _as_audited(provider)
        vars(provider).update(blank)
        _save("model.set", provider, {}, by=by, before=before)


def _as_audited(provider: Provider) -> dict[str, Any]:
    return snapshot(provider, *SETTINGS, "key", "open_to") if provider.pk else {}


def _save(
    action: str,
    stored: Provider,
    changes: dict[str, Any],
    *,
    by: Caller,
    force: bool = False,
    before: dict[str, Any] | None = None,
) -> Provider:
    before = before or _as_audited(stored)
    provider = changed(stored, {name: changes[name] for name in (*SETTINGS, "key") if name in changes})
    check_key(provider)
    provider.save()
    if changes.keys() & {"tenants", "preferred_by"}:
        _require_named(provider)
        _share(provider, changes, by=by, force=force)
    if before and not (differs(provider, before) or (provider.is_default and config.departs_from(provider))):
        return provider
    provider.revision = uuid.uuid4()  # which makes every machine undo its edits by hand
    provider.save(update_fields=["revision"])
    audit(
        action,
        provider,
        by=by,
        before=before,
        name=provider.name,
        preset=provider.preset,
        api=provider.api,
        model=provider.model,
        baseUrl=provider.base_url,
        tools=provider.tools,
        price=provider.price,
        keyChanged=provider.key != stored.key,
        tenants=provider.open_to,
        forced=force,
    )
    if provider.is_default:
        config.read_config()
    return provider


def _share(provider: Provider, changes: dict[str, Any], *, by: Caller, force: bool) -> None:
    before = _tenants(Provider.preferences().get(provider.name, []))
    preferring = _tenants(changes["preferred_by"]) if "preferred_by" in changes else before
    for tenant in set(before).difference(preferring):
        _prefer(Provider.default(), tenant, by=by)
    if "tenants" in changes:
        tenants = _tenants(changes["tenants"])
        _release(provider, list(set(provider.tenants.all()).difference(tenants)), force=force)
        provider.tenants.set(tenants)
    for tenant in set(preferring).difference(before):
        _prefer(provider, tenant, by=by)


def _prefer(provider: Provider, tenant: Tenant, *, by: Caller) -> None:
    if provider.is_default:
        ProviderPreference.objects.filter(tenant=tenant).delete()
    elif tenant.slug in provider.open_to:
        ProviderPreference.objects.update_or_create(tenant=tenant, defaults={"provider": provider.name})
    else:
        message = _("%(name)s is not open to the tenant %(tenant)s.") % {"name": provider, "tenant": tenant.slug}
        raise SamovarError("invalid_preferred_by", message, hint=_("Open it to the tenant first."))
    audit("model.preferred", tenant, by=by, name=provider.name, tenant=tenant.slug)


def _release(provider: Provider, tenants: list[Tenant], *, force: bool) -> None:
    """What names the provider goes on naming it, so that its tasks fail and no code goes to another."""
    preferences = ProviderPreference.objects.filter(provider=provider.name, tenant__in=tenants)
    preferences.exclude(tenant__in=Repository.objects.values("tenant")).delete()
    profiles = AgentProfile.objects.filter(provider=provider.name, tenant__in=tenants)
    users = [_("the tenant %s") % slug for slug in preferences.values_list("tenant__slug", flat=True)]
    users += [_("the profile %s") % "/".join(names) for names in profiles.values_list("tenant__slug", "name")]
    if users and not force:
        hint = _("Choose another provider there first. Or use `--force` (`force` in REST), and their tasks will fail.")
        raise Conflict("in_use", _("It is still used by %(users)s.") % {"users": ", ".join(users[:10])}, hint=hint)


def _has_had_a_model() -> bool:
    """A login may lie on another machine, where only an answered task shows it."""
    try:
        if config.is_set_up():
            return True
    except Failure:
        return True
    named = Provider.objects.exclude(name=Provider.DEFAULT)
    answered = Task.objects.filter(state__in=[State.SUCCEEDED, State.SUCCEEDED_WITH_REST_FALLBACK])
    return named.exists() or answered.exists()


def _tenants(slugs: Iterable[str]) -> list[Tenant]:
    try:
        return [find_tenant(slug) for slug in slugs]
    except NotFound as error:
        raise SamovarError("invalid_tenants", error.message) from None


def _require_named(provider: Provider) -> None:
    if provider.is_default:
        raise SamovarError("default_provider", _("The default provider always exists, and is open to every tenant."))


def _name_taken(name: str) -> Conflict:
    message = _("There is already a provider named %(name)r.") % {"name": name}
    return Conflict("name_taken", message, hint=_("Change that one, or choose another name."))
