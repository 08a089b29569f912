"""Issuing, rotating and revoking tokens."""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import asdict
from datetime import datetime
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from samovar.core.audit import audit, snapshot
from samovar.core.errors import Conflict, Forbidden, NotFound, SamovarError
from samovar.core.identity import Binding, Caller, digest_of, rights_of
from samovar.core.lib.expiry import check_future
from samovar.core.models import Token, User
from samovar.core.scopes import ADMIN, MEMORY_READ, MEMORY_WRITE, OPERATOR, check_scope, covers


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
    portable_names: bool = False,
    expires_at: datetime | None = None,
) -> tuple[Token, str]:
    """A new token in the caller's tenant, and its secret."""
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise SamovarError("invalid_name", _("A token's name is 1 to 100 printable characters."))
    wanted = sorted({check_scope(scope) for scope in scopes})
    if len(org) > 100 or not org.isprintable():
        raise SamovarError("invalid_org", _("An organisation is up to 100 printable characters."))
    check_future(expires_at)
    # A member makes plain tokens for themselves, when signed in. A token that could do so would outlive its own limits.
    if user is None or user.pk != by.user_id or by.token_id or org or rate:
        by.require(ADMIN)
    for scope in wanted:
        by.require(scope)
        if user and not covers(rights_of(user, by.tenant_id), scope):
            raise Forbidden(
                "beyond_user_rights",
                _("%(user)s does not have %(scope)s in this tenant.") % {"user": user, "scope": scope},
                hint=_("Give them a role with `samovar user add`, or ask for less."),
            )
    _guard_sessions(user.pk if user else None, wanted, by)
    secret = new_secret()
    try:
        token = Token.objects.create(
            tenant_id=by.tenant_id,
            name=name,
            digest=digest_of(secret),
            user=user,
            made_by_id=_maker(by),
            delegated=_is_delegated(user.pk if user else None, by),
            org=org,
            scopes=wanted,
            rate=rate,
            portable_names=portable_names,
            expires_at=expires_at,
        )
    except IntegrityError:
        raise Conflict(
            "name_taken",
            _("A token named %(name)r exists.") % {"name": name},
            hint=_("Choose another name, or revoke that one."),
        ) from None
    audit("token.created", token, by=by, scopes=wanted, **_owner(token))
    return token, secret


def notice_for(token: Token) -> str:
    """What to tell whoever has just been given its secret."""
    if token.user_id:
        return ""
    return _("This token acts for no user. With memory:read or admin, it finds the sessions that admins find.")


def _owner(token: Token) -> dict[str, Any]:
    return {"user": token.user.username} if token.user else {}


def _maker(by: Caller) -> int | None:
    if by.user_id or not by.token_id:
        return by.user_id
    return Token.objects.values_list("made_by", flat=True).get(pk=by.token_id)


def _is_delegated(user_id: int | None, by: Caller) -> bool:
    return user_id not in (None, by.user_id) and not by.has(OPERATOR)


def _guard_sessions(user_id: int | None, scopes: Iterable[str], by: Caller) -> None:
    """A user's private sessions are closed to admins, and would be open to whoever holds this secret."""
    if not _is_delegated(user_id, by):
        return
    held = set(scopes)
    if covers(held, MEMORY_READ) or covers(held, MEMORY_WRITE):
        raise Forbidden(
            "operator_only",
            _("Only the operator may get a token that reaches another user's sessions."),
            hint=_("Let them make it in the console, or leave out admin, memory:read and memory:write."),
        )


def create_bound_token(
    name: str, scopes: Iterable[str], *, tenant_id: int, binding: Binding, expires_at: datetime | None
) -> tuple[Token, str]:
    """A token for one lease of a bot's task. It is deleted when the lease ends."""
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


def tokens_of(by: Caller) -> QuerySet[Token]:
    """The tokens that a caller may manage: all of the tenant's for an admin, their own for a signed-in member."""
    tokens = Token.objects.filter(tenant_id=by.tenant_id, revoked_at=None, binding__isnull=True)
    if by.has(ADMIN):
        return tokens
    return tokens.filter(user_id=by.user_id) if by.user_id and not by.token_id else tokens.none()


def find_token(name: str | Token, *, by: Caller) -> Token:
    """By its name, or by ``Token.full_name``. A token that is given is read again, if the caller still manages it."""
    if isinstance(name, Token):
        which, name = Q(pk=name.pk), name.name
    else:
        username, slash, rest = name.partition("/")
        which = Q(name=name)
        if slash:
            which |= Q(name=rest, user__username=username) if username else Q(name=rest, user=None)
    found = list(tokens_of(by).filter(which).select_related("user").order_by("pk"))
    if len(found) > 1:
        raise Conflict(
            "ambiguous_token",
            _("Several tokens are named %(name)r.") % {"name": name},
            hint=_("Say whose you mean: %(names)s.") % {"names": ", ".join(token.full_name for token in found)},
        )
    if found:
        return found[0]
    raise NotFound(
        "token_not_found", _("No live token is named %(name)r.") % {"name": name}, hint=_("See `samovar token list`.")
    )


@transaction.atomic
def rotate_token(name: str | Token, *, by: Caller, expires_at: datetime | None = None) -> tuple[Token, str]:
    """Give a token a new secret, and end the old one. Whoever gets the secret must have its rights already."""
    token = find_token(name, by=by)
    if token.oauth_client:
        raise Conflict(
            "not_rotatable", _("An OAuth client renews its own tokens."), hint=_("Revoke it to end its access.")
        )
    for scope in token.scopes:
        by.require(scope)
    _guard_sessions(token.user_id, token.scopes, by)
    if expires_at:
        by.require(ADMIN)
    secret, before = new_secret(), snapshot(token, "expires_at")
    token.digest, token.expires_at = digest_of(secret), expires_at or token.expires_at
    check_future(token.expires_at)
    token.made_by_id, token.delegated = _maker(by), _is_delegated(token.user_id, by)
    token.save(update_fields=["digest", "expires_at", "made_by", "delegated"])
    audit("token.rotated", token, by=by, before=before, **_owner(token))
    return token, secret


@transaction.atomic
def revoke_token(name: str | Token, *, by: Caller) -> None:
    revoke(find_token(name, by=by), by=by)


def made_for_others(user: User) -> QuerySet[Token]:
    """The live tokens, in any tenant, that a user made and that their own rights do not limit."""
    now = timezone.now()
    live = Token.objects.filter(made_by=user, revoked_at=None).exclude(expires_at__lte=now)
    return live.exclude(user=user).select_related("tenant", "user").order_by("tenant__slug", "name")


def revoke_all_but(keep: Collection[int], tokens: Iterable[Token], *, by: Caller) -> list[Token]:
    """Returns them all, revoked or kept."""
    tokens = list(tokens)
    if unknown := set(keep).difference(token.pk for token in tokens):
        message = _("The token %(id)s is not one that this would revoke.") % {"id": min(unknown)}
        raise SamovarError("invalid_keep", message)
    for token in tokens:
        if token.pk not in keep:
            revoke(token, by=by)
    return tokens


def revoke(token: Token, *, by: Caller) -> None:
    """For a token that the caller has been found to manage."""
    token.revoked_at = timezone.now()
    token.save(update_fields=["revoked_at"])
    audit("token.revoked", token, by=by, **_owner(token))
