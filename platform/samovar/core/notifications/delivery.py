"""Sending what waits: by one worker at a time for a channel, and with no transaction open."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone, translation

from samovar.core.errors import SamovarError
from samovar.core.models import Channel, Notification
from samovar.core.notifications import addresses, chat, mail
from samovar.core.notifications.wording import Message, message_of

logger = logging.getLogger(__name__)

State = Notification.State
#: Between two messages to a channel. What happens meanwhile goes into one message.
PAUSE = timedelta(seconds=15)
LONGEST_PAUSE = timedelta(minutes=10)
LEASE = timedelta(minutes=2)
GIVE_UP_AFTER = timedelta(days=1)
#: Longer than the longest period that a key names, which is a budget's month.
KEEP = timedelta(days=35)
MOST_IN_A_MESSAGE = 5000


def due() -> QuerySet[Channel]:
    now, waiting = timezone.now(), Notification.objects.filter(state=State.WAITING)
    free = Channel.objects.filter(Q(held_until=None) | Q(held_until__lte=now), next_at__lte=now)
    return free.filter(pk__in=waiting.values("channel"))


def deliver(channel_id: int) -> None:
    until = timezone.now() + LEASE
    if not due().filter(pk=channel_id).update(held_until=until):
        return
    held = Channel.objects.filter(pk=channel_id, held_until=until)
    if (channel := held.select_related("tenant").first()) is None:
        return
    waiting = channel.notifications.filter(state=State.WAITING)
    if dropped := waiting.filter(created_at__lt=timezone.now() - GIVE_UP_AFTER).update(state=State.DROPPED):
        logger.warning("gave up on %s notifications for channel %s", dropped, channel_id)
    if not (batch := list(waiting.order_by("pk")[:MOST_IN_A_MESSAGE])):
        held.update(held_until=None)
        return
    try:
        with translation.override(channel.language):
            send(channel, message_of(channel, batch))
    except SamovarError as error:
        logger.warning("could not notify channel %s: %s", channel_id, error.message)
        pause = min(PAUSE * 2 ** min(channel.failures, 10), LONGEST_PAUSE)
        held.update(held_until=None, next_at=timezone.now() + pause)
    else:
        with transaction.atomic():
            waiting.filter(pk__in=[each.pk for each in batch]).update(state=State.SENT)
            held.update(held_until=None, next_at=timezone.now() + PAUSE)


def send(channel: Channel, message: Message) -> None:
    """Send now, and note on the channel how it went."""
    row = Channel.objects.filter(pk=channel.pk)
    try:
        addresses.check_allowed(channel)
        (mail.post if channel.service == Channel.Service.MAIL else chat.post)(channel, message)
    except SamovarError as error:
        row.update(failures=F("failures") + 1, failed_at=timezone.now(), last_error=str(error))
        raise
    row.update(failures=0, sent_at=timezone.now())


def prune() -> None:
    Notification.objects.filter(created_at__lt=timezone.now() - KEEP).delete()
