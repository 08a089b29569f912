"""How long the records of deliveries and of turns are kept."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from gitea_agent.intake.admission import UNDECIDED
from gitea_agent.intake.rights import RECENT
from gitea_agent.models import Check, Delivery, ReviewRecord, SeenJob, SeenPush, SeenRight, SeenRun, Step, WatchedPull

STEPS_KEPT = timedelta(days=90)
REVIEWS_KEPT = timedelta(days=365)


def delete_old_rows() -> None:
    now = timezone.now()
    old = Delivery.objects.filter(created_at__lt=now - timedelta(days=settings.DELIVERY_DAYS))
    old.exclude(outcome__in=UNDECIDED).delete()
    ReviewRecord.objects.filter(updated_at__lt=now - REVIEWS_KEPT).delete()
    WatchedPull.objects.filter(closed_at__lt=now - REVIEWS_KEPT).delete()
    SeenRight.objects.filter(seen_at__lt=now - RECENT).delete()
    SeenJob.objects.filter(seen_at__lt=now - STEPS_KEPT).delete()
    SeenPush.objects.filter(seen_at__lt=now - STEPS_KEPT).delete()
    SeenRun.objects.filter(seen_at__lt=now - STEPS_KEPT).delete()
    Step.objects.filter(created_at__lt=now - STEPS_KEPT).delete()
    Check.objects.filter(created_at__lt=now - STEPS_KEPT).delete()
