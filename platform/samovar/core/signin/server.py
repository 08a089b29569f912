"""Choosing the Gitea whose accounts can sign in."""

from django.db import transaction
from django.urls import reverse

from samovar.core import scopes
from samovar.core.address import public_url
from samovar.core.audit import audit
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller
from samovar.core.models import SignInServer
from samovar.settings.env import web_address


def redirect_uri() -> str:
    return public_url() + reverse("gitea_callback")


@transaction.atomic
def set_server(url: str, client_id: str, client_secret: str, *, by: Caller) -> SignInServer:
    """No secret keeps the stored one, which is never sent to another address."""
    by.require(scopes.OPERATOR)
    try:
        url = web_address(url.strip())
    except ValueError as error:
        raise SamovarError("invalid_url", f"Gitea's address is not valid: {error}.") from None
    server = SignInServer.objects.filter(url=url).first() or SignInServer(pk=1, url=url)
    server.client_id, server.client_secret = client_id, client_secret or server.client_secret
    if not server.client_secret:
        raise SamovarError("invalid_client_secret", "The client secret is missing.", hint="Gitea shows it once.")
    server.save()
    audit("signin.server_set", server, by=by, url=url)
    return server


@transaction.atomic
def remove_server(*, by: Caller) -> None:
    """The links stay, and work again once the same address is set."""
    by.require(scopes.OPERATOR)
    for server in SignInServer.objects.all():
        audit("signin.server_removed", server, by=by, url=server.url)
        server.delete()
