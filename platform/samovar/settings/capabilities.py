"""The capability hub."""

from typing import Any
from urllib.parse import urlsplit

from samovar.settings import env
from samovar.settings.base import PUBLIC_URL


def _streamable(value: str) -> str:
    if value.upper().replace("-", "_") not in ("STREAMABLE", "STREAMABLE_HTTP"):
        raise ValueError("the only protocol is STREAMABLE (Streamable HTTP), and there is no fallback to SSE")
    return "STREAMABLE"


def _hosts(value: str) -> list[str]:
    entries = value.replace(",", " ").split()
    for entry in entries:
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        if not parts.hostname or parts.port == 0 or parts.path.strip("/") or "*" in parts.hostname.removeprefix("*."):
            raise ValueError("each entry must be host, host:port or *.domain, without a path")
    return entries


MCP_ENABLED = env.flag("SAMOVAR_MCP_ENABLED", False, "Serve `/mcp`. `serve --mcp` sets it.")
MCP_PROTOCOL = env.read(
    "SAMOVAR_MCP_PROTOCOL", "STREAMABLE", "The transport of `/mcp`. Any other value stops start-up.", _streamable
)
MCP_SERVER_NAME = env.text("SAMOVAR_MCP_SERVER_NAME", "samovar", "The name that the hub gives MCP clients.")
MCP_ALLOWED_ORIGINS = env.words(
    "SAMOVAR_MCP_ALLOWED_ORIGINS", "Web origins, beside Samovar's own, whose pages may call `/mcp`."
)
#: Paths that take a bearer token and no cookie. They are served without middleware, by these views.
BARE_VIEWS = dict.fromkeys(["/mcp", "/mcp/"], "capabilities.mcp.http.bare_endpoint")

CAPABILITY_PAGE_SIZE = env.number(
    "SAMOVAR_CAPABILITY_PAGE_SIZE", 1000, "Tools on a page of `tools/list`. Many clients read one page only.", minimum=1
)
CAPABILITY_RATE = env.number(
    "SAMOVAR_CAPABILITY_RATE", 6000, "Tool calls a minute, for a caller whose token names no rate.", minimum=1
)
CAPABILITY_CONCURRENCY = env.number(
    "SAMOVAR_CAPABILITY_CONCURRENCY",
    24,
    "Calls that may wait on an executor at once, in one process of 32 threads. Idle tools share four more.",
    minimum=1,
)
CALL_LOG_DAYS = env.number(
    "SAMOVAR_CALL_LOG_DAYS", 30, "Days for which the call log and settled approvals are kept.", minimum=1
)
CALL_AUDIT_DAYS = env.number(
    "SAMOVAR_CALL_AUDIT_DAYS",
    400,
    "Days for which the audit trail keeps a tool call. Its rows about changes and approvals are kept for good.",
    minimum=1,
)
APPROVAL_HOURS = env.number("SAMOVAR_APPROVAL_HOURS", 24, "How long a call waits for approval.", minimum=1)
UPSTREAM_SESSIONS = env.number(
    "SAMOVAR_UPSTREAM_SESSIONS", 100, "Sessions with one upstream on one machine. The idlest makes room.", minimum=1
)
UPSTREAM_IDLE_MINUTES = env.number(
    "SAMOVAR_UPSTREAM_IDLE_MINUTES", 30, "How long a session with an upstream is kept without a call.", minimum=1
)
#: Processes that `serve` runs beside its web server or its workers, each with the function that is its life.
SERVICES = {"upstreams": "capabilities.upstreams.sessions.server.main"}
#: True in the processes of `serve`.
SERVING = False
UPSTREAM_ALLOWED_HOSTS: list[str] = env.read(
    "SAMOVAR_UPSTREAM_ALLOWED_HOSTS",
    [],
    "Where a tenant's admin may point an upstream or a chat channel: `host`, `host:port` or `*.domain`. "
    "The operator is not limited.",
    _hosts,
)

OAUTH_REGISTRATION = env.flag(
    "SAMOVAR_OAUTH_REGISTRATION", True, "Let MCP clients register themselves. Without it, use `samovar mcp register`."
)
MIGRATION_MODULES = {"oauth2_provider": "capabilities.oauth.migrations"}
# The toolkit's own models. `makemigrations` needs them named.
OAUTH2_PROVIDER_APPLICATION_MODEL = "oauth2_provider.Application"
OAUTH2_PROVIDER_ACCESS_TOKEN_MODEL = "oauth2_provider.AccessToken"
OAUTH2_PROVIDER_REFRESH_TOKEN_MODEL = "oauth2_provider.RefreshToken"
OAUTH2_PROVIDER_ID_TOKEN_MODEL = "oauth2_provider.IDToken"
_GATES = [
    "IMPLICIT_GRANT",
    "PASSWORD_GRANT",
    "PKCE_METHOD",
    "AUTHZ_RESPONSE_ISS",
    "TOKEN_STORAGE",
    "ACCESS_TOKEN_TRANSPORT",
]
_SCOPES = ["capability:*", "memory:read", "memory:write"]
OAUTH2_PROVIDER: dict[str, Any] = {
    "OAUTH2_VALIDATOR_CLASS": "capabilities.oauth.endpoints.Validator",
    "ACCESS_TOKEN_GENERATOR": "capabilities.oauth.registration.new_secret",
    "OIDC_ISS_ENDPOINT": PUBLIC_URL,
    "SCOPES": dict(zip(_SCOPES, _SCOPES, strict=True)),
    "ACCESS_TOKEN_EXPIRE_SECONDS": 3600,
    "REFRESH_TOKEN_EXPIRE_SECONDS": 30 * 24 * 3600,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    "ALLOWED_REDIRECT_URI_SCHEMES": [
        *("https", "http", "cursor", "vscode", "vscode-insiders"),
        *env.words("SAMOVAR_OAUTH_REDIRECT_SCHEMES", "More URI schemes of desktop clients, for OAuth redirects."),
    ],
    "ALLOW_LOCALHOST_LOOPBACK": True,
    **{f"COMPLIANT_BCP_RFC9700_{gate}": True for gate in _GATES},
}
