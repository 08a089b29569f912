"""The capability hub."""

from samovar.settings import env


def _streamable(value: str) -> str:
    if value.upper().replace("-", "_") not in ("STREAMABLE", "STREAMABLE_HTTP"):
        raise ValueError("the only protocol is STREAMABLE (Streamable HTTP), and there is no fallback to SSE")
    return "STREAMABLE"


MCP_ENABLED = env.flag("SAMOVAR_MCP_ENABLED", False, "Serve `/mcp`. `serve --mcp` sets it.")
MCP_PROTOCOL = env.read(
    "SAMOVAR_MCP_PROTOCOL", "STREAMABLE", "The transport of `/mcp`. Any other value stops start-up.", _streamable
)
MCP_SERVER_NAME = env.text("SAMOVAR_MCP_SERVER_NAME", "samovar", "The name that the hub gives MCP clients.")
MCP_ALLOWED_ORIGINS = env.words(
    "SAMOVAR_MCP_ALLOWED_ORIGINS", "Web origins, beside Samovar's own, whose pages may call `/mcp`."
)
#: Paths that take a bearer token and no cookie. They are served without middleware, by these views.
BARE_VIEWS = {"/mcp": "capabilities.mcp.http.endpoint", "/mcp/": "capabilities.mcp.http.endpoint"}

CAPABILITY_PAGE_SIZE = env.number(
    "SAMOVAR_CAPABILITY_PAGE_SIZE", 1000, "Tools on a page of `tools/list`. Many clients read one page only.", minimum=1
)
CAPABILITY_RATE = env.number(
    "SAMOVAR_CAPABILITY_RATE", 6000, "Tool calls a minute, for a caller whose token names no rate.", minimum=1
)
CAPABILITY_CONCURRENCY = env.number(
    "SAMOVAR_CAPABILITY_CONCURRENCY",
    24,
    "Calls that may wait on an executor at once, in one process. The rest of its 32 threads stay free.",
    minimum=1,
)
CAPABILITY_LANE_CONCURRENCY = env.number(
    "SAMOVAR_CAPABILITY_LANE_CONCURRENCY", 16, "Of those, the most for one capability or upstream.", minimum=1
)
CALL_LOG_DAYS = env.number(
    "SAMOVAR_CALL_LOG_DAYS", 30, "Days for which the call log and settled approvals are kept.", minimum=1
)
APPROVAL_HOURS = env.number("SAMOVAR_APPROVAL_HOURS", 24, "How long a call waits for approval.", minimum=1)
UPSTREAM_ALLOWED_HOSTS = env.words(
    "SAMOVAR_UPSTREAM_ALLOWED_HOSTS",
    "Where a tenant's admin may point an upstream: `host`, `host:port` or `*.domain`. The operator is not limited.",
)
