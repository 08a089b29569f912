"""What a client talks to: metadata, registration, tokens and revocation, with the toolkit's rules narrowed to ours."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal

import msgspec
from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed, JsonResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from oauth2_provider.models import Application
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauth2_provider.views import RevokeTokenView, TokenView

from capabilities.oauth import renewals
from capabilities.oauth.addresses import audience, issuer
from capabilities.oauth.consents import live_consents
from capabilities.oauth.registration import register_client
from samovar.core.errors import SamovarError, Unauthenticated
from samovar.core.identity import caller_for_token_id, digest_of
from samovar.core.lib.outages import DATABASE_OUTAGES
from samovar.core.scopes import MEMBER, covers, is_valid
from samovar.core.web.bodies import read_body

MAX_REGISTRATION_BYTES = 16 * 1024
GRANT_TYPES = ["authorization_code", "refresh_token"]
AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]

_View = Callable[[HttpRequest], HttpResponse]
#: Some clients ask for this in order to get a refresh token, which they get anyway.
OFFLINE = "offline_access"


def _endpoint(method: str) -> Callable[[_View], _View]:
    """Exists along with ``/mcp``. It trusts no cookie, so a client in a web page of any origin may use it."""

    def decorate(view: _View) -> _View:
        @csrf_exempt
        @wraps(view)
        def serve(request: HttpRequest) -> HttpResponse:
            if not settings.MCP_ENABLED:
                raise Http404
            try:
                if request.method == method:
                    response = view(request)
                else:
                    response = HttpResponse() if request.method == "OPTIONS" else HttpResponseNotAllowed([method])
            except DATABASE_OUTAGES:
                response = _error("temporarily_unavailable", "The database is not available.", 503)
            response["Access-Control-Allow-Origin"] = "*"
            response["Access-Control-Allow-Headers"] = "Authorization, Content-Type, MCP-Protocol-Version"
            response["Cache-Control"] = "no-store"
            return response

        return serve

    return decorate


def _error(code: str, description: str, status: int = 400) -> JsonResponse:
    return JsonResponse({"error": code, "error_description": description}, status=status)


@_endpoint("GET")
def resource_metadata(request: HttpRequest) -> HttpResponse:
    """RFC 9728."""
    return JsonResponse(
        {
            "resource": audience(request),
            "resource_name": settings.MCP_SERVER_NAME,
            "authorization_servers": [issuer(request)],
            "scopes_supported": list(settings.OAUTH2_PROVIDER["SCOPES"]),
            "bearer_methods_supported": ["header"],
        }
    )


@_endpoint("GET")
def server_metadata(request: HttpRequest) -> HttpResponse:
    """RFC 8414."""
    names = ["authorization", "token", "revocation", *(["registration"] if settings.OAUTH_REGISTRATION else [])]
    return JsonResponse(
        {
            "issuer": issuer(request),
            **{f"{name}_endpoint": issuer(request) + reverse(f"oauth-{name}") for name in names},
            "scopes_supported": list(settings.OAUTH2_PROVIDER["SCOPES"]),
            "response_types_supported": ["code"],
            "grant_types_supported": GRANT_TYPES,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
            "authorization_response_iss_parameter_supported": True,
        }
    )


class _Registration(msgspec.Struct):
    redirect_uris: list[str] = []
    client_name: str | None = None
    grant_types: list[str] | None = None
    token_endpoint_auth_method: Literal["none", "client_secret_basic", "client_secret_post"] | None = None


@_endpoint("POST")
def registration(request: HttpRequest) -> HttpResponse:
    """RFC 7591. The toolkit's own view would register any grant type, and hand out a token that never expires."""
    if not settings.OAUTH_REGISTRATION:
        return _error("access_denied", "Only the operator registers clients here.", 403)
    try:
        asked = msgspec.json.decode(read_body(request, MAX_REGISTRATION_BYTES), type=_Registration)
    except (ValueError, RecursionError, SamovarError):
        return _error("invalid_client_metadata", "Send RFC 7591 metadata as a JSON object of at most 16 KiB.")
    if "authorization_code" not in (asked.grant_types or GRANT_TYPES):
        return _error("invalid_client_metadata", "The only grant is authorization_code, with refresh_token.")
    method = asked.token_endpoint_auth_method or "client_secret_basic"
    try:
        client, secret = register_client(
            asked.client_name or "", asked.redirect_uris, confidential=method != "none", by_itself=True
        )
    except SamovarError as error:
        return _error(error.code, str(error))
    registered: dict[str, Any] = {
        "client_id": client.client_id,
        "client_id_issued_at": int(client.created.timestamp()),
        "client_name": client.name,
        "redirect_uris": asked.redirect_uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    }
    return JsonResponse(
        registered | ({"client_secret": secret, "client_secret_expires_at": 0} if secret else {}), status=201
    )


