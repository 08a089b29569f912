"""The hub's sweeps."""

from capabilities import calllog, verdicts
from capabilities.limits import idempotency, rate
from capabilities.mcp import mailbox
from capabilities.models import Upstream
from capabilities.oauth import consents
from capabilities.upstreams import account_actions
from capabilities.upstreams.refresh import refresh
from samovar.celery import app, periodic, wake


@periodic(15)
def sweep_approvals() -> None:
    verdicts.sweep()


@periodic(300)
def refresh_upstreams() -> None:
    for upstream_id in Upstream.objects.filter(enabled=True).values_list("pk", flat=True):
        wake(refresh_upstream, upstream_id)  # A task each, so that none waits for a slow one.


@app.task
def refresh_upstream(upstream_id: int) -> None:
    if upstream := Upstream.objects.filter(pk=upstream_id).first():
        refresh(upstream)


@periodic(3600)
def prune() -> None:
    calllog.prune()
    calllog.prune_audit()
    consents.prune()
    account_actions.prune()
    verdicts.prune()
    idempotency.prune()
    rate.prune()
    mailbox.prune()
