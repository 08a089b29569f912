"""Giving and taking back: grants, and the groups and profiles that hold them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models, transaction
from django.db.models import Q, QuerySet
from django.utils import translation
from django.utils.translation import gettext as _

from capabilities.access.providers import providers_open_to
from capabilities.kernel import names
from capabilities.kernel.documents import dumps, is_too_deep
from capabilities.kernel.registry import registry
from capabilities.models import AgentProfile, Grant, Group, Upstream, UpstreamTool
from capabilities.models.profiles import built_in_codes
from samovar.core import scopes
from samovar.core.audit import audit, snapshot
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller
from samovar.core.lib.expiry import check_future
from samovar.core.models import Membership, Tenant, Token, User
from samovar.core.tokens import find_token

#: None stands for every member of the tenant.
Holder = Token | Group | AgentProfile | None


def selectable(tenant: Tenant | int) -> list[str]:
    """What a grant or a profile can name: each tool that exists in the tenant, and ``prefix.*`` for each family."""
    slug = (tenant if isinstance(tenant, Tenant) else Tenant.objects.get(pk=tenant)).slug
    own = [each.code for each in registry if each.exists_in(slug)]
    remote = UpstreamTool.objects.filter(tenant=tenant, problem="").values_list("code", flat=True)
    upstreams = Upstream.objects.filter(tenant=tenant).values_list("name", flat=True)
    return sorted({s for code in (*own, *remote) for s in names.selectors(code)} | {f"{n}.*" for n in upstreams})


def check_selectable(selectors: Iterable[str], tenant: Tenant | int) -> None:
    if unknown := sorted(set(selectors).difference(selectable(tenant))):
        raise SamovarError(
            "unknown_capability",
            _("There is no tool named %(name)r.") % {"name": unknown[0]},
            hint=_("Name one from `samovar capabilities list`, or all of an upstream as NAME.*."),
        )


@transaction.atomic
def grant(capability: str, holder: Holder, *, by: Caller, expires_at: datetime | None = None) -> Grant:
    """Granting the same again sets the new expiry."""
    by.require(scopes.ADMIN)
    if Upstream.objects.filter(tenant_id=by.tenant_id, name=capability).exists():
        capability += ".*"
    check_selectable([capability], by.tenant_id)
    check_future(expires_at)
    if holder is not None and holder.tenant_id != by.tenant_id:
        raise NotFound("holder_not_found", "The holder belongs to another tenant.")
    kind = {Token: "token", Group: "group", AgentProfile: "profile"}
    held = {"everyone": True} if holder is None else {kind[type(holder)]: holder}
    same = {"tenant_id": by.tenant_id, "capability": capability, **held}
    given = Grant.objects.filter(**same).first() or Grant(**same)
    before = snapshot(given, "expires_at")
    given.expires_at = expires_at
    given.save()
    _record("grant.given", given, by, before)
    return given


@transaction.atomic
def withdraw(given: Grant, *, by: Caller) -> None:
    by.require(scopes.ADMIN)
    _record("grant.withdrawn", given, by)
    given.delete()


def members_of(tenant_id: int) -> QuerySet[User]:
    members = Membership.objects.filter(tenant_id=tenant_id).values("user")
    return User.objects.filter(Q(pk__in=members) | Q(is_superuser=True)).order_by("username")


def find_member(username: str, *, by: Caller) -> User:
    """One answer for a stranger and for nobody, so that it tells nothing of other tenants' people."""
    if user := members_of(by.tenant_id).filter(username=username).first():
        return user
    message = _("The tenant has no member named %(name)r.") % {"name": username}
    raise SamovarError("not_a_member", message, hint=_("See `samovar user list`."))


@transaction.atomic
def save_group(group: Group, usernames: Iterable[str], *, by: Caller) -> Group:
    by.require(scopes.ADMIN)
    members = [find_member(username, by=by) for username in set(usernames)]
    stored = Group.objects.filter(pk=group.pk).first()
    before = {"name": stored.name, "members": stored.usernames} if stored else {"members": []}
    save_checked(group)
    group.members.set(members)
    after = {"name": group.name, "members": sorted(user.username for user in members)}
    audit("group.saved", group, by=by, before=before, after=after, members=after["members"])
    return group