@_endpoint("POST")
def token(request: HttpRequest) -> HttpResponse:
    if request.POST.get("grant_type") not in GRANT_TYPES:
        return _error("unsupported_grant_type", "Send a form whose grant_type is authorization_code or refresh_token.")
    return _run_toolkit_view(TokenView, request)


@_endpoint("POST")
def revocation(request: HttpRequest) -> HttpResponse:
    return _run_toolkit_view(RevokeTokenView, request)


def _run_toolkit_view(view: Any, request: HttpRequest) -> HttpResponse:
    try:
        if not has_nul(request):
            with transaction.atomic():
                response = view.as_view()(request)
            response["Content-Type"] = "application/json"  # It leaves this out on some errors.
            return response
    except (ValueError, SuspiciousOperation):
        pass  # How oauthlib refuses a query that is badly encoded.
    return _error("invalid_request", "The request is malformed.")


def has_nul(request: HttpRequest) -> bool:
    """The toolkit would pass it to the database, and PostgreSQL refuses it."""
    return any("\0" in value for value in (*request.GET.values(), *request.POST.values()))


class Validator(OAuth2Validator):
    def validate_scopes(self, client_id: str, scopes: list[str], *args: Any, **kwargs: Any) -> bool:
        """What a member may have, and never admin or operator."""
        wanted = set(scopes) - {OFFLINE}
        return all(is_valid(each) and covers(MEMBER, each) for each in wanted)

    def validate_grant_type(self, client_id: str, grant_type: str, *args: Any, **kwargs: Any) -> bool:
        allowed = grant_type in ("authorization_code", "refresh_token")
        return allowed and super().validate_grant_type(client_id, grant_type, *args, **kwargs)

    def validate_refresh_token(self, secret: str, client: Application, request: Any, *args: Any, **kwargs: Any) -> bool:
        # Two renewals with one token take turns, so that the second is seen as a reuse.
        Application.objects.select_for_update(no_key=True).get(pk=client.pk)
        request.repeated_pair = renewals.find_repeated(secret)
        current = request.repeated_pair.refresh_token if request.repeated_pair else secret
        if not super().validate_refresh_token(current, client, request, *args, **kwargs):
            return False
        consent = live_consents(client.client_id, request.user.pk).first()
        try:
            return consent is not None and bool(caller_for_token_id(consent.pk))
        except Unauthenticated:
            return False

    def save_bearer_token(self, token: dict[str, Any], request: Any, *args: Any, **kwargs: Any) -> None:
        """The client is sent ``token`` as this leaves it."""
        if request.grant_type == "refresh_token":
            if request.repeated_pair:
                issued = request.refresh_token_instance.access_token
                seconds = int((issued.expires - timezone.now()).total_seconds())
                token.update(request.repeated_pair._asdict(), scope=issued.scope, expires_in=seconds)
                return
            token.update(renewals.pair_after(request.refresh_token)._asdict())
        super().save_bearer_token(token, request, *args, **kwargs)

    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        """A client's secret is random, so a password hash would only let anybody spend our processor."""
        return constant_time_compare(digest_of(provided_secret), stored_secret)
