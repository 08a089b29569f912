"""Sign-in with a Gitea account, through django-allauth.

An account is its server's address and its user id there. A name or an email address never links it to a user.
"""

import itertools
import re
from typing import Any
from urllib.parse import urlsplit

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.gitea.provider import GiteaProvider
from allauth.socialaccount.providers.gitea.views import GiteaOAuth2Adapter
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.signals import social_account_added
from django.contrib import messages
from django.db import transaction
from django.dispatch import receiver
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe

from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller
from samovar.core.models import SignInServer, User
from samovar.core.outbound import ca_file
from samovar.core.people import audit_own_account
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


class Endpoints(GiteaOAuth2Adapter):
    """allauth's own takes the address from a setting, once."""

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        url = self.get_provider().app.provider_id
        self.authorize_url = f"{url}/login/oauth/authorize"
        self.access_token_url = f"{url}/login/oauth/access_token"
        self.profile_url = f"{url}/api/v1/user"

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return redirect_uri()


class Provider(GiteaProvider):
    oauth2_adapter_class = Endpoints
    pkce_enabled_default = True

    def get_default_scope(self) -> list[str]:
        return ["read:user"]

    def extract_extra_data(self, data: dict[str, Any]) -> dict[str, Any]:
        return {"login": data["login"]}

    def extract_common_fields(self, data: dict[str, Any]) -> dict[str, Any]:
        return {"username": data["login"]}


class GiteaAccounts(DefaultSocialAccountAdapter):
    def get_provider(self, request: HttpRequest, provider: str, client_id: str | None = None) -> Provider:
        if (server := SignInServer.objects.first()) is None:
            raise Http404
        credentials = {"client_id": server.client_id, "secret": server.client_secret}
        return Provider(request, SocialApp(provider=Provider.id, provider_id=server.url, name="Gitea", **credentials))

    def get_requests_session(self) -> Any:
        session = super().get_requests_session()
        session.verify = str(ca_file())
        return session

    def populate_user(self, request: HttpRequest, sociallogin: Any, data: dict[str, Any]) -> User:
        """The name says where the account is from, so that nobody on Gitea can take that of a local user."""
        name = re.sub(r"[^\w.@+-]", "-", f"{data['username']}@{urlsplit(sociallogin.account.provider).hostname}")[:140]
        names = itertools.chain([name], (f"{name}+{number}" for number in itertools.count(2)))
        sociallogin.user.username = next(each for each in names if not User.objects.filter(username__iexact=each))
        return sociallogin.user

    def get_connect_redirect_url(self, request: HttpRequest, socialaccount: Any) -> str:
        return reverse("account")

    def on_authentication_error(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        messages.error(
            request, _("Gitea did not confirm who you are. Try again, from %(url)s.") % {"url": public_url()}
        )
        raise ImmediateHttpResponse(redirect("account" if request.user.is_authenticated else "admin:login"))


class Accounts(DefaultAccountAdapter):
    def add_message(self, request: HttpRequest, level: int, *args: Any, **kwargs: Any) -> None:
        if level >= messages.WARNING:
            super().add_message(request, level, *args, **kwargs)

    def respond_user_inactive(self, request: HttpRequest, user: User) -> HttpResponse:
        messages.error(request, _("This account is switched off."))
        return redirect("admin:login")


@require_POST
def begin(request: HttpRequest) -> HttpResponse:
    """For someone who is signed in, this links the Gitea account to their user."""
    provider = get_adapter().get_provider(request, Provider.id)
    process = "connect" if request.user.is_authenticated else "login"
    next_url = provider.get_redirect_from_request_kwargs(request).get("next_url")
    return provider.redirect(request, process, next_url=next_url)


finish = require_safe(OAuth2CallbackView.adapter_view(Endpoints))


@receiver(social_account_added)
def _note_the_link(request: HttpRequest, sociallogin: Any, **kwargs: Any) -> None:
    audit_own_account("user.linked", sociallogin.user)
