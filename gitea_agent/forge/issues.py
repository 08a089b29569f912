"""Searching, filing and changing a repository's issues. To these routes a pull request is an issue too."""

from collections.abc import Iterator
from datetime import datetime
from urllib.parse import quote

from msgspec import Struct

from gitea_agent.forge.client import unless_refused
from gitea_agent.forge.objects import Id, Issue, User
from gitea_agent.forge.repository import Forge
from gitea_agent.forge.server import rfc3339

_DIFF = "diff"


class DefinedLabel(Struct, frozen=True):
    id: Id
    name: str
    is_archived: bool = False


class Details(Issue, frozen=True):
    labels: list[DefinedLabel] | None = None
    assignees: list[User] | None = None

    @property
    def label_ids(self) -> dict[str, int]:
        return {label.name: label.id for label in self.labels or []}

    @property
    def assignee_ids(self) -> dict[str, int]:
        return {user.login: user.id for user in self.assignees or []}

    @property
    def status(self) -> str:
        return "merged" if self.pull_request and self.pull_request.get("merged") else self.state


def details(forge: Forge, number: int) -> Details:
    return forge.api.get(f"{forge.path}/issues/{number}", Details)


def find_details(forge: Forge, number: int) -> Details | None:
    return forge.api.find(f"{forge.path}/issues/{number}", Details)


def matching(
    forge: Forge, words: str, *, state: str, kind: str, page: int, size: int
) -> tuple[list[Details], int | None]:
    """One page, and the total if Gitea tells it. ``kind`` is "issues", "pulls", or empty for both."""
    only = {"type": kind} if kind else {}
    found = forge.api.page(f"{forge.path}/issues", Details, q=words, state=state, page=page, limit=size, **only)
    return list(found.items.values()), found.total


def filed_by_the_bot(forge: Forge, since: datetime) -> Iterator[Issue]:
    """Without a keyword this goes to Gitea's database, so the indexer's lag does not touch it."""
    bot = forge.repository.instance.bot_login
    path = f"{forge.path}/issues"
    return forge.api.pages(path, Issue, state="all", type="issues", created_by=bot, since=rfc3339(since))


def start_of_diff(forge: Forge, number: int, most: int) -> tuple[str, bool]:
    """Whole lines of up to ``most`` bytes, and whether they are all of it."""
    start = bytearray()
    with forge.api.stream("GET", f"/api/v1{forge.path}/pulls/{number}.{_DIFF}") as response:
        for chunk in response.iter_bytes():
            start += chunk
            if len(start) > most:
                return start[:most].rpartition(b"\n")[0].decode(errors="replace"), False
    return start.decode(errors="replace"), True


def usable_labels(forge: Forge) -> dict[str, int]:
    """The repository's own, and its organisation's if the token may read those."""
    found: list[DefinedLabel] = []
    with unless_refused():
        found += forge.api.pages(f"/orgs/{quote(forge.repo.owner_login)}/labels", DefinedLabel)
    found += forge.api.pages(f"{forge.path}/labels", DefinedLabel)
    return {label.name: label.id for label in found if not label.is_archived}


def assignable(forge: Forge) -> dict[str, int]:
    """This route has no pages."""
    return {user.login: user.id for user in forge.api.get(f"{forge.path}/assignees", list[User])}


def file_issue(forge: Forge, *, title: str, body: str) -> Issue:
    return forge.api.call("POST", f"{forge.path}/issues", Issue, json={"title": title, "body": body})


def delete_issue(forge: Forge, number: int) -> None:
    """Only a repository's admin may."""
    forge.api.send("DELETE", f"{forge.path}/issues/{number}")


def add_labels(forge: Forge, number: int, ids: list[int]) -> None:
    forge.api.send("POST", f"{forge.path}/issues/{number}/labels", {"labels": ids})


def remove_label(forge: Forge, number: int, label_id: int) -> None:
    forge.api.send("DELETE", f"{forge.path}/issues/{number}/labels/{label_id}")


def set_assignees(forge: Forge, number: int, logins: list[str]) -> None:
    forge.api.send("PATCH", f"{forge.path}/issues/{number}", {"assignees": logins})


def set_title(forge: Forge, number: int, title: str) -> None:
    forge.api.send("PATCH", f"{forge.path}/issues/{number}", {"title": title})


def set_body(forge: Forge, number: int, body: str) -> None:
    forge.api.send("PATCH", f"{forge.path}/issues/{number}", {"body": body})


def set_state(forge: Forge, number: int, state: str) -> None:
    forge.api.send("PATCH", f"{forge.path}/issues/{number}", {"state": state})
