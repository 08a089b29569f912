"""The issues and pull requests that a request links to."""

import re
from contextlib import suppress
from typing import NamedTuple

from gitea_agent.forge.issues import Details
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Repository, Task
from gitea_agent.run.asker import Asker
from gitea_agent.triggers import trigger_from
from samovar.core.text import printable

MOST_NAMED = 10
# Any other address is matched too, so that its fragment is not taken for a number.
_REFERENCE = re.compile(
    r"(?P<url>https?://[\w.:/%~-]{1,500}?)/(?:issues|pulls?)/(?P<page>\d{1,18})\b[\w/?=&#-]*"
    r"|https?://[!#-'*-;=?-Z_a-~]+"
    r"|(?<![\w&/.-])(?P<name>[\w.-]{1,100}/[\w.-]{1,100})?[#!](?P<number>\d{1,18})\b",
    re.ASCII,
)


class References(NamedTuple):
    numbers: list[int]
    #: Those into other repositories, as they were written.
    foreign: list[str]


def references_in(text: str, repository: Repository) -> References:
    own = {"", repository.name, repository.url, f"{repository.instance.url}/{repository.name}"}
    own = {each.lower() for each in own}
    numbers, foreign = [], []
    for found in _REFERENCE.finditer(text):
        if number := int(found["page"] or found["number"] or 0):
            if (found["url"] or found["name"] or "").lower() in own:
                numbers.append(number)
            else:
                foreign.append(found[0][:200])
    return References(list(dict.fromkeys(numbers)), list(dict.fromkeys(foreign)))


def describe(task: Task) -> str:
    """A line for each, first those of the request itself and then those of the description. Empty if there is none."""
    trigger = trigger_from(task.trigger)
    numbers, foreign = references_in(
        f"{trigger.text}\n{trigger.subject.title}\n{trigger.subject.body}", task.repository
    )
    numbers = [number for number in numbers if number not in (task.number, task.conversation.number)]
    asker, lines = Asker(Forge(task.repository), task), []
    with suppress(Failure):  # a title is not worth the turn
        for number in numbers[:MOST_NAMED]:
            issue = asker.find(number)
            lines.append(headline(issue) if issue else f"#{number}: not found")
    if rest := numbers[len(lines) :]:
        lines.append(f"Not looked up: {', '.join(f'#{number}' for number in rest[:100])}")
    lines += [f"{each}: in another repository, so it cannot be read" for each in foreign[:MOST_NAMED]]
    return "\n".join(lines)


def headline(issue: Details) -> str:
    return f"#{issue.number} ({issue.status} {'pull request' if issue.is_pull else 'issue'}): {printable(issue.title)}"
