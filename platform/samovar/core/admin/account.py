"""A user's own account and choice of tenant, and the operator's choice of the Gitea to sign in with."""

from typing import Any

from allauth.socialaccount.models import SocialAccount
from django import forms
from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from samovar.core import scopes
from samovar.core.admin.pages import ConsoleForm, SecretField, console_view, page
from samovar.core.console.site import allow_gitea_redirect, may_enter
from samovar.core.console.tenancy import choose_tenant, open_tenant
from samovar.core.identity import Caller, caller_for_session
from samovar.core.models import SignInServer
from samovar.core.people import unlink_gitea
from samovar.core.signin.gitea import redirect_uri, remove_server, set_server


@never_cache
@login_required
@allow_gitea_redirect
def account(request: HttpRequest) -> HttpResponse:
    """Also the one page of a user who is in no tenant."""
    user: Any = request.user
    links = SocialAccount.objects.filter(user=user)
    if "sign_out" in request.POST:
        logout(request)
        return redirect("admin:login")
    if "unlink" in request.POST and may_enter(user) and user.has_usable_password():
        unlink_gitea(user, by=caller_for_session(request))
        return redirect(request.path)
    template = "console/account.html" if may_enter(user) else "console/no_tenant.html"
    memberships = user.memberships.select_related("tenant")
    gitea = SignInServer.objects.first()
    return page(request, template, _("Your account"), links=links, memberships=memberships, gitea=gitea)


@console_view()
@require_POST
def switch_tenant(request: HttpRequest, caller: Caller) -> HttpResponse:
    request.session["tenant"] = open_tenant(request, request.POST.get("tenant", "")).pk
    choose_tenant(request, request.session["tenant"])
    return redirect("admin:index")


class SignInServerForm(ConsoleForm):
    url = forms.CharField(label=_("Gitea's address"), max_length=200, help_text=_("As people open it in a browser."))
    client_id = forms.CharField(label=_("Client id"), max_length=191)
    client_secret = SecretField(label=_("Client secret"), help_text=_("Leave it empty to keep the stored one."))


@console_view(scopes.OPERATOR)
def sign_in_server(request: HttpRequest, caller: Caller) -> HttpResponse:
    if "remove" in request.POST:
        remove_server(by=caller)
        return redirect("sign-in-server")
    server = SignInServer.objects.values("url", "client_id").first()
    form = SignInServerForm(request, initial=server)
    if form.is_valid():
        with form.showing_refusal():
            set_server(**form.cleaned_data, by=caller)
            messages.success(request, _("The sign-in page now offers Gitea."))
            return redirect("sign-in-server")
    return page(request, "console/sign_in_server.html", _("Gitea sign-in"), form=form, on=server, uri=redirect_uri())
