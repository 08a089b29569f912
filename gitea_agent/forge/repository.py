"""One connected repository, as Gitea has it now."""

from datetime import datetime
from functools import cached_property
from urllib.parse import quote

from django.db import transaction

from gitea_agent.forge.client import Client
from gitea_agent.forge.objects import BranchRights, Comment, Issue, Pull, Repo, Review, User
from gitea_agent.models import Instance, Repository
from samovar.core.audit import audit
from samovar.core.models import Project
from samovar.core.remotes import remote_key


class Forge(Client):
    """Lives for one piece of work. It finds the repository by its id, so a rename cannot lead it to another."""

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository.instance.url, repository.instance.token)
        self.repository = repository

    @cached_property
    def repo(self) -> Repo:
        repo = self.get(f"/repositories/{self.repository.gitea_id}", Repo)
        if (repo.full_name, repo.html_url) != (self.repository.name, self.repository.url):
            _follow_rename(self.repository, repo)
        return repo

    @property
    def path(self) -> str:
        return f"/repos/{quote(self.repo.full_name)}"

    def clone_url_of(self, repo: Repo) -> str:
        """At the address that Samovar uses, which need not be the public one."""
        return f"{self.url}/{quote(repo.full_name)}.git"

    @property
    def public_root(self) -> str:
        return self.repo.html_url.rsplit("/", 2)[0]

    def is_bot(self, user: User | None) -> bool:
        return is_bot(self.repository.instance, user)

    def issue(self, number: int) -> Issue:
        return self.get(f"{self.path}/issues/{number}", Issue)

    def pull(self, number: int) -> Pull:
        return self.get(f"{self.path}/pulls/{number}", Pull)

    def is_protected(self, branch: str) -> bool:
        """Against a push by the bot."""
        rights = self.find(f"{self.path}/branches/{quote(branch)}", BranchRights)
        return rights is not None and rights.protected and not rights.user_can_push

    def comments(self, number: int) -> list[Comment]:
        """This route has no pages: it answers every page with everything."""
        return self.get(f"{self.path}/issues/{number}/comments", list[Comment])

    def timeline(self, number: int, since: datetime) -> list[Comment]:
        """Without ``page`` Gitea sends it whole. With it, a page can be empty and yet not the last."""
        shape: type = list[Comment] | None  # type: ignore[assignment]
        return self.get(f"{self.path}/issues/{number}/timeline", shape, since=rfc3339(since)) or []

    def reviews(self, number: int) -> list[Review]:
        return list(self.pages(f"{self.path}/pulls/{number}/reviews", Review))

    def inline_comments(self, number: int, review: Review) -> list[Comment]:
        if not review.comments_count:
            return []
        comments = self.get(f"{self.path}/pulls/{number}/reviews/{review.id}/comments", list[Comment])
        return sorted(comments, key=lambda comment: comment.id)


def is_bot(instance: Instance, user: User | None) -> bool:
    return user is not None and user.is_(instance.bot_id, instance.bot_login)


def rfc3339(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


@transaction.atomic
def _follow_rename(repository: Repository, repo: Repo) -> None:
    audit("repository.renamed", repository, old=repository.name, new=repo.full_name)
    repository.name, repository.url = repo.full_name, repo.html_url
    repository.save(update_fields=["name", "url"])
    remote = remote_key(repo.html_url)
    if not Project.objects.filter(tenant_id=repository.tenant_id, remote=remote).exists():
        Project.objects.filter(pk=repository.project_id).update(name=repo.full_name, remote=remote)
