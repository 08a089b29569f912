"""Which of a server's repositories a poll must visit. One search tells, however many they are."""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from gitea_agent.forge.server import Change, Gitea
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Instance, Repository

#: Gitea stamps a row before it commits it, and in whole seconds.
OVERLAP = timedelta(seconds=10)
#: How many quiet repositories each poll visits all the same.
SHARE = 4
#: Most edits of a comment come soon after it was written.
LATELY = timedelta(hours=1)
_REQUESTS_A_VISIT = 3
_FURTHEST_BEHIND = timedelta(minutes=10)


@dataclass
class Survey:
    #: It tells of the time from the first to the second, by Gitea's clock.
    since: datetime
    at: datetime
    #: The latest of each repository, by Gitea's id. Not all of these repositories are connected.
    changes: dict[int, Change] = field(default_factory=dict)
    #: The owners of whose repositories it tells nothing.
    unsearched: set[str] = field(default_factory=set)

    def calls_for(self, repository: Repository) -> bool:
        """Whether the repository needs a visit."""
        if repository.visit_failed or _owner(repository) in self.unsearched:
            return True
        change = self.changes.get(repository.gitea_id)
        return change is not None and change.at >= _unpolled_since(repository)


def survey(gitea: Gitea, instance: Instance, repositories: list[Repository], *, everything: bool) -> Survey:
    """Raises only if the server is down. Where a search fails or has too many answers, visits take its place."""
    owners = Counter(map(_owner, repositories)) + Counter(instance.organisations.keys())
    # One whose visits fail may do so for good, and must not make the search reach ever further back.
    starts = [_unpolled_since(each) for each in repositories if not each.visit_failed]
    if not instance.organisations and (everything or len(starts) <= SHARE):
        return Survey(gitea.now, gitea.now, unsearched=set(owners))
    # Nor must an organisation that Gitea no longer has.
    polls = [datetime.fromisoformat(each) for each in instance.organisations.values()]
    since = min([*starts, *(each for each in polls if each > min(starts or [max(polls)]) - _FURTHEST_BEHIND)])
    began = time.monotonic()
    changes, unsearched = _search(gitea, since, most_pages=len(owners)), set()
    if changes is None:  # a big server may be busy with other people's public repositories
        changes = []
        for owner, size in owners.items():
            own = _search(gitea, since, owner=owner, most_pages=size * _REQUESTS_A_VISIT)
            changes += own or []
            if own is None:
                unsearched.add(owner)
    latest = {each.repo_id: each for each in sorted(changes, key=lambda change: change.at)}
    at = gitea.now - timedelta(seconds=time.monotonic() - began)
    return Survey(since, at, latest, set(owners) if everything else unsearched)


def rotation(quiet: list[Repository], now: datetime) -> list[Repository]:
    """Those whose turn it is. No search shows the edit of a comment, as Gitea counts it as no change of its issue."""
    waiting = sorted(quiet, key=lambda each: max(filter(None, [each.tried_at, each.visited_at, each.connected_at])))
    lively = [each for each in waiting if each.active_at and now - each.active_at < LATELY][: SHARE // 2]
    return [*lively, *(each for each in waiting if each not in lively)][:SHARE]


def resume_from(repository: Repository, last: datetime | None) -> datetime:
    """Where to read on: a little before the ``last`` reading, and never from before the connection."""
    return max((last or repository.connected_at) - OVERLAP, repository.connected_at)


def _search(gitea: Gitea, since: datetime, *, owner: str = "", most_pages: int) -> list[Change] | None:
    try:
        return gitea.changes(since, owner=owner, most_pages=most_pages)
    except Failure as failure:
        if gitea.is_down() and failure.retryable:  # in this order, as an answer also brings Gitea's clock
            raise
        return None


def _unpolled_since(repository: Repository) -> datetime:
    return resume_from(repository, repository.polled_at).replace(microsecond=0)


def _owner(repository: Repository) -> str:
    return repository.name.partition("/")[0].lower()
