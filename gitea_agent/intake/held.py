"""Telling the asker of a held request that it waits, or was turned down.

Nobody has vouched for the asker. So the bot repeats none of their words, pings nobody, and says only so much in a day.
"""

from datetime import timedelta

from django.utils import timezone

from gitea_agent.effects import outbox
from gitea_agent.messages import notices
from gitea_agent.models import Repository
from gitea_agent.triggers import Trigger

WAITS, TURNED_DOWN = "request_waits", "request_turned_down"
#: Of each of the two notices, in a repository, within ``PERIOD``. An asker gets one for each issue.
MOST_FOR_AN_ASKER = 3
MOST_FOR_ALL = 20
PERIOD = timedelta(days=1)


def tell(repository: Repository, trigger: Trigger, notice: str) -> bool:
    """Whether it is said. The caller holds the repository's lock, so the counts are exact."""
    number, askers = trigger.subject.number, f"{notice}:{trigger.sender.id}:"
    # A range uses the index of keys, where a prefix would read every write that the bot has made in the repository.
    ever = repository.effects.filter(key__range=(notice, f"{notice}z")).order_by()
    said = list(ever.filter(created_at__gt=timezone.now() - PERIOD).values_list("key", "number"))
    told_on = [where for key, where in said if key.startswith(askers)]
    if number in told_on or len(told_on) >= MOST_FOR_AN_ASKER or len(said) >= MOST_FOR_ALL:
        return False
    text = notices.say(repository.language, notice, name=notices.code(trigger.sender.login))
    outbox.notify(repository, number, askers + trigger.key, text)
    return True
