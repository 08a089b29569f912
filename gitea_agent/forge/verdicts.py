"""What CI says of a pull request's head, beside what it says of the base."""

import re
from datetime import datetime
from typing import NamedTuple

from gitea_agent.forge import actions
from gitea_agent.forge.actions import Status
from gitea_agent.forge.objects import Pull
from gitea_agent.forge.repository import Forge

#: Those of any Samovar, so that one bot never mends another's.
_OWN = "samovar/"
#: A job that did not run to its end is reported as a failure, and only these words tell it apart.
_NOT_RUN = re.compile(
    r"(?:has been|(?:the )?(?:pipeline|build|job) was) (?:cancell?ed|skipped|killed|rejected|declined)\.?",
    re.IGNORECASE,
)
_EVENT_OF_ACTIONS = re.compile(r" \((?:push|pull_request\w*)\)$")
#: As in ci/woodpecker/pr/test and continuous-integration/drone/push.
_EVENT_IN_A_PATH = re.compile(r"/(?:push|pr|pull_request|manual|cron)(?=/|$)")


class Verdict(NamedTuple):
    #: The failures that are the head's own, and those that the base has too.
    failed: list[Status]
    inherited: list[Status]
    #: A job still runs on the head, or one that failed there still runs on the base.
    is_partial: bool
    changed_at: datetime | None


def of(forge: Forge, pull: Pull, commit: str) -> Verdict:
    """The base is both its branch as it is now, and the commit at which the pull request left it."""
    statuses = _of_ci(forge, commit)
    red = [each for each in statuses if _has_failed(each)]
    bases = {pull.base.sha, pull.merge_base} - {"", commit} if red else set()
    of_the_base = [each for base in bases for each in _of_ci(forge, base)]
    broken = {job_name(each.context) for each in of_the_base if _has_failed(each)}
    undecided = {job_name(each.context) for each in of_the_base if each.status == "pending"}
    failed = [each for each in red if job_name(each.context) not in broken]
    return Verdict(
        failed,
        [each for each in red if each not in failed],
        any(each.status == "pending" for each in statuses) or any(job_name(e.context) in undecided for e in failed),
        max((each.created_at for each in statuses if each.created_at), default=None),
    )


def job_name(context: str) -> str:
    """Without the event, which differs between a branch and a pull request."""
    name, found = _EVENT_OF_ACTIONS.subn("", context)
    return name if found else _EVENT_IN_A_PATH.sub("", context, count=1)


def _of_ci(forge: Forge, commit: str) -> list[Status]:
    statuses = actions.statuses(forge, commit)
    return [each for each in statuses if not (each.context.startswith(_OWN) or forge.is_bot(each.creator))]


def _has_failed(status: Status) -> bool:
    return status.status in ("failure", "error") and not _NOT_RUN.fullmatch(status.description.strip())
