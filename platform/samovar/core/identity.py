"""Who is calling. REST, MCP, the console and the commands all get their ``Caller`` here, and nowhere else."""

import hashlib
from dataclasses import dataclass

from django.http import HttpRequest
from django.utils import timezone

from samovar.core import scopes
from samovar.core.errors import Forbidden, Unauthenticated
from samovar.core.models import Membership, Role, Tenant, Token, User


@dataclass(frozen=True)
class Binding:
    """The one piece of work that a bot task's token is for."""

    project_id: int
    conversation_id: int
    task_id: int
    profile_id: int | None = None


@dataclass(frozen=True)
class Caller:
    client: str
    tenant_id: int
    tenant: str
    scopes: frozenset[str]
    user_id: int | None = None
    org: str = ""
    token_id: int | None = None
    rate: int | None = None
    portable_names: bool = False
    binding: Binding | None = None

    def has(self, scope: str) -> bool:
        return scopes.covers(self.scopes, scope)

    def require(self, scope: str) -> None:
        if not self.has(scope):
            raise Forbidden(
                "forbidden", f"This needs the scope {scope}.", hint="Use a token or an account that has it."
            )


def digest_of(secret: str) -> str:
    """A token has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def rights_of(user: User, tenant_id: int) -> frozenset[str]:
    if not user.is_active:
        return frozenset()
    if user.is_superuser:
        return frozenset({scopes.OPERATOR})
    match Membership.objects.filter(user=user, tenant_id=tenant_id).values_list("role", flat=True).first():
        case Role.ADMIN:
            return frozenset({scopes.ADMIN})
        case Role.MEMBER:
            return scopes.MEMBER
    return frozenset()


def caller_for_token(secret: str) -> Caller:
    hint = "Make a new one with `samovar token create`."
    token = Token.objects.select_related("tenant", "user").filter(digest=digest_of(secret)).first()
    if token is None:
        raise Unauthenticated("token_invalid", "The token is not known.", hint=hint)
    if token.revoked_at:
        raise Unauthenticated("token_revoked", "The token was revoked.", hint=hint)
    if token.expires_at and token.expires_at <= timezone.now():
        raise Unauthenticated("token_expired", "The token has expired.", hint=hint)
    held = frozenset(token.scopes)
    if token.user:
        if not (rights := rights_of(token.user, token.tenant_id)):
            raise Unauthenticated("token_user_inactive", "The token's user no longer belongs to its tenant.")
        held = scopes.within(held, rights)
    return Caller(
        client=f"token:{token.name}",
        tenant_id=token.tenant_id,
        tenant=token.tenant.slug,
        scopes=held,
        user_id=token.user_id,
        org=token.org,
        token_id=token.pk,
        rate=token.rate,
        portable_names=token.portable_names,
        binding=Binding(**token.binding) if token.binding else None,
    )


def caller_for_user(user: User, tenant: Tenant) -> Caller:
    if not (rights := rights_of(user, tenant.pk)):
        raise Forbidden("not_a_member", "You are not a member of this tenant.", hint="Ask one of its admins.")
    return Caller(f"user:{user.username}", tenant.pk, tenant.slug, rights, user_id=user.pk)


def caller_for_operator(tenant: Tenant) -> Caller:
    """Whoever runs a command can read the home, and so owns the machine."""
    return Caller("command line", tenant.pk, tenant.slug, frozenset({scopes.OPERATOR}))


def caller_for_session(request: HttpRequest) -> Caller:
    """The signed-in user, in the tenant they chose, else in the oldest one they have."""
    user = request.user
    if not isinstance(user, User):
        raise Unauthenticated("unauthenticated", "You are not signed in.")
    tenants = (Tenant.objects if user.is_superuser else Tenant.objects.filter(memberships__user=user)).order_by("pk")
    tenant = tenants.filter(pk=request.session.get("tenant", 0)).first() or tenants.first()
    if tenant is None:
        raise Forbidden("not_a_member", "You are not a member of any tenant.", hint="Ask an admin to add you.")
    return caller_for_user(user, tenant)
