"""Who is calling. REST, MCP, the console and the commands all get their ``Caller`` here, and nowhere else."""

import hashlib
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import msgspec
from django.db import connection
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext as _

from samovar.core import scopes
from samovar.core.errors import Forbidden, Unauthenticated
from samovar.core.models import Membership, Role, Tenant, User
from samovar.core.text import storable

TENANT_HEADER = "X-Console-Tenant"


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
    #: It acts for a user who is a plain member, and so needs a grant for what is restricted.
    is_member: bool = False
    by_oauth: bool = False
    #: Changes when its token's secret is replaced, and says nothing of that secret.
    edition: str = ""
    #: What its user is called now. ``client`` alone names nobody: two users may give their tokens one name.
    username: str = ""

    @property
    def key(self) -> str:
        """``client``, made unique in the tenant."""
        return f"{self.client}#{self.token_id}" if self.token_id else self.client

    @property
    def task_id(self) -> int | None:
        """The bot's task, if this is its agent."""
        return self.binding.task_id if self.binding else None

    def has(self, scope: str) -> bool:
        return scopes.covers(self.scopes, scope)

    def require(self, scope: str) -> None:
        if not self.has(scope):
            message = _("This needs the scope %(scope)s.") % {"scope": scope}
            raise Forbidden("forbidden", message, hint=_("Use a token or an account that has it."))

    def require_sign_in_or_admin(self) -> None:
        """For what is a member's own, such as their calls. A member's token opens no more than its scopes say."""
        if self.token_id:
            self.require(scopes.ADMIN)


def digest_of(secret: str) -> str:
    """A token has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def rights_of(user: User, tenant_id: int) -> frozenset[str]:
    roles = Membership.objects.filter(user=user, tenant_id=tenant_id).values_list("role", flat=True)
    return _rights(user.is_active, user.is_superuser, None if user.is_superuser else roles.first())


def _rights(is_active: bool, is_superuser: bool, role: str | None) -> frozenset[str]:
    if not is_active or not (is_superuser or role):
        return frozenset()
    if is_superuser:
        return frozenset({scopes.OPERATOR})
    return frozenset({scopes.ADMIN}) if role == Role.ADMIN else scopes.MEMBER


# Every request reads its token anew, so that a change has effect on the next. Through the ORM, building this query
# would take longer than all the rest of a tool call.
_TOKEN = """
    SELECT t.digest, t.id, t.name, t.tenant_id, n.slug, t.scopes, t.user_id, t.org, t.rate, t.portable_names, t.binding,
           t.revoked_at IS NOT NULL, t.expires_at, u.username, u.is_active, u.is_superuser, m.role
    FROM core_token t
    JOIN core_tenant n ON n.id = t.tenant_id
    LEFT JOIN core_user u ON u.id = t.user_id
    LEFT JOIN core_membership m ON m.user_id = t.user_id AND m.tenant_id = t.tenant_id
"""


def bearer_secret(request: HttpRequest) -> str:
    scheme, __, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("unauthenticated", "Send a token as `Authorization: Bearer TOKEN`.")
    return secret.strip()


def caller_for_token(secret: str) -> Caller:
    return _caller_where("t.digest = %s", digest_of(secret))


def caller_for_token_id(token_id: int) -> Caller:
    """The caller that a token would give now, for what is done or shown on its behalf."""
    return _caller_where("t.id = %s", token_id)


def _caller_where(condition: str, value: str | int) -> Caller:
    with connection.cursor() as cursor:
        cursor.execute(f"{_TOKEN} WHERE {condition}", [value])
        rows = cursor.fetchall()
    hint = "Make a new one with `samovar token create`."
    if not rows:
        raise Unauthenticated("token_invalid", _("The token is not known."), hint=hint)
    digest, *row = rows[0]
    pk, name, tenant_id, tenant, issued, user_id, org, rate, portable_names, binding, revoked, expiry, *user = row
    username, *user = user
    if revoked:
        raise Unauthenticated("token_revoked", _("The token was revoked."), hint=hint)
    if expiry and expiry.replace(tzinfo=expiry.tzinfo or UTC) <= timezone.now():
        raise Unauthenticated("token_expired", _("The token has expired."), hint=hint)
    held, rights = frozenset(msgspec.json.decode(issued)), _rights(*user)
    if user_id and not rights:
        raise Unauthenticated("token_user_inactive", _("The token's user no longer belongs to its tenant."))
    return Caller(
        client=f"token:{name}",
        tenant_id=tenant_id,
        tenant=tenant,
        scopes=scopes.within(held, rights) if user_id else held,
        user_id=user_id,
        org=org,
        token_id=pk,
        rate=rate,
        portable_names=bool(portable_names),
        binding=msgspec.json.decode(binding, type=Binding) if binding else None,
        is_member=rights == scopes.MEMBER,
        edition=digest[:12],
        username=username or "",
    )


def caller_for_user(user: User, tenant: Tenant) -> Caller:
    if not (rights := rights_of(user, tenant.pk)):
        raise Forbidden("not_a_member", _("You are not a member of this tenant."), hint=_("Ask one of its admins."))
    name, is_member = user.username, rights == scopes.MEMBER
    return Caller(f"user:{name}", tenant.pk, tenant.slug, rights, user_id=user.pk, is_member=is_member, username=name)


def caller_for_operator(tenant: Tenant) -> Caller:
    """Whoever runs a command can read the home, and so owns the machine."""
    return Caller("command line", tenant.pk, tenant.slug, frozenset({scopes.OPERATOR}))


def tenants_open_to(user: Any) -> QuerySet[Tenant]:
    return Tenant.objects.all() if user.is_superuser else Tenant.objects.filter(memberships__user=user)


def tenant_of(request: HttpRequest) -> Tenant | None:
    """The page's tenant, else the one that the user chose last, else the oldest one they have.

    A page's script that calls REST names the page's tenant in a header.
    """
    if of_the_page := getattr(request, "tenant", None):
        return of_the_page
    tenants = tenants_open_to(request.user).order_by("pk")
    if shown := request.headers.get(TENANT_HEADER):
        return tenants.filter(slug=storable(shown)).first()
    return tenants.filter(pk=request.session.get("tenant", 0)).first() or tenants.first()


def caller_for_session(request: HttpRequest) -> Caller:
    user = request.user
    if not isinstance(user, User):
        raise Unauthenticated("unauthenticated", "You are not signed in.")
    if (tenant := tenant_of(request)) is None:
        raise Forbidden("not_a_member", _("You are not a member of any tenant."), hint=_("Ask an admin to add you."))
    return caller_for_user(user, tenant)
