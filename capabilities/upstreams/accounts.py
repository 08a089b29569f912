"""Whose credentials go with a request to an upstream, and keeping their OAuth tokens fresh."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from django.db.models import Q, QuerySet
from django.utils import timezone

from capabilities.kernel.errors import ErrorCode, NotStarted, Rejected
from capabilities.models import UpstreamAccount
from capabilities.upstreams.target import Target
from samovar.core.audit import audit
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller
from samovar.core.models import Role, Tenant, Token
from samovar.core.web.address import public_url

#: Longer than a renewal may take, so it runs out only when its holder has died.
LEASE = timedelta(seconds=60)
_POLL_SECONDS = 0.05

T = TypeVar("T")


class _Unusable(Exception):
    """The account is gone, or the upstream no longer accepts it."""


def with_credentials(target: Target, caller: Caller, send: Callable[[Target], T]) -> T:
    """Send as the caller's own account, and never as another. The bot and userless tokens have one between them."""
    if not target.account_key:
        return send(target)
    is_service = caller.user_id is None or caller.binding is not None
    if Token.objects.filter(pk=caller.token_id or 0, delegated=True).exists():
        raise NotStarted(
            f"An admin made this token, so it cannot use its user's account at {target.name}. "
            "The user can replace its secret in the console, or make a token of their own."
        )
    own = Q(for_services=True) if is_service else Q(for_services=False, user_id=caller.user_id)
    if account := _accounts(target).filter(own).first():
        try:
            return _send_as(account, target, send)
        except _Unusable:
            problem = f"The upstream {target.name} no longer accepts the account that was connected."
    else:
        problem = f"The upstream {target.name} needs an account, and none is connected for this caller."
    step = "An admin can connect one for the bot and userless tokens" if is_service else "Connect yours"
    raise NotStarted(f"{problem} {step} at {public_url()}{page_path(caller.tenant)}")


def for_catalogue(target: Target, send: Callable[[Target], T]) -> T:
    """Read as the bot's account, or else as an admin's. What a member's account can see is never shown to others."""
    if not target.account_key:
        return send(target)
    of_admins = Q(for_services=True) | Q(membership__role=Role.ADMIN) | Q(user__is_superuser=True)
    for account in _accounts(target).filter(of_admins, user__is_active=True).order_by("-for_services", "pk"):
        try:
            return _send_as(account, target, send)
        except _Unusable:
            continue
    try:
        return send(target)
    except Rejected:
        page = public_url() + page_path(Tenant.objects.get(upstreams=target.upstream_id).slug)
        message = f"The upstream {target.name} lists its tools only to an account. An admin can connect one at {page}"
        raise NotStarted(message) from None


def page_path(tenant: str) -> str:
    return f"/admin/t/{tenant}/capabilities/connections/"


def _accounts(target: Target) -> QuerySet[UpstreamAccount]:
    """None, if the upstream has got another address since the target was read."""
    key = target.account_key
    return UpstreamAccount.objects.filter(upstream=target.upstream_id, key=key, upstream__account_key=key)


def _send_as(account: UpstreamAccount, target: Target, send: Callable[[Target], T]) -> T:
    may_renew = target.oauth
    if may_renew and _is_due(account):
        account, may_renew = _renewed(account, target), False
    while True:
        try:
            return send(_signed(target, account))
        except Rejected:
            if not may_renew:
                raise _Unusable from None
        account, may_renew = _renewed(account, target), False


def _signed(target: Target, account: UpstreamAccount) -> Target:
    stored = json.loads(account.credentials)
    own = {"Authorization": f"Bearer {stored['access_token']}"} if target.oauth else stored
    taken = {name.lower() for name in own}
    common = [(name, value) for name, value in target.secrets if name.lower() not in taken]
    return replace(target, secrets=(*common, *own.items()), account=account.label)


def _is_due(account: UpstreamAccount) -> bool:
    from capabilities.upstreams import oauth  # Deferred: the MCP SDK is heavy.

    tokens = oauth.tokens_in(account.credentials)
    return bool(tokens.refresh_token) and tokens.expires_soon


def _renewed(seen: UpstreamAccount, target: Target) -> UpstreamAccount:
    """A refresh token may be good for one use, so one process takes a lease, and the others wait for its result."""
    row, deadline = _accounts(target).filter(pk=seen.pk), time.monotonic() + target.timeout
    while account := row.select_related("upstream").first():
        if account.renewals != seen.renewals:
            return account
        now = timezone.now()
        free = Q(leased_until=None) | Q(leased_until__lt=now)
        if UpstreamAccount.objects.filter(free, pk=seen.pk, renewals=seen.renewals).update(leased_until=now + LEASE):
            return _renew(account)
        if time.monotonic() > deadline:
            raise NotStarted(f"The sign-in at {target.name} is still being renewed. Try again.", ErrorCode.TIMEOUT)
        time.sleep(_POLL_SECONDS)
    raise _Unusable


def _renew(account: UpstreamAccount) -> UpstreamAccount:
    from capabilities.upstreams import oauth  # Deferred: the MCP SDK is heavy.

    row = UpstreamAccount.objects.filter(pk=account.pk, renewals=account.renewals)
    try:
        account.credentials = oauth.renew(account.upstream, account.credentials)
    except oauth.SignInEnded:
        if row.delete()[0]:
            audit("upstream.connection_expired", account.upstream, user=account.user.username)
        raise _Unusable from None
    except SamovarError as error:
        row.update(leased_until=None)
        raise NotStarted(str(error)) from None
    account.renewals += 1
    if not row.update(credentials=account.credentials, renewals=account.renewals, leased_until=None):
        raise _Unusable
    return account
