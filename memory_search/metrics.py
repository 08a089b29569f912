from django.conf import settings
from django.db.models import Count, F, Sum

from memory_search.archive import collect
from memory_search.indexing import sync
from memory_search.indexing.files import IndexFailed
from memory_search.models import Archive, Session
from samovar.core.gauges import Rows, metric


@metric("sessions", "tenant", help="Sessions in the archive.")
def sessions() -> Rows:
    return Session.objects.values_list("tenant__slug").annotate(Count("pk"))


@metric("index_lag_sessions", "host", "tenant", help="Sessions in which this machine's index is behind the archive.")
def index_lag() -> Rows:
    for tenant_id, slug in Archive.objects.values_list("tenant", "tenant__slug"):
        try:
            behind = sync.lag(tenant_id)
        except IndexFailed:
            behind = Session.objects.filter(tenant=tenant_id).count()
        yield settings.HOST_ID, slug, behind


@metric("log_unread_bytes", "host", help="Bytes of a machine's session logs that are not archived yet.")
def unread_logs() -> Rows:
    unread = dict(collect.unread().values_list("host").annotate(left=Sum(F("size") - F("offset"))))
    return [(host, max(left, 0)) for host, left in ({settings.HOST_ID: 0} | unread).items()]
