"""The usual kinds of cron line, in the reader's language."""

import re

from django.utils.dates import WEEKDAYS
from django.utils.translation import gettext as _

_DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]


def in_words(cron: str) -> str:
    """Empty for a line that would be harder to read in words than it is."""
    for number, name in enumerate(_DAYS):
        cron = re.sub(name, str(number), cron, flags=re.IGNORECASE)
    if not (line := re.fullmatch(r"(\d\d?) (\*|\d\d?) (\*|\d\d?) \* (\*|[0-7](?:[,-][0-7])*)", " ".join(cron.split()))):
        return ""
    minute, hour, day, weekdays = line.groups()
    if hour == "*":
        return _("every hour, at minute %(minute)s") % {"minute": int(minute)} if day == weekdays == "*" else ""
    time = f"{int(hour):02}:{int(minute):02}"
    if day == weekdays == "*":
        return _("every day at %(time)s") % {"time": time}
    if weekdays == "*":
        return _("on day %(day)s of every month at %(time)s") % {"day": int(day), "time": time}
    if day != "*":
        return ""
    spans = [[int(each) for each in span.split("-")] for span in weekdays.split(",")]
    numbers = sorted({(each - 1) % 7 for span in spans for each in range(span[0], span[-1] + 1)})
    days = ", ".join(str(WEEKDAYS[each]) for each in numbers)
    return _("every %(days)s at %(time)s") % {"days": days, "time": time} if days else ""
