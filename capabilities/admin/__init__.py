from capabilities.admin import approvals, calls, clients, grants, tokens, upstreams  # noqa: F401
