"""One connected repository, as Gitea has it now."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from urllib.parse import quote

import msgspec
from django.utils.functional import cached_property

from gitea_agent.forge.objects import (
    Asset,
    AttachmentLimits,
    BranchRights,
    Comment,
    Issue,
    LineComment,
    Pull,
    Repo,
    Review,
    User,
)
from gitea_agent.forge.server import Gitea, path_of, rfc3339
from gitea_agent.models import Repository


class Forge(Gitea):
    """Lives for one piece of work. It finds the repository by its id, so a rename cannot lead it to another."""

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository.instance.url, repository.instance.token)
        self.repository = repository

    @cached_property  # Django's: on Python 3.11, that of functools makes all threads wait for one slow server
    def repo(self) -> Repo:
        repo = self.repo_with_id(self.repository.gitea_id)
        if (repo.full_name, repo.html_url) != (self.repository.name, self.repository.url):
            self.repository.follow_rename(repo.full_name, repo.html_url)
        return repo

    def refresh(self) -> Repo:
        vars(self).pop("repo", None)
        return self.repo

    @property
    def path(self) -> str:
        return path_of(self.repo)

    def is_bot(self, user: User | None) -> bool:
        instance = self.repository.instance
        return user is not None and user.is_(instance.bot_id, instance.bot_login)

    def issue(self, number: int) -> Issue:
        return self.api.get(f"{self.path}/issues/{number}", Issue)

    def find_issue(self, number: int) -> Issue | None:
        return self.api.find(f"{self.path}/issues/{number}", Issue)

    def pull(self, number: int) -> Pull:
        return self.api.get(f"{self.path}/pulls/{number}", Pull)

    def is_protected(self, branch: str) -> bool:
        """Against a push by the bot."""
        rights = self.api.find(f"{self.path}/branches/{quote(branch)}", BranchRights)
        return rights is not None and rights.protected and not rights.user_can_push

    def comments(self, number: int) -> list[Comment]:
        """This route has no pages: it answers every page with everything."""
        return self.api.get(f"{self.path}/issues/{number}/comments", list[Comment])

    def timeline(self, number: int, since: datetime, inline: Iterable[Comment] = ()) -> list[Comment]:
        """It leaves out the ``inline`` comments, which still take up room on its pages."""
        hidden = sum(not each.updated_at or each.updated_at >= since.replace(microsecond=0) for each in inline)
        path = f"{self.path}/issues/{number}/timeline"
        return self.api.uncounted_pages(path, Comment, hidden=hidden, since=rfc3339(since))

    def whole_timeline(self, number: int) -> list[Comment]:
        hidden = sum(review.comments_count for review in self.reviews(number))
        return self.api.uncounted_pages(f"{self.path}/issues/{number}/timeline", Comment, hidden=hidden)

    def reviews(self, number: int) -> list[Review]:
        return list(self.api.pages(f"{self.path}/pulls/{number}/reviews", Review))

    def inline_comments(self, number: int, review: Review) -> list[Comment]:
        """This route has no pages."""
        if not review.comments_count:
            return []
        comments = self.api.get(f"{self.path}/pulls/{number}/reviews/{review.id}/comments", list[Comment])
        return sorted(comments, key=lambda comment: comment.id)

    def find_pull(self, number: int) -> Pull | None:
        return self.api.find(f"{self.path}/pulls/{number}", Pull)

    def own_pulls(self) -> Iterator[Pull]:
        """The bot's, open or not, newest first. A server that does not know ``poster`` lists everybody's."""
        return self.api.pages(f"{self.path}/pulls", Pull, state="all", poster=self.repository.instance.bot_login)

    def issues_changed(self, since: datetime) -> Iterator[Issue]:
        return self.api.pages(f"{self.path}/issues", Issue, state="all", since=rfc3339(since))

    def comments_changed(self, since: datetime) -> Iterator[Comment]:
        return self.api.pages(f"{self.path}/issues/comments", Comment, since=rfc3339(since))

    def has_comment(self, comment_id: int) -> bool:
        """For one on a line of code, Gitea answers with no body."""
        return self.api.find(f"{self.path}/issues/comments/{comment_id}", msgspec.Raw) is not None

    def download(self, asset: Asset) -> Iterator[bytes]:
        """By its id, from this Gitea: an address in a payload or in a comment is never followed."""
        with self.api.stream("GET", f"/attachments/{quote(asset.uuid, safe='')}") as response:
            yield from response.iter_bytes()

    def asset_url(self, asset: Asset) -> str:
        return f"{self.repo.html_url}/attachments/{quote(asset.uuid, safe='')}"

    def attachment_limits(self) -> AttachmentLimits:
        return self.api.if_allowed("/settings/attachment", AttachmentLimits) or AttachmentLimits()

    def assets_of(self, comment_id: int) -> list[Asset]:
        """Where attachments are off, there is no such route."""
        return self.api.if_allowed(f"{self.path}/issues/comments/{comment_id}/assets", list[Asset]) or []

    def attach(self, comment_id: int, name: str, content: bytes) -> None:
        path = f"/api/v1{self.path}/issues/comments/{comment_id}/assets"
        with self.api.stream("POST", path, files={"attachment": (name, content)}) as response:
            response.read()

    def delete_asset(self, comment_id: int, asset: Asset) -> None:
        self.api.send("DELETE", f"{self.path}/issues/comments/{comment_id}/assets/{asset.id}")

    def post_comment(self, number: int, body: str) -> Comment:
        return self.api.call("POST", f"{self.path}/issues/{number}/comments", Comment, json={"body": body})

    def edit_comment(self, comment_id: int, body: str) -> None:
        self.api.send("PATCH", f"{self.path}/issues/comments/{comment_id}", {"body": body})

    def delete_comment(self, comment: Comment) -> None:
        self.api.send("DELETE", f"{self.path}/issues/comments/{comment.id}")

    def open_pull(self, *, title: str, body: str, head: str, base: str) -> Pull:
        fields = {"title": title, "head": head, "base": base, "body": body}
        return self.api.call("POST", f"{self.path}/pulls", Pull, json=fields)

    def edit_pull(self, pull: Pull, **fields: str) -> None:
        version = {} if pull.content_version is None else {"content_version": pull.content_version}
        self.api.send("PATCH", f"{self.path}/pulls/{pull.number}", {**fields, **version})

    def post_status(self, commit: str, *, context: str, state: str, description: str, url: str) -> None:
        fields = {"context": context, "state": state, "description": description, "target_url": url}
        self.api.send("POST", f"{self.path}/statuses/{commit}", fields)

    def request_review(self, pull: Pull, login: str) -> None:
        self.api.send("POST", f"{self.path}/pulls/{pull.number}/requested_reviewers", {"reviewers": [login]})

    def remove_review_request(self, number: int) -> None:
        """The bot's own."""
        reviewers = [self.repository.instance.bot_login]
        self.api.send("DELETE", f"{self.path}/pulls/{number}/requested_reviewers", {"reviewers": reviewers})

    def post_review(self, number: int, *, commit: str, body: str, comments: list[LineComment]) -> None:
        """Always as a comment: the bot neither approves nor blocks."""
        inline = [{"path": each.path, "body": each.body, f"{each.side}_position": each.line} for each in comments]
        fields = {"event": "COMMENT", "commit_id": commit, "body": body, "comments": inline}
        self.api.send("POST", f"{self.path}/pulls/{number}/reviews", fields)

    def delete_review(self, number: int, review: Review) -> None:
        self.api.send("DELETE", f"{self.path}/pulls/{number}/reviews/{review.id}")


def pull_url(repository: Repository, number: int) -> str:
    return f"{repository.url}/pulls/{number}"


def branch_url(repository: Repository, branch: str) -> str:
    return f"{repository.url}/src/branch/{quote(branch)}"


def file_url(repository: Repository, commit: str, path: str, *, raw: bool) -> str:
    return f"{repository.url}/{'media' if raw else 'src'}/commit/{commit}/{quote(path)}"


def lines_anchor(path: str, first: str, last: str | None) -> str:
    as_source = "?display=source" if path.lower().endswith((".md", ".markdown", ".csv", ".svg")) else ""
    return f"{as_source}#L{first}" + (f"-L{last}" if last else "")
