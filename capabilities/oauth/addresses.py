"""The names under which the hub is known to OAuth clients."""

from django.conf import settings
from django.http import HttpRequest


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
