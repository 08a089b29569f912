"""What a person does on the Connections page: connect an account at an upstream, and disconnect it."""

import json
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from capabilities.access.scopes import held_by
from capabilities.models import Grant, Upstream, UpstreamAccount, UpstreamSignIn
from capabilities.upstreams.refresh import refresh
from capabilities.upstreams.target import check_environment, check_headers
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import Conflict, Forbidden, SamovarError
from samovar.core.identity import Caller, caller_for_user, digest_of
from samovar.core.models import Membership, User

MAX_VALUE_LENGTH = 10_000
#: The SDK refuses a later answer.
SIGN_IN_WITHIN = timedelta(minutes=30)


def open_to(caller: Caller) -> QuerySet[Upstream]:
    """Those that ask for an account. A member sees the ones that they were granted, or are still connected to."""
    upstreams = Upstream.objects.filter(tenant_id=caller.tenant_id).exclude(account_key="")
    if caller.has(scopes.ADMIN):
        return upstreams
    grants = [*held_by(caller), *Grant.objects.filter(tenant_id=caller.tenant_id, token__user=caller.user_id)]
    granted = {grant.capability.partition(".")[0] for grant in grants if grant.in_force}
    connected = accounts_of(caller, for_services=False).values("upstream")
    return upstreams.filter(Q(enabled=True, name__in=granted) | Q(pk__in=connected))


def accounts_of(by: Caller, *, for_services: bool) -> QuerySet[UpstreamAccount]:
    accounts = UpstreamAccount.objects.filter(tenant_id=by.tenant_id, for_services=for_services)
    if for_services:
        by.require(scopes.ADMIN)
        return accounts
    return accounts.filter(user_id=by.user_id or 0)


def connect(upstream: Upstream, values: dict[str, str], *, for_services: bool, by: Caller) -> None:
    """Only the names that the upstream asks for are taken from ``values``."""
    own = {name: values.get(name, "").strip() for name in upstream.personal_names}
    if not (own and all(0 < len(value) <= MAX_VALUE_LENGTH for value in own.values())):
        message = _("Give a value of at most %(count)s characters for each name.") % {"count": MAX_VALUE_LENGTH}
        raise SamovarError("missing_secret", message)
    (check_headers if upstream.url else check_environment)(own)
    for name, value in own.items():
        if upstream.url and name.lower() == "authorization" and " " not in value:
            own[name] = f"Bearer {value}"
    _store(upstream, json.dumps(own), for_services, by)


def start_sign_in(upstream: Upstream, callback: str, *, for_services: bool, by: Caller) -> str:
    """The address at which the user signs in."""
    from capabilities.upstreams import oauth  # Deferred: the MCP SDK is heavy.

    if for_services:
        by.require(scopes.ADMIN)
    found = oauth.discover(upstream)
    if upstream.client_id and not upstream.issuer:
        upstream.issuer = found.authorization_server.issuer
        unbound = Upstream.objects.filter(pk=upstream.pk, account_key=upstream.account_key, issuer="")
        unbound.update(issuer=upstream.issuer)
    pending = oauth.start(upstream, found, callback)
    whose = {"user_id": by.user_id, "for_services": for_services}
    upstream.sign_ins.filter(**whose).delete()
    upstream.sign_ins.create(
        key=upstream.account_key, state_digest=digest_of(pending.state), request=pending.model_dump_json(), **whose
    )
    return pending.url


def finish_sign_in(state: str, answer_url: str, user: User) -> None:
    """The first answer uses the sign-in up, whoever brings it and whatever it says."""
    from capabilities.upstreams import oauth  # Deferred: the MCP SDK is heavy.

    started = UpstreamSignIn.objects.filter(state_digest=digest_of(state))
    sign_in, again = started.select_related("upstream__tenant").first(), _("Start again on the Connections page.")
    if sign_in is None or not started.delete()[0] or sign_in.key != sign_in.upstream.account_key:
        raise SamovarError("unknown_sign_in", _("This sign-in is not known, or was already used."), hint=again)
    if sign_in.user_id != user.pk:
        raise Forbidden("wrong_user", _("Another user started this sign-in, so nothing was connected."), hint=again)
    by = caller_for_user(user, sign_in.upstream.tenant)
    _store(sign_in.upstream, oauth.finish(sign_in.upstream, sign_in.request, answer_url), sign_in.for_services, by)


def _store(upstream: Upstream, credentials: str, for_services: bool, by: Caller) -> None:
    with transaction.atomic():
        if not Upstream.objects.select_for_update(no_key=True).filter(pk=upstream.pk, account_key=upstream.account_key):
            raise Conflict("upstream_changed", _("The upstream was changed meanwhile, so nothing was connected."))
        membership = Membership.objects.filter(tenant_id=by.tenant_id, user_id=by.user_id or 0).first()
        if membership is None:
            by.require(scopes.OPERATOR)
        accounts_of(by, for_services=for_services).filter(upstream=upstream).delete()
        upstream.accounts.create(
            tenant_id=by.tenant_id,
            key=upstream.account_key,
            user_id=by.user_id or 0,
            membership=membership,
            for_services=for_services,
            credentials=credentials,
        )
        audit("upstream.connected", upstream, by=by, name=upstream.name, forServices=for_services)
    if by.has(scopes.ADMIN) and (upstream.error or not upstream.tools.exists()):
        refresh(upstream)


def disconnect(upstream: Upstream, *, for_services: bool, by: Caller) -> None:
    """It ends here even if the upstream cannot be told to revoke its tokens."""
    from capabilities.upstreams import oauth  # Deferred: the MCP SDK is heavy.

    with transaction.atomic():
        if (account := accounts_of(by, for_services=for_services).filter(upstream=upstream).first()) is None:
            return
        account.delete()
        audit("upstream.disconnected", upstream, by=by, name=upstream.name, forServices=for_services)
    if upstream.oauth and account.key == upstream.account_key:
        with suppress(SamovarError):
            oauth.revoke(upstream, account.credentials)


def prune() -> None:
    UpstreamSignIn.objects.filter(created_at__lt=timezone.now() - SIGN_IN_WITHIN).delete()
    UpstreamAccount.objects.filter(membership=None, user__is_superuser=False).delete()
