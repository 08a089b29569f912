"""Registering clients, which gives them no rights."""

import secrets
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from oauth2_provider.models import Application

from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller, digest_of
from samovar.core.models import Token

MAX_REDIRECT_URIS = 20
#: Anybody may register, so beyond this many unused clients the oldest make room.
MAX_UNUSED = 1000
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
PREFIX = "smv_oauth_"
SECRET_LENGTH = 37


def new_secret(request: Any = None) -> str:
    """As long as any other token, so that it is masked like one."""
    return PREFIX + secrets.token_urlsafe(32)[:SECRET_LENGTH]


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


def unused_clients() -> QuerySet[Application]:
    """Registered by themselves, and never allowed by anybody."""
    consented = Token.objects.exclude(oauth_client="").values("oauth_client")
    return Application.objects.filter(registration_source="dcr").exclude(client_id__in=consented)
