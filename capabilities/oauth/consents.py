"""Clients, and users' consents to them. Registration gives a client no rights: a consent makes it a caller."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, RefreshToken, clear_expired
from oauth2_provider.models import Grant as AuthorizationCode

from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import SamovarError, Unauthenticated
from samovar.core.identity import Caller, caller_for_token_id, digest_of
from samovar.core.models import Token, User
from samovar.core.scopes import within

MAX_REDIRECT_URIS = 20
#: Anybody may register, so beyond this many unused clients the oldest make room.
MAX_UNUSED = 1000
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
PREFIX = "smv_oauth_"
SECRET_LENGTH = 37
UNUSED_CLIENTS_KEPT_FOR = timedelta(days=30)


def register_client(
    name: str, redirect_uris: Sequence[str], *, confidential: bool, by_itself: bool
) -> tuple[Application, str]:
    """The client and its secret, which only a confidential one needs."""
    if not (0 < len(redirect_uris) <= MAX_REDIRECT_URIS and all(map(_is_safe, redirect_uris))):
        raise _bad_redirect()
    secret = new_secret()
    client = Application(
        name="".join(filter(str.isprintable, name)).strip()[:100] or "MCP client",
        redirect_uris=" ".join(redirect_uris),
        client_type=Application.CLIENT_CONFIDENTIAL if confidential else Application.CLIENT_PUBLIC,
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        client_secret=digest_of(secret),
        hash_client_secret=False,
        registration_source=Application.RegistrationSource.DCR if by_itself else Application.RegistrationSource.MANUAL,
    )
    try:
        client.full_clean()
    except ValidationError:
        raise _bad_redirect() from None
    client.save()
    Application.objects.filter(
        pk__in=list(unused_clients().order_by("-pk").values_list("pk", flat=True)[MAX_UNUSED:])
    ).delete()
    return client, secret if confidential else ""


@transaction.atomic
def remove_client(client: Application, *, by: Caller) -> None:
    """Its tokens go with it, and every consent to it ends."""
    by.require(scopes.OPERATOR)
    audit("client.deleted", client, by=by, clientId=client.client_id)
    Token.objects.filter(oauth_client=client.client_id, revoked_at=None).update(revoked_at=timezone.now())
    client.delete()


def _is_safe(uri: str) -> bool:
    if not (uri.isascii() and uri.isprintable()) or set(uri) & set(" \\#*"):
        return False
    try:
        parts = urlsplit(uri)
    except ValueError:
        return False
    return "@" not in parts.netloc and (parts.scheme != "http" or parts.hostname in _LOOPBACK)


def _bad_redirect() -> SamovarError:
    schemes = ", ".join(settings.OAUTH2_PROVIDER["ALLOWED_REDIRECT_URI_SCHEMES"])
    return SamovarError(
        "invalid_redirect_uri",
        f"Give 1 to {MAX_REDIRECT_URIS} redirect URIs, without wildcards or fragments.",
        hint=f"The schemes are {schemes}; http is for the client's own machine only.",
    )


def new_secret(request: Any = None) -> str:
    """As long as any other token, so that it is masked like one."""
    return PREFIX + secrets.token_urlsafe(32)[:SECRET_LENGTH]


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


def unused_clients() -> QuerySet[Application]:
    """Registered by themselves, and never allowed by anybody."""
    consented = Token.objects.exclude(oauth_client="").values("oauth_client")
    return Application.objects.filter(registration_source="dcr").exclude(client_id__in=consented)


def prune() -> None:
    clear_expired()
    now = timezone.now()
    unused_clients().filter(created__lt=now - UNUSED_CLIENTS_KEPT_FOR).delete()
    issued = {"application__client_id": OuterRef("oauth_client"), "user": OuterRef("user")}
    consents = Token.objects.exclude(oauth_client="").filter(revoked_at=None, created_at__lt=now - timedelta(hours=1))
    for model in (AuthorizationCode, AccessToken):
        consents = consents.exclude(Exists(model.objects.filter(**issued)))
    consents.update(revoked_at=now)


def issuer(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"


def audience(request: HttpRequest) -> str:
    return f"{issuer(request)}/mcp"


def challenge(request: HttpRequest, error: str = "", scope: str = "") -> str:
    """The value of ``WWW-Authenticate``, from which a client finds its way to the sign-in."""
    parameters = {
        "error": error,
        "resource_metadata": f"{issuer(request)}/.well-known/oauth-protected-resource/mcp",
        "scope": scope or " ".join(settings.OAUTH2_PROVIDER["SCOPES"]),
    }
    return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in parameters.items() if value)
