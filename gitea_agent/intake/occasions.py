"""What a pull request's timeline tells automatic review: what happened, and whether a person did it."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gitea_agent.forge.objects import Comment, Pull, User

#: However steadily somebody pushes, a review waits no longer than this many settle times.
MOST_SETTLE_TIMES = 10
#: Gitea's default prefixes. It does not tell which a server has.
_DRAFT = re.compile(r"WIP:|\[WIP\]", re.IGNORECASE)
_BOTS_NAME = re.compile(r"(.*[-_.])?bot|.*\[bot\]|bot[-_.].*|renovate(bot)?|dependabot", re.IGNORECASE)
#: At the start of a line, so not in a person's quote of it.
_MARKER = re.compile(r"^<!-- samovar:", re.MULTILINE)
_ACTIONS = {"pull_push": "pushed", "reopen": "reopened"}


class Occasion(NamedTuple):
    id: int
    action: str
    by: User
    at: datetime


class _Push(Struct):
    commit_ids: list[str] | None = None
    is_force_push: bool = False


def occasions_in(pull: Pull, timeline: list[Comment], *, was_draft: bool) -> list[Occasion]:
    """Oldest first."""
    found = [Occasion(0, "opened", pull.author, pull.created_at)] if pull.created_at else []
    for entry in sorted(timeline, key=lambda each: each.id):
        left_draft = was_draft or (_DRAFT.match(entry.old_title) and not _DRAFT.match(entry.new_title))
        action = "left_draft" if entry.type == "change_title" and left_draft else _ACTIONS.get(entry.type)
        if action and entry.created_at:
            found.append(Occasion(entry.id, action, entry.author, entry.created_at))
    return found


def settled_at(occasions: list[Occasion], settle: timedelta) -> datetime:
    times = [each.at for each in occasions]
    return min(max(times) + settle, min(times) + settle * MOST_SETTLE_TIMES)


def pusher_of(pull: Pull, timeline: list[Comment]) -> User | None:
    """Of the head. Gitea records a push a moment after it shows the head, and never one to a closed pull request."""
    for entry in sorted((each for each in timeline if each.is_push), key=lambda each: -each.id):
        with suppress(msgspec.DecodeError):
            push = msgspec.json.decode(entry.body, type=_Push)
            commits = push.commit_ids or []
            if pull.head.sha in (commits[-1:] if push.is_force_push else commits):  # that lists the old head too
                return entry.author
    return None


def is_a_bot(user: User, pull: Pull, timeline: list[Comment], known: Collection[int]) -> bool:
    """Gitea does not say. Another Samovar shows by the markers in what it writes, and other bots by their names."""
    if user.is_bot or user.id < 0 or user.id in known or _BOTS_NAME.fullmatch(user.login):
        return True
    written: list[Pull | Comment] = [pull, *timeline]
    return any(each.author.id == user.id and _MARKER.search(each.body) for each in written)
