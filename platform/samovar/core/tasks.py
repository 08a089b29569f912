"""The core's sweeps."""

from samovar.celery import periodic
from samovar.core.console import repeats
from samovar.core.notifications import delivery


@periodic(3600)
def prune_notifications() -> None:
    delivery.prune()


@periodic(300)
def prune_submissions() -> None:
    repeats.prune()
