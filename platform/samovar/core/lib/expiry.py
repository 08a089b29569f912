"""When something ends, as people type it."""

import re
from argparse import ArgumentTypeError
from datetime import UTC, datetime, timedelta

from django.utils import timezone
from django.utils.translation import gettext as _

from samovar.core.errors import SamovarError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def expiry(text: str) -> datetime:
    """An argparse type: a span from now, such as ``30d``, or an ISO date or time, in UTC unless it says otherwise."""
    try:
        if span := re.fullmatch(r"([0-9]+) ?([smhdw])", text.strip().lower()):
            return timezone.now() + timedelta(**{_UNITS[span[2]]: int(span[1])})
        moment = datetime.fromisoformat(text.strip().upper().replace("/", "-"))
    except (ValueError, OverflowError):
        raise ArgumentTypeError("give a span such as 90m, 12h or 30d, or a date such as 2030-01-31") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def check_future(moment: datetime | None) -> None:
    if moment and moment <= timezone.now():
        raise SamovarError("already_expired", _("The expiry is in the past."), hint=_("Give a later one."))
