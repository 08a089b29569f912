"""What an admin does with a channel, through any door."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from samovar.core import scopes
from samovar.core.audit import Hidden, audit, snapshot
from samovar.core.errors import Conflict, NotFound, SamovarError
from samovar.core.identity import Caller
from samovar.core.models import AuditEvent, Channel, Event, Notification, Tenant
from samovar.core.notifications import addresses, delivery
from samovar.core.notifications.wording import trial_message
from samovar.core.text import storable

MOST_CHANNELS = 20
MOST_TESTS_A_MINUTE = 10
_SIGNED = (Channel.Service.FEISHU, Channel.Service.DINGTALK)
_SETTINGS = ["name", "service", "address", "signing_secret", "host", "set_by_operator", "events", "language"]


class TooManyTests(SamovarError):
    status = 429


def find_channel(name: str, *, by: Caller) -> Channel:
    if channel := Channel.objects.filter(tenant=by.tenant_id, name=storable(name)).first():
        return channel
    raise NotFound("not_found", _("No notification channel has that name."), hint="See `samovar notify list`.")


@transaction.atomic
def save_channel(
    channel: Channel | None,
    *,
    by: Caller,
    name: str | None = None,
    address: str | None = None,
    signing_secret: str | None = None,
    events: Sequence[str] | None = None,
    language: str | None = None,
) -> Channel:
    """Add a channel, or change what is given of one. A new address loses the signing secret of the old one."""
    by.require(scopes.ADMIN)
    Tenant.objects.select_for_update(no_key=True).get(pk=by.tenant_id)  # so that the checks against the others hold
    ours, is_new = Channel.objects.filter(tenant=by.tenant_id), channel is None
    channel = Channel(tenant_id=by.tenant_id) if channel is None else ours.get(pk=channel.pk)
    before = {field: getattr(channel, field) for field in _SETTINGS}
    told = _as_audited(channel)
    if is_new or address is not None:
        channel.service, channel.address, channel.host = addresses.recognise((address or "").strip())
        channel.signing_secret, channel.set_by_operator = "", by.has(scopes.OPERATOR)
        addresses.check_allowed(channel)
    chosen = None if events is None else list(dict.fromkeys(events))
    given = {"name": name, "signing_secret": signing_secret, "events": chosen, "language": language}
    for field, value in given.items():
        if value is not None:
            setattr(channel, field, value)
    _check(channel, list(ours.exclude(pk=channel.pk)))
    changed = [field for field in _SETTINGS if getattr(channel, field) != before[field]]
    channel.next_at = timezone.now()  # What waits need not sit out the pause after a failure that is now mended.
    channel.save(update_fields=None if is_new else [*changed, "next_at"])
    channel.notifications.filter(state=Notification.State.WAITING).exclude(event__in=channel.events).delete()
    about: dict[str, Any] = {"by": by, "host": channel.host, "changed": changed}
    if is_new:
        audit("channel.added", channel, **about)
    elif changed:
        audit("channel.changed", channel, before=told, after=_as_audited(channel), **about)
    return channel


def _as_audited(channel: Channel) -> dict[str, Any]:
    secrets = {"address": Hidden(channel.address), "signing_secret": Hidden(channel.signing_secret)}
    return snapshot(channel, "name", "host", "events", "language") | secrets


@transaction.atomic
def remove_channel(channel: Channel, *, by: Caller) -> None:
    by.require(scopes.ADMIN)
    audit("channel.deleted", channel, by=by, host=channel.host)
    channel.delete()


def send_test(channel: Channel, *, by: Caller) -> None:
    """Raises what the service said, if it did not take the message."""
    by.require(scopes.ADMIN)
    tests = AuditEvent.objects.filter(tenant=by.tenant_id, action="channel.tested")
    if tests.filter(created_at__gt=timezone.now() - timedelta(minutes=1)).count() >= MOST_TESTS_A_MINUTE:
        raise TooManyTests("too_many_tests", _("Too many test messages were sent. Wait a minute."), retryable=True)
    audit("channel.tested", channel, by=by)
    delivery.send(channel, trial_message(channel))
    Channel.objects.filter(pk=channel.pk).update(next_at=timezone.now())


def _check(channel: Channel, others: list[Channel]) -> None:
    if not re.fullmatch(r"\w[\w .-]{0,63}", channel.name):
        raise SamovarError("invalid_name", _("A channel's name is up to 64 letters, digits, spaces, dots and hyphens."))
    if channel.signing_secret and channel.service not in _SIGNED:
        raise SamovarError("invalid_signing_secret", _("Only Feishu and DingTalk have a signing secret."))
    if not re.fullmatch("[!-~]{0,200}", channel.signing_secret):
        raise SamovarError("invalid_signing_secret", _("Paste the signing secret exactly as the chat tool shows it."))
    for field, values, known in (
        ("events", channel.events, Event.values),
        ("language", [channel.language], list(dict(settings.LANGUAGES))),
    ):
        if not set(values) <= set(known):
            raise SamovarError(f"invalid_{field}", _("Choose from: %(known)s.") % {"known": ", ".join(known)})
    if any(other.name == channel.name for other in others):
        raise Conflict("name_taken", _("Another channel has this name."))
    if twin := next((other for other in others if other.address == channel.address), None):
        raise Conflict("address_taken", _("The channel %(name)s already has this address.") % {"name": twin.name})
    if len(others) >= MOST_CHANNELS:
        raise Conflict("too_many_channels", _("A tenant can have %(most)s channels.") % {"most": MOST_CHANNELS})
