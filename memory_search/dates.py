"""Times as people type and read them. Events keep theirs in milliseconds."""

import re
from datetime import UTC, date, datetime, timedelta

from memory_search.events import LAST_TIME
from samovar.core.errors import SamovarError

_AGO = re.compile(r"([0-9]{1,4}) ?([hdw])", re.IGNORECASE)
_DAY = re.compile(r"([0-9]{4})(?:[-/.年]([0-9]{1,2})[-/.月]([0-9]{1,2})日?|([0-9]{2})([0-9]{2}))")
_HOURS = {"h": 1, "d": 24, "w": 168}


def parse_time(text: str, *, end: bool = False) -> int | None:
    """A day, an ISO time, or a while ago such as ``7d``; in UTC unless it says otherwise. A day's ``end`` is in it."""
    if not (text := text.strip()):
        return None
    try:
        if ago := _AGO.fullmatch(text):
            when = datetime.now(UTC) - timedelta(hours=int(ago[1]) * _HOURS[ago[2].lower()])
        elif day := _DAY.fullmatch(text):
            start = date(*(int(part) for part in day.groups() if part))
            when = datetime.combine(start + timedelta(days=end), datetime.min.time(), UTC)
        else:
            when = datetime.fromisoformat(text.upper())
        return min(max(int(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * 1000), 0), LAST_TIME + 1)
    except (ValueError, OverflowError):
        hint = "Put the year first, as in 2026-03-01 or 2026-03-01T09:00+08:00, or say how long ago: 12h, 7d, 4w."
        raise SamovarError("invalid_date", f"{text[:40]!r} is not a date.", hint=hint) from None


def to_datetime(time: int | None) -> datetime | None:
    return datetime.fromtimestamp(time / 1000, UTC) if time else None


def format_time(time: int | None) -> str:
    return when.strftime("%Y-%m-%d %H:%M") if (when := to_datetime(time)) else ""
