"""The order of the queue: what people asked for, oldest first, and then the automatic work, oldest first."""

from django.db.models import OuterRef, Q

from gitea_agent.models import AUTOMATIC

ASKED = ~Q(way__in=AUTOMATIC)


def of_kind(*, automatic: bool) -> Q:
    return ~ASKED if automatic else ASKED


def ahead_of(task_id: int | OuterRef, *, automatic: bool) -> Q:
    older = Q(pk__lt=task_id)
    return older | ASKED if automatic else older & ASKED
