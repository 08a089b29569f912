from collections.abc import Iterator

from memory_search import indexes
from memory_search.management.reports import counted
from memory_search.models import Session, Source
from memory_search.status import status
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
        yield Finding(Level.TODO, "No sessions are archived yet.", "Add your logs with `samovar sessions add`.")
    for tenant in tenants:
        yield _finding(tenant)


def _finding(tenant: Tenant) -> Finding:
    facts = status(by=caller_for_operator(tenant))
    more = f"`samovar sessions status --tenant {tenant}` says more."
    if facts["degraded"]:
        message = f"{tenant}: {indexes.path_of(tenant.pk)} cannot be used, so the index is kept in memory."
        return Finding(Level.FAILED, message, "Check that disk and that apsw is installed, or `sessions move-index`.")
    if facts["prunedDocs"]:
        message = f"{tenant}: {counted(facts['prunedDocs'], 'old event')} left the index, which is at its budget."
        return Finding(Level.WARNING, message, "Raise SAMOVAR_MEMORY_INDEX_BYTES, then `samovar sessions reindex`.")
    if faults := [problem for problem in facts["problems"] if problem["kind"] != "torn"]:
        return Finding(Level.WARNING, f"{tenant}: {counted(len(faults), 'log')} cannot be read in full.", more)
    state = "being indexed" if facts["building"] else "indexed"
    return Finding(Level.OK, f"{tenant}: {counted(Session.objects.filter(tenant=tenant).count(), 'session')}, {state}.")
