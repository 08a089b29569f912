from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from django.db import connection
from django.db.models import Max, OuterRef, Subquery

from capabilities.models import CallRecord, Upstream
from capabilities.upstreams.refresh import refresh
from samovar.core.checkup import Finding, Level, check
from samovar.core.models import Tenant


@check("mcp")
def mcp_client() -> Iterator[Finding]:
    newest = CallRecord.objects.by_clients().filter(tenant=OuterRef("pk")).order_by("-pk").values("created_at")[:1]
    if called_at := Tenant.objects.aggregate(last=Max(Subquery(newest)))["last"]:
        yield Finding(Level.OK, f"An MCP client last called a tool at {called_at:%F %R} UTC.")
    else:
        hint = "Run `samovar serve --mcp`, then `samovar token create NAME --scope 'capability:*' --client codex`."
        yield Finding(Level.TODO, "No MCP client has called a tool yet.", hint)


@check("upstreams")
def upstreams() -> Iterator[Finding]:
    with ThreadPoolExecutor(8) as pool:
        tried = list(pool.map(_try, Upstream.objects.filter(enabled=True)))
    if not tried:
        yield Finding(Level.OK, "No upstream is enabled.")
    for upstream in tried:
        if upstream.error:
            yield Finding(Level.FAILED, upstream.error, f"Mend it, or run `samovar upstream disable {upstream}`.")
        elif waiting := upstream.tools.awaiting_review().count():
            message = f"{upstream} answers; {waiting} new or changed tools wait for review."
            yield Finding(Level.WARNING, message, f"See `samovar upstream show {upstream}`, then `accept`.")
        else:
            yield Finding(Level.OK, f"{upstream} answers, and serves {upstream.tools.served().count()} tools.")


def _try(upstream: Upstream) -> Upstream:
    try:
        return refresh(upstream)
    finally:
        connection.close()
