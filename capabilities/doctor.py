from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from django.db import connection
from django.db.models import Max, OuterRef, Subquery
from django.utils.translation import gettext as _

from capabilities.kernel.definitions import Kind
from capabilities.models import CallRecord, Upstream
from capabilities.upstreams.refresh import refresh
from samovar.core.checkup import Finding, Level, check
from samovar.core.models import Tenant


@check("mcp")
def mcp_client() -> Iterator[Finding]:
    newest = CallRecord.objects.by_clients().filter(tenant=OuterRef("pk")).order_by("-pk").values("created_at")[:1]
    if called_at := Tenant.objects.aggregate(last=Max(Subquery(newest)))["last"]:
        yield Finding(Level.OK, _("An MCP client last called a tool at %(time)s UTC.") % {"time": f"{called_at:%F %R}"})
    else:
        hint = _("Run `samovar serve --mcp`, then `samovar token create NAME --scope 'capability:*' --client codex`.")
        yield Finding(Level.TODO, _("No MCP client has called a tool yet."), hint)


@check("upstreams")
def upstreams() -> Iterator[Finding]:
    with ThreadPoolExecutor(8) as pool:
        tried = list(pool.map(_refresh_in_thread, Upstream.objects.filter(enabled=True)))
    if not tried:
        yield Finding(Level.OK, _("No upstream is enabled."))
    yield from map(_finding, tried)


def _finding(upstream: Upstream) -> Finding:
    named = {"name": upstream.name}
    if upstream.error:
        return Finding(Level.FAILED, upstream.error, _("Mend it, or run `samovar upstream disable %(name)s`.") % named)
    if waiting := upstream.tools.awaiting_review().count():
        message = _("%(name)s answers; %(count)s new or changed tools wait for review.") % {**named, "count": waiting}
        return Finding(Level.WARNING, message, _("See `samovar upstream show %(name)s`, then `accept`.") % named)
    served = upstream.tools.served().filter(kind=Kind.TOOL).count()
    return Finding(Level.OK, _("%(name)s answers, and serves %(count)s tools.") % {**named, "count": served})


def _refresh_in_thread(upstream: Upstream) -> Upstream:
    try:
        return refresh(upstream)
    finally:
        connection.close()
