from django.db.models import Count, Q, QuerySet, Sum

from capabilities.kernel import clock
from capabilities.models import Approval, CallTotal, Upstream
from samovar.core.gauges import Rows, metric
from samovar.core.models import Tenant


@metric("tool_calls_total", "tenant", "capability", "outcome", help="Tool calls. It starts from 0 each month.")
def calls() -> Rows:
    return _this_month().values_list("tenant__slug", "capability", "outcome").annotate(Sum("calls"))


@metric("tool_call_seconds_total", "tenant", "capability", help="Time spent in them. It starts from 0 each month.")
def call_seconds() -> Rows:
    return _this_month().values_list("tenant__slug", "capability").annotate(seconds=Sum("duration_ms") / 1000)


@metric("approvals_pending", "tenant", help="Calls that wait for a person.")
def pending_approvals() -> Rows:
    pending = dict(Approval.objects.filter(state=Approval.State.PENDING).values_list("tenant").annotate(Count("pk")))
    return [(slug, pending.get(pk, 0)) for pk, slug in Tenant.objects.values_list("pk", "slug")]


@metric("upstream_up", "tenant", "upstream", help="1 if an enabled upstream answered when it was last asked.")
def upstreams() -> Rows:
    enabled = Upstream.objects.filter(enabled=True).order_by()
    return enabled.values_list("tenant__slug", "name").annotate(up=Count("pk", filter=Q(error="")))


def _this_month() -> QuerySet[CallTotal]:
    """Prometheus copes with a counter that starts again, but not with one that loses its oldest hours to pruning."""
    start = clock.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    return CallTotal.objects.filter(tenant__in=Tenant.objects.all(), hour__gte=start)
