"""Changing a repository's settings."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from gitea_agent import wake
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Repository, TenantBudget
from gitea_agent.providers import prices
from gitea_agent.queue import budgets
from gitea_agent.repositories import review_switch
from samovar.core import scopes
from samovar.core.audit import audit, differs, snapshot
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller


def find_repository(name: str, *, by: Caller) -> Repository:
    """By OWNER/NAME, or by id where two servers have the same name."""
    which = Q(pk=name) if name.isdecimal() and len(name) < 19 else Q(name__iexact=name, replaced_by=None)
    found = list(Repository.objects.filter(which, tenant=by.tenant_id))
    if not found:
        raise NotFound("repository_not_found", f"{name} is not connected.", hint="See `samovar gitea repos`.")
    if len(found) > 1:
        raise Conflict("ambiguous", f"Several repositories are named {name}.", hint="Give the id that `repos` shows.")
    return found[0]


@transaction.atomic
def configure(repository: Repository, changes: dict[str, Any], *, by: Caller) -> None:
    by.require(scopes.OPERATOR if changes.keys() & set(Repository.OPERATOR_SETTINGS) else scopes.ADMIN)
    if changes.get("profile") and changes["profile"].tenant_id != repository.tenant_id:
        raise NotFound("profile_not_found", _("There is no such agent profile."))
    before = snapshot(Repository.objects.get(pk=repository.pk), *changes)
    _assign(repository, changes)
    settled = _settle_currency(repository, changes, _tariffs([repository], repository.tenant_id))
    repository.save(update_fields=[*changes, *settled])
    review_switch.note(repository.pk, timezone.now())
    if differs(repository, before):
        audit("repository.changed", repository, by=by, before=before, settings=sorted(changes))
    wake.run_next()


@transaction.atomic
def set_tenant_budget(changes: dict[str, Any], *, by: Caller) -> TenantBudget:
    """The operator pays for the model, so a tenant's admin cannot raise this."""
    by.require(scopes.OPERATOR)
    budget, __ = TenantBudget.objects.get_or_create(tenant_id=by.tenant_id)
    if changes:
        before = snapshot(budget, *changes, "currency")
        _assign(budget, changes)
        served = Repository.objects.filter(tenant=by.tenant_id).exclude(status=Repository.Status.DISABLED)
        settled = _settle_currency(budget, changes, _tariffs(served.select_related("profile"), by.tenant_id))
        budget.save()
        values = {name: getattr(budget, name) for name in [*changes, *settled]}
        detail: dict[str, Any] = {
            name: f"{value:f}" if isinstance(value, Decimal) else value for name, value in values.items()
        }
        if differs(budget, before):
            audit("budget.changed", budget, by=by, before=before, **detail)
    return budget


def _tariffs(repositories: Iterable[Repository], tenant_id: int) -> Iterator[prices.Tariff]:
    """With no repository yet, that with which the first will begin."""
    by_profile = {each.profile_id: each for each in repositories}
    yield from map(prices.tariff_for, by_profile.values() or [Repository(tenant_id=tenant_id)])


def _settle_currency(
    row: Repository | TenantBudget, changes: dict[str, Any], tariffs: Iterable[prices.Tariff]
) -> list[str]:
    """Refuse a budget in money that could not count what the row's tasks cost. Returns the fields that this sets."""
    if not changes.keys() & {*row.MONEY_SETTINGS, "currency"}:
        return []
    row.currency = row.currency.upper()
    amounts = {name for name in row.MONEY_SETTINGS if getattr(row, name) is not None}
    if not amounts:
        row.currency = row.currency if "currency" in changes else ""
    elif changes.keys() & {*amounts, "currency"}:
        try:
            for tariff in tariffs:
                row.currency = row.currency or tariff.currency
                budgets.require_currency(row.currency, tariff)
        except Failure as failure:
            raise failure.explained() from None
    return ["currency"]


def _assign(row: Repository | TenantBudget, changes: dict[str, Any]) -> None:
    for name, value in changes.items():
        setattr(row, name, value)
    try:
        row.clean_fields(exclude=[field.name for field in row._meta.fields if field.name not in changes])
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        raise SamovarError(
            "invalid_setting", _("%(name)s is not valid: %(why)s") % {"name": name, "why": messages[0]}
        ) from None
