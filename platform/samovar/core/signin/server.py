"""Choosing the Gitea whose accounts can sign in."""

from django.db import transaction
from django.urls import reverse
from django.utils.translation import gettext as _

from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller
from samovar.core.models import SignInServer
from samovar.core.web.address import checked_address, public_url


def redirect_uri() -> str:
    return public_url() + reverse("gitea_callback")


@transaction.atomic
def set_server(url: str, client_id: str, client_secret: str, *, by: Caller) -> SignInServer:
    """No secret keeps the stored one, which is never sent to another address."""
    by.require(scopes.OPERATOR)
    url = checked_address(url, "invalid_url")
    server = SignInServer.objects.filter(url=url).first() or SignInServer(pk=1, url=url)
    server.client_id, server.client_secret = client_id, client_secret or server.client_secret
    if not server.client_secret:
        raise SamovarError("invalid_client_secret", _("The client secret is missing."), hint=_("Gitea shows it once."))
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