@transaction.atomic
def save_profile(profile: AgentProfile, *, by: Caller) -> AgentProfile:
    """A tool that has gone may stay on a profile, but none can be added that does not exist."""
    by.require(scopes.ADMIN)
    stored = AgentProfile.objects.filter(pk=profile.pk).first() or AgentProfile()
    check_selectable(set(profile.capabilities).difference(stored.capabilities), by.tenant_id)
    _check_denied(profile, stored)
    _check_provider(profile, stored)
    profile.denied = sorted(set(profile.denied))
    profile.capabilities = sorted(set(profile.capabilities).difference(built_in_codes(profile.denied)))
    if is_too_deep(profile.extra_config) or "\\u0000" in dumps(profile.extra_config):
        message = _("The extra configuration is nested too deeply, or holds a NUL character.")
        raise SamovarError("invalid_config", message)
    profile.keep_reserved(stored.extra_config)
    save_checked(profile)
    before = snapshot(
        stored, "name", "provider", "model", "effort", "instructions", "capabilities", "denied", "extra_config"
    )
    chosen: dict[str, Any] = {"provider": profile.provider} if profile.provider or stored.provider else {}
    audit(
        "profile.saved",
        profile,
        by=by,
        before=before,
        capabilities=profile.capabilities,
        denied=profile.denied,
        **chosen,
    )
    return profile


def _check_provider(profile: AgentProfile, stored: AgentProfile) -> None:
    """One that is closed to the tenant is refused like one that does not exist."""
    if profile.provider not in ("", stored.provider, *(open_ones := providers_open_to(profile.tenant_id))):
        message = _("No provider named %(name)r is open to this tenant.") % {"name": profile.provider}
        raise SamovarError("invalid_provider", message, hint=_("Choose one of %s.") % ", ".join(open_ones))


def _check_denied(profile: AgentProfile, stored: AgentProfile) -> None:
    for selector in sorted(set(profile.denied).difference(stored.denied)):
        if not built_in_codes([selector]):
            message = _("%(name)r is not a built-in tool.") % {"name": selector}
            hint = _("They are %(tools)s. Any other tool is off until it is allowed.")
            raise SamovarError("invalid_denied", message, hint=hint % {"tools": ", ".join(built_in_codes())})
    if both := set(profile.capabilities).difference(stored.capabilities).intersection(built_in_codes(profile.denied)):
        message = _("%(name)s cannot be both allowed and denied.") % {"name": min(both)}
        raise SamovarError("invalid_denied", message, hint=_("A built-in tool is on unless it is denied."))


def save_checked(row: models.Model) -> None:
    try:
        row.full_clean()
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        if field == NON_FIELD_ERRORS:
            raise Conflict("name_taken", messages[0]) from None
        message = _("The %(field)s is not valid. %(reason)s") % {"field": field, "reason": messages[0]}
        raise SamovarError(f"invalid_{field}", message) from None
    row.save()


def find_holder(token: str | None, group: str | None, profile: str | None, *, by: Caller) -> Holder:
    if token is not None:
        return find_token(token, by=by)
    if group is not None:
        if found := Group.objects.filter(tenant_id=by.tenant_id, name=group).first():
            return found
        hint = "Make it with `samovar grant group`."
        raise NotFound("group_not_found", f"There is no group named {group!r}.", hint=hint)
    return None if profile is None else find_profile(profile, by=by)


def find_profile(name: str, *, by: Caller) -> AgentProfile:
    if profile := AgentProfile.objects.filter(tenant_id=by.tenant_id, name=name).first():
        return profile
    raise NotFound("profile_not_found", f"There is no profile named {name!r}.", hint="See `samovar profile list`.")


def _record(action: str, given: Grant, by: Caller, before: dict[str, Any] | None = None) -> None:
    owner: dict[str, Any] = {"user": given.token.user.username} if given.token and given.token.user else {}
    with translation.override(None):  # the audit log is in one language, whoever acts
        audit(action, given, by=by, before=before, capability=given.capability, holder=given.holder, **owner)
