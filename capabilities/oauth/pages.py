"""The page on which a signed-in user lets a client act for them."""

from typing import Any
from urllib.parse import urlencode, urlsplit

from csp.decorators import csp_replace
from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.http import require_http_methods
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.http import OAuth2ResponseRedirect
from oauth2_provider.models import Application
from oauth2_provider.oauth2_backends import get_oauthlib_core
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminSelectWidget, UnfoldBooleanWidget

from capabilities.oauth.addresses import audience, issuer
from capabilities.oauth.consents import live_consents, record_consent
from capabilities.oauth.endpoints import OFFLINE, has_nul
from samovar.core.identity import caller_for_session, caller_for_user, tenants_open_to
from samovar.core.models import Tenant
from samovar.core.scopes import SCOPE_LABELS


class ConsentForm(forms.Form):
    tenant = forms.ModelChoiceField(
        Tenant.objects.none(), empty_label=None, label=_("Tenant"), widget=UnfoldAdminSelectWidget
    )
    scopes = forms.MultipleChoiceField(label=_("It may"), widget=UnfoldAdminCheckboxSelectMultipleWidget)
    portable_names = forms.BooleanField(
        label=_("Tool names without dots"),
        help_text=_("Claude Desktop, claude.ai and Copilot CLI need this."),
        required=False,
        widget=UnfoldBooleanWidget,
    )

    def __init__(self, *args: Any, user: Any, asked: list[str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        fields: Any = self.fields
        fields["tenant"].queryset = tenants_open_to(user)
        fields["scopes"].choices = [(scope, SCOPE_LABELS.get(scope, scope)) for scope in asked]


@never_cache
@xframe_options_deny
@csp_replace({"form-action": None})  # A browser holds the redirect that answers the form to this rule too.
@require_http_methods(["GET", "POST"])
@login_required
def consent(request: HttpRequest) -> HttpResponse:
    """The form is posted to this same URL, so the request that is granted is the one that was checked and shown."""
    if not settings.MCP_ENABLED:
        raise Http404
    if not admin.site.has_permission(request):
        return _page(request, 403, problem=_("You are not a member of any tenant. Ask an admin to add you."))
    server = get_oauthlib_core()
    # The toolkit reads the body as well as the query, and would let the form's fields override it.
    posted, request.POST = request.POST, type(request.POST)()
    try:
        if has_nul(request):
            raise ValueError
        asked, credentials = server.validate_authorization_request(request)
    except (FatalClientError, ValueError):
        return _page(request, 400, problem=_("This client is not registered, or not with the address that it names."))
    except OAuthToolkitError as failure:
        error = failure.oauthlib_error
        return _send_back(request, error.redirect_uri, error.error, error.description)

    redirect_uri = credentials["redirect_uri"]
    if credentials["response_type"] != "code" or credentials.get("code_challenge_method") != "S256":
        return _send_back(request, redirect_uri, "invalid_request", "Use the code flow, with PKCE and S256.")
    if not 43 <= len(credentials["code_challenge"]) <= 128 or len(request.GET.get("nonce", "")) > 255:
        return _send_back(request, redirect_uri, "invalid_request", "The code_challenge or the nonce is malformed.")
    if any(resource.rstrip("/") != audience(request) for resource in request.GET.getlist("resource")):
        return _send_back(request, redirect_uri, "invalid_target", f"The only resource is {audience(request)}.")
    if request.method == "POST" and "allow" not in posted:
        return _send_back(request, redirect_uri, "access_denied", "The user said no.")

    client = Application.objects.get(client_id=credentials["client_id"])
    asked = [scope for scope in dict.fromkeys(asked) if scope != OFFLINE] or list(settings.OAUTH2_PROVIDER["SCOPES"])
    form = ConsentForm(posted or None, user=request.user, asked=asked, initial=_initial(request, client, asked))
    if not form.is_valid():
        destination = urlsplit(redirect_uri)
        return _page(request, form=form, client=client, destination=f"{destination.scheme}://{destination.netloc}")
    user: Any = request.user
    given = form.cleaned_data
    by = caller_for_user(user, given["tenant"])
    record_consent(client, given["scopes"], by=by, portable_names=given["portable_names"])
    credentials["resource"] = [audience(request)]  # Also for a client that named none.
    uri, *_rest = server.create_authorization_response(request, given["scopes"], credentials, allow=True)
    return OAuth2ResponseRedirect(uri, client.get_allowed_schemes())


def _initial(request: HttpRequest, client: Application, asked: list[str]) -> dict[str, Any]:
    caller = caller_for_session(request)
    earlier = live_consents(client.client_id, caller.user_id or 0).values("tenant", "portable_names").first()
    return {"scopes": asked, "tenant": caller.tenant_id, **(earlier or {})}


def _send_back(request: HttpRequest, redirect_uri: str, error: str, description: str) -> HttpResponse:
    answer = {
        "error": error,
        "error_description": description,
        "state": request.GET.get("state"),
        "iss": issuer(request),
    }
    query = urlencode({name: value for name, value in answer.items() if value})
    schemes = settings.OAUTH2_PROVIDER["ALLOWED_REDIRECT_URI_SCHEMES"]
    return OAuth2ResponseRedirect(f"{redirect_uri}{'&' if '?' in redirect_uri else '?'}{query}", schemes)


def _page(request: HttpRequest, status: int = 200, **context: Any) -> HttpResponse:
    context = {**admin.site.each_context(request), "title": _("Connect a client"), **context}
    return TemplateResponse(request, "capabilities/consent.html", context, status=status)
