from capabilities.admin import approvals, calls, grants, tokens, upstreams  # noqa: F401
