"""Finding and adding tenants and their members."""

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller
from samovar.core.models import Membership, Tenant, Token, User


def find_tenant(slug: str, *, create: bool = False) -> Tenant:
    if tenant := Tenant.objects.filter(slug=slug.lower()).first():
        return tenant
    if not create:
        raise NotFound("tenant_not_found", f"There is no tenant named {slug!r}.", hint="Check --tenant.")
    try:
        Tenant(slug=slug).clean_fields()
    except ValidationError:
        raise SamovarError(
            "invalid_tenant", f"{slug!r} cannot name a tenant.", hint="Use up to 50 letters, digits, - and _."
        ) from None
    return Tenant.objects.get_or_create(slug=slug.lower())[0]


def find_user(username: str) -> User:
    if user := User.objects.filter(username=username).first():
        return user
    raise NotFound("user_not_found", f"There is no user named {username!r}.", hint="Add one with `samovar user add`.")


def ensure_user(username: str) -> User:
    """The user of that name. A new one has no password, and so cannot sign in yet."""
    if user := User.objects.filter(username=username).first():
        return user
    try:
        User(username=username).clean_fields(exclude=["password"])
    except ValidationError as error:
        raise SamovarError("invalid_username", f"{username!r} cannot name a user.", hint=error.messages[0]) from None
    return User.objects.create_user(username)


@transaction.atomic
def set_role(user: User, role: str, *, by: Caller) -> Membership:
    by.require(scopes.ADMIN)
    membership, _ = Membership.objects.update_or_create(user=user, tenant_id=by.tenant_id, defaults={"role": role})
    audit("member.role_set", membership, by=by, user=user.username, role=role)
    return membership


@transaction.atomic
def remove_member(user: User, *, by: Caller) -> None:
    by.require(scopes.ADMIN)
    membership = Membership.objects.filter(user=user, tenant_id=by.tenant_id).first()
    if membership is None:
        raise NotFound("not_a_member", f"{user} is not a member of the tenant {by.tenant}.")
    audit("member.removed", membership, by=by, user=user.username)
    membership.delete()
    # They would work again if the user came back.
    for token in list(Token.objects.filter(user=user, tenant_id=by.tenant_id, revoked_at=None)):
        token.revoked_at = timezone.now()
        token.save(update_fields=["revoked_at"])
        audit("token.revoked", token, by=by)


@transaction.atomic
def add_member(username: str, role: str, password: str = "", *, by: Caller) -> Membership:
    """A password makes a new user. An admin never sets that of one who exists, who may belong to other tenants."""
    by.require(scopes.ADMIN)
    username = User.normalize_username(username)
    user = User.objects.filter(username=username).first()
    if user and password:
        raise Conflict("user_exists", f"{username} already has an account.", hint="Leave the password empty.")
    if user is None:
        if not password:
            hint = "Give a first password to make one, or let them sign in with Gitea first."
            raise SamovarError("user_not_found", f"There is no user named {username!r}.", hint=hint)
        if "@" in username:
            hint = "Choose a name without @, or let them sign in with Gitea first."
            raise SamovarError("invalid_username", "Names with @ are kept for those who sign in with Gitea.", hint=hint)
        user = ensure_user(username)
        try:
            validate_password(password, user)
        except ValidationError as error:
            raise SamovarError("invalid_password", " ".join(error.messages)) from None
        user.set_password(password)
        user.save()
    return set_role(user, role, by=by)


@transaction.atomic
def add_tenant(slug: str, *, by: Caller) -> Tenant:
    by.require(scopes.OPERATOR)
    if Tenant.objects.filter(slug=slug.lower()).exists():
        raise Conflict("name_taken", f"There is already a tenant named {slug.lower()!r}.")
    tenant = find_tenant(slug, create=True)
    audit("tenant.added", tenant, by=by, slug=tenant.slug)
    return tenant
