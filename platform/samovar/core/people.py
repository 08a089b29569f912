"""Finding and adding tenants and their members."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from samovar.core import scopes, tokens
from samovar.core.audit import audit, snapshot
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller, caller_for_operator, rights_of
from samovar.core.models import Membership, Role, Tenant, Token, User


def find_tenant(slug: str, *, create: bool = False) -> Tenant:
    if tenant := Tenant.objects.filter(slug=slug.lower()).first():
        return tenant
    if not create:
        raise NotFound("tenant_not_found", f"There is no tenant named {slug!r}.", hint="Check --tenant.")
    try:
        Tenant(slug=slug).clean_fields()
    except ValidationError:
        raise SamovarError(
            "invalid_tenant",
            _("%(name)r cannot name a tenant.") % {"name": slug},
            hint=_("Use up to 50 letters, digits, - and _."),
        ) from None
    return Tenant.objects.get_or_create(slug=slug.lower())[0]


def find_user(username: str) -> User:
    if user := User.objects.filter(username=username).first():
        return user
    raise NotFound(
        "user_not_found",
        _("There is no user named %(name)r.") % {"name": username},
        hint=_("Add one with `samovar user add`."),
    )


def ensure_user(username: str) -> User:
    """The user of that name. A new one has no password, and so cannot sign in yet."""
    if user := User.objects.filter(username=username).first():
        return user
    try:
        User(username=username).clean_fields(exclude=["password"])
    except ValidationError as error:
        raise SamovarError(
            "invalid_username", _("%(name)r cannot name a user.") % {"name": username}, hint=error.messages[0]
        ) from None
    return User.objects.create_user(username)


@transaction.atomic
def set_role(user: User, role: str, *, by: Caller) -> Membership:
    by.require(scopes.ADMIN)
    old = Membership.objects.filter(user=user, tenant_id=by.tenant_id).values_list("role", flat=True).first()
    membership = Membership.objects.update_or_create(user=user, tenant_id=by.tenant_id, defaults={"role": role})[0]
    audit("member.role_set", membership, by=by, before={"role": old}, user=user.username, role=role)
    return membership


@transaction.atomic
def change_role(user: User, role: str, *, by: Caller, keep: Collection[int] = ()) -> list[Token]:
    """Like ``remove_member``, it revokes the tokens that an admin who is one no longer made for others."""
    was_admin = Membership.objects.filter(user=user, tenant_id=by.tenant_id, role=Role.ADMIN).exists()
    set_role(user, role, by=by)
    at_stake = tokens_at_stake(user, by=by) if was_admin and role != Role.ADMIN else []
    return tokens.revoke_all_but(keep, at_stake, by=by)


def is_last_admin(user: User, *, by: Caller) -> bool:
    """One who is switched off manages nothing."""
    admins = Membership.objects.filter(tenant_id=by.tenant_id, role=Role.ADMIN, user__is_active=True)
    return list(admins.values_list("user", flat=True)[:2]) == [user.pk]


def tokens_at_stake(user: User, *, by: Caller) -> list[Token]:
    """What a user made for others in this tenant, and could use after leaving it. An operator never leaves one."""
    if user.is_superuser and user.is_active:
        return []
    return list(tokens.made_for_others(user).filter(tenant_id=by.tenant_id))


@transaction.atomic
def remove_member(user: User, *, by: Caller, keep: Collection[int] = ()) -> list[Token]:
    """Returns the tokens that they made for others, which are revoked unless their ids are in ``keep``."""
    by.require(scopes.ADMIN)
    membership = Membership.objects.filter(user=user, tenant_id=by.tenant_id).first()
    if membership is None:
        raise NotFound("not_a_member", f"{user} is not a member of the tenant {by.tenant}.")
    audit("member.removed", membership, by=by, user=user.username)
    membership.delete()
    # They would work again if the user came back.
    for token in list(Token.objects.filter(user=user, tenant_id=by.tenant_id, revoked_at=None)):
        tokens.revoke(token, by=by)
    return tokens.revoke_all_but(keep, tokens_at_stake(user, by=by), by=by)


@transaction.atomic
def add_member(username: str, role: str, password: str = "", *, by: Caller) -> Membership:
    """A password makes a new user. An admin never sets that of one who exists, who may belong to other tenants."""
    by.require(scopes.ADMIN)
    username = User.normalize_username(username)
    user = User.objects.filter(username=username).first()
    if user and user.memberships.filter(tenant=by.tenant_id).exists():
        message = _("%(name)s is a member already.") % {"name": username}
        raise Conflict("already_a_member", message, hint=_("Change their role in the list of members."))
    if user and password:
        raise Conflict(
            "user_exists",
            _("%(name)s already has an account.") % {"name": username},
            hint=_("For a new person, choose another name. Without a password, this adds the person who has it."),
        )
    if user is None:
        if not password:
            hint = _("Give a first password to make one, or let them sign in with Gitea first.")
            raise SamovarError("user_not_found", _("There is no user named %(name)r.") % {"name": username}, hint=hint)
        user = _new_user(username, password)
    return set_role(user, role, by=by)


@transaction.atomic
def add_user(username: str, password: str = "", *, by: Caller) -> User:
    """One who is in no tenant yet."""
    by.require(scopes.OPERATOR)
    username = User.normalize_username(username)
    if User.objects.filter(username=username).exists():
        raise Conflict("user_exists", _("%(name)s already has an account.") % {"name": username})
    user = _new_user(username, password)
    audit("user.added", user, by=by, user=username)
    return user


@transaction.atomic
def change_user(user: User, changes: dict[str, Any], *, by: Caller, keep: Collection[int] = ()) -> list[Token]:
    """One who is switched off, or is an operator no longer, loses the tokens that they could not make now."""
    by.require(scopes.OPERATOR)
    if user.pk == by.user_id and not (changes.get("is_active", True) and changes.get("is_superuser", True)):
        raise Conflict("own_account", _("An operator cannot lock themselves out."), hint=_("Ask another operator."))
    loses = any(getattr(user, flag) and not changes.get(flag, True) for flag in ("is_active", "is_superuser"))
    before = snapshot(user, *changes)
    for name, value in changes.items():
        if name == "password":
            _set_password(user, value)
        else:
            setattr(user, name, value)
    user.save()
    audit("user.changed", user, by=by, before=before, user=user.username, changes=sorted(changes))
    return tokens.revoke_all_but(keep, tokens_beyond_rights(user) if loses else [], by=by)


def tokens_beyond_rights(user: User) -> list[Token]:
    """The tokens that a user made for others, and could not make now."""
    return [
        token
        for token in tokens.made_for_others(user)
        if not all(scopes.covers(rights_of(user, token.tenant_id), each) for each in (scopes.ADMIN, *token.scopes))
    ]


@transaction.atomic
def unlink_gitea(user: User, *, by: Caller) -> None:
    """Its next sign-in makes a new user, unless someone has linked it to theirs by then."""
    if user.pk != by.user_id or not user.has_usable_password():
        by.require(scopes.OPERATOR)
    if user.socialaccount_set.all().delete()[0]:  # type: ignore[attr-defined]
        audit("user.unlinked", user, by=by, user=user.username)


def audit_own_account(action: str, user: User) -> None:
    """In the default tenant, since the user may be in several or in none."""
    by = replace(caller_for_operator(find_tenant(Tenant.DEFAULT, create=True)), client=f"user:{user.username}")
    by = replace(by, user_id=user.pk, username=user.username)
    audit(action, user, by=by, user=user.username)


def _new_user(username: str, password: str) -> User:
    if "@" in username:
        hint = _("Choose a name without @, or let them sign in with Gitea first.")
        raise SamovarError("invalid_username", _("Names with @ are kept for those who sign in with Gitea."), hint=hint)
    user = ensure_user(username)
    if password:
        _set_password(user, password)
        user.save()
    return user


def _set_password(user: User, password: str) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise SamovarError("invalid_password", " ".join(error.messages)) from None
    user.set_password(password)


@transaction.atomic
def add_tenant(slug: str, *, by: Caller) -> Tenant:
    by.require(scopes.OPERATOR)
    if Tenant.objects.filter(slug=slug.lower()).exists():
        raise Conflict("name_taken", _("There is already a tenant named %(name)r.") % {"name": slug.lower()})
    tenant = find_tenant(slug, create=True)
    audit("tenant.added", tenant, by=by, slug=tenant.slug)
    return tenant
