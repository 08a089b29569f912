"""REST's door to the identity layer: after authentication, ``request.auth`` is the ``Caller``."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from samovar.core import scopes
from samovar.core.identity import Caller, bearer_secret, caller_for_session, caller_for_token


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Caller] | None:
        if not request.headers.get("Authorization"):
            return None
        return None, caller_for_token(bearer_secret(request._request))

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ConsoleAuthentication(SessionAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Caller] | None:
        signed_in = super().authenticate(request)
        return (signed_in[0], caller_for_session(request._request)) if signed_in else None


class HasScope(BasePermission):
    """Asks for the view's ``read_scope`` or ``write_scope``: admin unless it says otherwise, none if empty."""

    def has_permission(self, request: Request, view: Any) -> bool:
        caller: Any = request.auth
        if not isinstance(caller, Caller):
            return False
        if scope := getattr(view, "read_scope" if request.method in SAFE_METHODS else "write_scope", scopes.ADMIN):
            caller.require(scope)
        return True


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = BearerAuthentication
    name = "bearer"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class ConsoleScheme(OpenApiAuthenticationExtension):
    target_class = ConsoleAuthentication
    name = "session"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "apiKey", "in": "cookie", "name": "samovar_session"}
