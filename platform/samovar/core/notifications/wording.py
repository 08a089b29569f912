"""What a message says. It is plain text for every service, and starts with "Samovar" for their keyword filters."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from django.conf import settings
from django.db.models import Model
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _

from samovar.core.masking import mask
from samovar.core.models import Channel, Event, Notification
from samovar.core.text import printable
from samovar.core.web.address import public_url

LONGEST_LINE = 160
#: WeCom takes 2,048 bytes. The rest is for the heading, and for the count of what is not listed.
LISTED_BYTES = 1500

# Each service has its own mentions and links, and all are made of these.
_LOOKALIKES = {"@": "＠", "<": "‹", ">": "›", "://": "：//", "](": "] (", "www.": "www．"}


class Message(NamedTuple):
    #: Samovar's own words alone, since it becomes a mail's header.
    title: str
    body: str


def plain(text: str) -> str:
    """One short line that mentions nobody, and cannot pass for Samovar's own link."""
    line = " ".join(printable(mask(text[:4000])).split())
    for markup, lookalike in _LOOKALIKES.items():
        line = line.replace(markup, lookalike)
    return line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE - 1]}…"


def console_path(tenant: str, row: Model | None = None) -> str:
    """The page of ``row``, or the home page. It names the tenant, whichever one the present request is in."""
    name, args = (f"{row._meta.app_label}_{row._meta.model_name}_change", [row.pk]) if row else ("index", [])
    return reverse(f"admin:{name}", settings.ROOT_URLCONF, args).replace("/admin/", f"/admin/t/{tenant}/", 1)


def message_of(channel: Channel, notifications: Sequence[Notification]) -> Message:
    """One message, however many they are. Those for which it has no room are counted by kind."""
    with translation.override(channel.language):
        if len(notifications) == 1:
            return Message(_title(channel, Event(notifications[0].event).label), _entry(notifications[0]))
        entries: list[str] = []
        for each in notifications:
            entry = f"{Event(each.event).label}\n{_entry(each)}"
            if len("\n\n".join([*entries, entry]).encode()) > LISTED_BYTES:
                break
            entries.append(entry)
        if rest := Counter(each.event for each in notifications[len(entries) :]):
            counts = [f"{Event(event).label} × {count}" for event, count in rest.items()]
            entries.append("\n".join([_("Also:"), *counts, _home(channel)]))
        return Message(_title(channel, _("%(count)s events") % {"count": len(notifications)}), "\n\n".join(entries))


def trial_message(channel: Channel) -> Message:
    with translation.override(channel.language):
        return Message(_title(channel, _("This is a test message")), _home(channel))


def _title(channel: Channel, words: object) -> str:
    return f"[Samovar · {channel.tenant.slug}] {words}"


def _entry(notification: Notification) -> str:
    return "\n".join(filter(None, [notification.subject, notification.detail, public_url() + notification.path]))


def _home(channel: Channel) -> str:
    return public_url() + console_path(channel.tenant.slug)
