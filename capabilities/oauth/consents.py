"""Users' consents to clients. A consent makes a client a caller."""

import secrets
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, RefreshToken, clear_expired
from oauth2_provider.models import Grant as AuthorizationCode

from capabilities.oauth.registration import new_secret, unused_clients
from samovar.core.audit import audit
from samovar.core.errors import Unauthenticated
from samovar.core.identity import Caller, caller_for_token_id, digest_of
from samovar.core.models import Token, User
from samovar.core.scopes import within

UNUSED_CLIENTS_KEPT_FOR = timedelta(days=30)


def live_consents(client_id: str, user_id: int) -> QuerySet[Token]:
    return Token.objects.filter(oauth_client=client_id, user_id=user_id, revoked_at=None)


@transaction.atomic
def record_consent(client: Application, scopes: Iterable[str], *, by: Caller, portable_names: bool) -> Token:
    """A user has one consent for each client. Giving it again, in the same tenant, keeps its grants and approvals."""
    user = User.objects.select_for_update(no_key=True).get(pk=by.user_id or 0)
    earlier = live_consents(client.client_id, user.pk)
    token = earlier.filter(tenant_id=by.tenant_id).first()
    if token is None:
        earlier.update(revoked_at=timezone.now())
        # What was issued under a consent that has ended must not come back to life under this one.
        for model in (AuthorizationCode, RefreshToken, AccessToken):
            model.objects.filter(application=client, user=user).delete()
        name = f"{client.name[:50]} ({user.username[:35]}, {secrets.token_hex(3)})"
        unusable = digest_of(new_secret())
        token = Token(tenant_id=by.tenant_id, name=name, digest=unusable, user=user, oauth_client=client.client_id)
    token.scopes, token.portable_names = sorted(scopes), portable_names
    token.save()
    audit("oauth.consented", token, by=by, scopes=token.scopes)
    return token


def caller_for_access_token(secret: str, audience: str) -> Caller:
    """The toolkit alone would take a token without an audience, or with one that is merely a prefix of ours."""
    found = AccessToken.objects.filter(token_checksum=digest_of(secret), expires__gt=timezone.now(), user__isnull=False)
    rows = found.values_list("application__client_id", "user_id", "scope", "resource")
    for client_id, user_id, scope, audiences in rows:
        if audiences != [audience]:
            raise Unauthenticated("wrong_audience", "The token was issued for another audience.")
        for consent_id in live_consents(client_id, user_id).values_list("pk", flat=True):
            caller = caller_for_token_id(consent_id)
            return replace(caller, by_oauth=True, scopes=within(caller.scopes, set(scope.split())))
    raise Unauthenticated("token_invalid", "The token has expired, or was revoked.", hint="Sign in again.")


def prune() -> None:
    clear_expired()
    now = timezone.now()
    unused_clients().filter(created__lt=now - UNUSED_CLIENTS_KEPT_FOR).delete()
    issued = {"application__client_id": OuterRef("oauth_client"), "user": OuterRef("user")}
    consents = Token.objects.exclude(oauth_client="").filter(revoked_at=None, created_at__lt=now - timedelta(hours=1))
    for model in (AuthorizationCode, AccessToken):
        consents = consents.exclude(Exists(model.objects.filter(**issued)))
    consents.update(revoked_at=now)
