"""One Gitea, as its bot sees it."""

import math
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec import Struct

from gitea_agent.forge.client import PAGE_SIZE, Client
from gitea_agent.forge.objects import Id, Repo, Time, User
from gitea_agent.messages.failures import Failure


class Change(NamedTuple):
    """Of an issue or a pull request."""

    repo_id: int
    #: In lower case.
    owner: str
    at: datetime


class _Place(Struct):
    id: Id
    owner: str


class _Changed(Struct):
    id: Id
    updated_at: Time
    repository: _Place | None = None


class Gitea:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        #: For this folder alone.
        self.api = Client(url, token)

    @property
    def now(self) -> datetime:
        """Gitea's clock at its last answer."""
        return self.api.now

    def is_down(self) -> bool:
        """As opposed to failing at one request."""
        try:
            self.api.get("/version", dict)
        except Failure as failure:
            return failure.retryable
        return False

    def bot(self) -> User:
        if user := self.api.find("/user", User):
            return user
        raise Failure("gitea_unexpected", "GET /user: 404")

    def repo_named(self, full_name: str) -> Repo:
        return self.api.get(f"/repos/{quote(full_name)}", Repo)

    def find_repo(self, full_name: str) -> Repo | None:
        return self.api.find(f"/repos/{quote(full_name)}", Repo)

    def repo_with_id(self, gitea_id: int) -> Repo:
        return self.api.get(f"/repositories/{gitea_id}", Repo)

    def find_repo_with_id(self, gitea_id: int) -> Repo | None:
        return self.api.find(f"/repositories/{gitea_id}", Repo)

    def writable_repos(self, organisation: str) -> list[Repo]:
        return [repo for repo in self.api.pages(f"/orgs/{quote(organisation)}/repos", Repo) if repo.can_push]

    def newest_writable_repos(self, organisation: str) -> list[Repo]:
        """However many it has: the list is in the order of creation, and this reads its first page and its last two."""
        path = f"/orgs/{quote(organisation)}/repos"
        first = self.api.page(path, Repo, page=1)
        repos = first.items
        if first.total is None:
            return self.writable_repos(organisation)
        if first.total > len(repos):
            size = PAGE_SIZE if len(repos) == PAGE_SIZE else self.api.page_size
            for number in range(2, math.ceil(first.total / size) + 1)[-2:]:
                repos |= self.api.page(path, Repo, page=number).items
        return [repo for repo in repos.values() if repo.can_push]

    def changes(self, since: datetime, *, owner: str = "", most_pages: int) -> list[Change] | None:
        """The issues and pull requests that have changed, or None if they are too many.

        Without an ``owner`` this covers all that the bot can see, with every public repository and the archived ones.
        A search without a keyword goes to Gitea's database, so the indexer's lag does not touch it.
        """
        path, only = "/repos/issues/search", {"owner": owner} if owner else {}
        params: dict[str, Any] = {"state": "all", "since": rfc3339(since), **only}
        first = self.api.page(path, _Changed, page=1, **params)
        if (first.total or 0) > most_pages * max(len(first.items), 1):
            return None
        return [
            Change(each.repository.id, each.repository.owner.lower(), each.updated_at)
            for each in self.api.pages(path, _Changed, first=first, **params)
            if each.repository
        ]

    def clone_url_of(self, repo: Repo) -> str:
        """At the address that Samovar uses, which need not be the public one."""
        return f"{self.url}/{quote(repo.full_name)}.git"


def rfc3339(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


def path_of(repo: Repo) -> str:
    return f"/repos/{quote(repo.full_name)}"
