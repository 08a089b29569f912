"""Issuing and revoking tokens."""

import secrets
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime

from django.db import IntegrityError, transaction
from django.utils import timezone

from samovar.core import scopes as scope_rules
from samovar.core.audit import audit
from samovar.core.errors import Conflict, Forbidden, NotFound, SamovarError
from samovar.core.identity import Binding, Caller, digest_of, rights_of
from samovar.core.models import Token, User


def new_secret() -> str:
    return f"smv_{secrets.token_urlsafe(32)}"


@transaction.atomic
def create_token(
    name: str,
    scopes: Iterable[str],
    *,
    by: Caller,
    user: User | None = None,
    org: str = "",
    rate: int | None = None,
) -> tuple[Token, str]:
    """A new token in the caller's tenant, and its secret."""
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise SamovarError("invalid_name", "A token's name is 1 to 100 printable characters.")
    wanted = sorted({scope_rules.check(scope) for scope in scopes})
    if user is None or user.pk != by.user_id:
        by.require(scope_rules.ADMIN)
    for scope in wanted:
        by.require(scope)
        if user and not scope_rules.covers(rights_of(user, by.tenant_id), scope):
            raise Forbidden(
                "beyond_user_rights",
                f"{user} does not have {scope} in the tenant {by.tenant}.",
                hint="Give them a role with `samovar user add`, or ask for less.",
            )
    secret = new_secret()
    try:
        token = Token.objects.create(
            tenant_id=by.tenant_id, name=name, digest=digest_of(secret), user=user, org=org, scopes=wanted, rate=rate
        )
    except IntegrityError:
        raise Conflict(
            "name_taken", f"A token named {name!r} exists.", hint="Choose another name, or revoke that one."
        ) from None
    audit("token.created", token, by=by, scopes=wanted)
    return token, secret


def create_bound_token(
    name: str, scopes: Iterable[str], *, tenant_id: int, binding: Binding, expires_at: datetime
) -> tuple[Token, str]:
    """A token for one lease of a bot's task. Its holder extends it with the lease, and deletes it afterwards."""
    secret = new_secret()
    token = Token.objects.create(
        tenant_id=tenant_id,
        name=name,
        digest=digest_of(secret),
        scopes=sorted(scopes),
        binding=asdict(binding),
        expires_at=expires_at,
    )
    return token, secret


@transaction.atomic
def revoke_token(name: str, *, by: Caller) -> None:
    tokens = Token.objects.filter(tenant_id=by.tenant_id, name=name, revoked_at=None)
    if not by.has(scope_rules.ADMIN):
        tokens = tokens.filter(user_id=by.user_id or 0)
    if (token := tokens.first()) is None:
        raise NotFound("token_not_found", f"No live token is named {name!r}.", hint="See `samovar token list`.")
    token.revoked_at = timezone.now()
    token.save(update_fields=["revoked_at"])
    audit("token.revoked", token, by=by)
