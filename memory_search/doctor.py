from collections.abc import Iterator

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from memory_search.models import Session, Source
from memory_search.search.status import read_status
from samovar.core.checkup import Finding, Level, check
from samovar.core.identity import caller_for_operator
from samovar.core.models import Tenant


@check("sessions")
def sessions() -> Iterator[Finding]:
    tenants = [
        tenant
        for tenant in Tenant.objects.all()
        if Session.objects.filter(tenant=tenant).exists() or Source.objects.filter(tenant=tenant).exists()
    ]
    if not tenants:
        yield Finding(Level.TODO, _("No sessions are archived yet."), _("Add your logs with `samovar sessions add`."))
    for tenant in tenants:
        yield _finding(tenant)


def _finding(tenant: Tenant) -> Finding:
    status = read_status(by=caller_for_operator(tenant))

    def finding(level: Level, message: str, hint: str = "", count: int = 0) -> Finding:
        values = {"tenant": tenant, "path": status.db_path, "count": f"{count:,}"}
        return Finding(level, f"{tenant}: {message % values}", hint % values)

    if status.degraded:
        message = _("%(path)s cannot be used, so the index is kept in memory.")
        hint = _("Check that disk and that apsw is installed, or `sessions move-index`.")
        return finding(Level.FAILED, message, hint)
    if count := status.pruned_docs:
        message = ngettext(
            "%(count)s old event left the index, which is at its budget.",
            "%(count)s old events left the index, which is at its budget.",
            count,
        )
        hint = _("Raise SAMOVAR_MEMORY_INDEX_BYTES, then `samovar sessions reindex`.")
        return finding(Level.WARNING, message, hint, count)
    if count := sum(problem.kind != "torn" for problem in status.problems):
        message = ngettext("%(count)s log cannot be read in full.", "%(count)s logs cannot be read in full.", count)
        return finding(Level.WARNING, message, _("`samovar sessions status --tenant %(tenant)s` says more."), count)
    count = Session.objects.filter(tenant=tenant).count()
    if status.building:
        message = ngettext("%(count)s session, being indexed.", "%(count)s sessions, being indexed.", count)
    else:
        message = ngettext("%(count)s session, indexed.", "%(count)s sessions, indexed.", count)
    return finding(Level.OK, message, count=count)
