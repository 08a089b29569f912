"""Recording that something happened which people should hear of."""

import hashlib
from collections.abc import Callable

from django.db import models
from django.utils import translation

from samovar.core.models import Channel, Event, Notification
from samovar.core.notifications.wording import console_path, plain


def notify(
    event: Event,
    tenant_id: int | None,
    key: object,
    subject: str,
    *,
    page: models.Model | None = None,
    detail: Callable[[], str] = str,
) -> None:
    """Call it in the transaction of the event. It only writes rows, and a ``key`` that comes again is ignored.

    ``tenant_id`` is None for an event of the machine, which concerns every tenant. ``subject`` may be a user's text,
    but no code. The link leads to ``page`` in the console. ``detail`` is called in each channel's language.
    """
    digest = hashlib.sha256(f"{event}:{key}".encode(errors="replace")).hexdigest()
    channels = Channel.objects.all() if tenant_id is None else Channel.objects.filter(tenant=tenant_id)
    untold = channels.exclude(pk__in=_told(channels, digest)).order_by("pk")
    rows = []
    for pk, events, language, tenant in untold.values_list("pk", "events", "language", "tenant__slug"):
        if event in events:
            with translation.override(language):
                words = {"subject": plain(subject), "detail": plain(detail())}
            path = console_path(tenant, page)
            rows.append(Notification(channel_id=pk, key=digest, event=event, path=path, **words))
    Notification.objects.bulk_create(rows, ignore_conflicts=True)


def _told(channels: models.QuerySet[Channel], digest: str) -> models.QuerySet:
    return Notification.objects.filter(channel__in=channels, key=digest).values("channel")
