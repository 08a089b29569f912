from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from capabilities.admin import connections
from capabilities.api import approvals, calls, catalogue, clients, grants, tokens, upstreams
from capabilities.mcp.http import endpoint
from capabilities.oauth import endpoints
from capabilities.oauth.pages import consent

router = SimpleRouter()
router.register("capabilities", catalogue.CapabilityViewSet, basename="capability")
router.register("calls", calls.CallViewSet)
router.register("tokens", tokens.TokenViewSet)
router.register("profiles", grants.ProfileViewSet)
router.register("groups", grants.GroupViewSet)
router.register("grants", grants.GrantViewSet)
router.register("upstreams", upstreams.UpstreamViewSet)
router.register("upstream-tools", upstreams.UpstreamToolViewSet)
router.register("approvals", approvals.ApprovalViewSet)
router.register("oauth-clients", clients.OAuthClientViewSet, basename="oauth-client")

urlpatterns = [
    re_path(r"^mcp/?$", endpoint, name="mcp"),
    path("api/v1/", include(router.urls)),
    path(".well-known/oauth-protected-resource/mcp", endpoints.resource_metadata),
    path(".well-known/oauth-protected-resource", endpoints.resource_metadata),
    path(".well-known/oauth-authorization-server", endpoints.server_metadata),
    path("oauth/authorize", consent, name="oauth-authorization"),
    path("oauth/token", endpoints.token, name="oauth-token"),
    path("oauth/revoke", endpoints.revocation, name="oauth-revocation"),
    path("oauth/register", endpoints.registration, name="oauth-registration"),
    path("oauth/callback/<slug:tenant>/<path:rest>", connections.callback),
]
