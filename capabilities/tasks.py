"""The hub's sweeps."""

from capabilities import calllog, idempotency, ratelimit
from capabilities.approvals import decisions
from samovar.celery import periodic


@periodic(15)
def sweep_approvals() -> None:
    decisions.sweep()


@periodic(3600)
def prune() -> None:
    calllog.prune()
    decisions.prune()
    idempotency.prune()
    ratelimit.prune()
