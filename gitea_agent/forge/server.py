"""One Gitea, as its bot sees it."""

from datetime import datetime
from urllib.parse import quote

from gitea_agent.forge.client import Client
from gitea_agent.forge.objects import Repo, User
from gitea_agent.messages.failures import Failure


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

    def writable_repos(self, organisation: str) -> tuple[list[Repo], datetime]:
        """With the time at which the listing began."""
        listed = [(repo, self.now) for repo in self.api.pages(f"/orgs/{quote(organisation)}/repos", Repo)]
        return [repo for repo, _ in listed if repo.can_push], listed[0][1] if listed else self.now

    def clone_url_of(self, repo: Repo) -> str:
        """At the address that Samovar uses, which need not be the public one."""
        return f"{self.url}/{quote(repo.full_name)}.git"


def path_of(repo: Repo) -> str:
    return f"/repos/{quote(repo.full_name)}"
