"""The parts of Gitea's objects that the agent reads. Webhooks and the REST API use the same shapes.

Nearly every field has a default, because the simplified payloads of the specification leave most out.
"""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

Id = Annotated[int, Meta(ge=-(2**31), le=2**63 - 1)]  # Gitea's own ghost and Actions users are negative
Number = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Name = Annotated[str, Meta(max_length=255, pattern=r"^[^\x00]*$")]
Time = Annotated[datetime, Meta(tz=True)]
PULL_REFS = "refs/pull"


class User(Struct, frozen=True):
    login: Name
    id: Id = 0
    email: str = ""
    visibility: str = "public"
    restricted: bool = False
    is_bot: bool = False  # no real Gitea sends it

    def is_(self, user_id: int, login: str) -> bool:
        return self.id == user_id if self.id else self.login.lower() == login.lower()


NOBODY = User("Ghost", -1)


class Permissions(Struct, frozen=True):
    admin: bool = False
    push: bool = False
    pull: bool = True


class Repo(Struct, frozen=True):
    owner: User | Name
    name: Name
    id: Id = 0
    html_url: str = ""
    ssh_url: str = ""
    default_branch: str = ""
    object_format_name: str = "sha1"
    empty: bool = False
    private: bool = False
    internal: bool = False
    permissions: Permissions | None = None
    archived: bool = False
    mirror: bool = False
    has_code: bool = True
    has_issues: bool = True
    has_pull_requests: bool = True
    external_tracker: dict[str, object] | None = None
    updated_at: Time | None = None

    @property
    def owner_id(self) -> int:
        return 0 if isinstance(self.owner, str) else self.owner.id

    @property
    def shows_code(self) -> bool:
        return self.has_code and (self.permissions is None or self.permissions.pull)

    @property
    def takes_issues(self) -> bool:
        return self.has_issues and self.external_tracker is None

    @property
    def owner_login(self) -> str:
        return self.owner if isinstance(self.owner, str) else self.owner.login

    @property
    def can_push(self) -> bool:
        return bool(self.permissions and self.permissions.push)

    @property
    def is_admin(self) -> bool:
        return bool(self.permissions and self.permissions.admin)

    @property
    def is_public(self) -> bool:
        return (
            not (self.private or self.internal) and isinstance(self.owner, User) and self.owner.visibility == "public"
        )

    @property
    def full_name(self) -> str:
        return f"{self.owner_login}/{self.name}"


class Asset(Struct, frozen=True):
    id: Id
    name: str
    size: int
    uuid: str
    created_at: Time | None = None


class AttachmentLimits(Struct, frozen=True):
    enabled: bool = True
    #: In MiB.
    max_size: int = 0


class Label(Struct, frozen=True):
    name: str


class Comment(Struct, frozen=True):
    """A comment in a conversation or on a line of code, or an entry of a timeline."""

    id: Id
    body: str = ""
    user: User | None = None
    html_url: str = ""
    created_at: Time | None = None
    updated_at: Time | None = None
    assets: list[Asset] | None = None
    issue_url: str = ""
    pull_request_url: str = ""
    # On a line of code
    path: str = ""
    position: int = 0
    original_position: int = 0
    diff_hunk: str = ""
    resolver: User | None = None
    # In a timeline
    type: str = ""
    review_id: Id = 0
    label: Label | None = None
    assignee: User | None = None
    removed_assignee: bool = False
    old_title: str = ""
    new_title: str = ""

    @property
    def author(self) -> User:
        return self.user or NOBODY

    @property
    def number(self) -> int:
        """Of its issue or pull request."""
        return int((self.issue_url or self.pull_request_url).rpartition("/")[2])

    @property
    def is_comment(self) -> bool:
        return self.type == "comment"

    @property
    def is_push(self) -> bool:
        return self.type == "pull_push"

    @property
    def is_review(self) -> bool:
        return self.type == "review"

    @property
    def can_come_with_an_opening(self) -> bool:
        return self.type in (
            "pull_push",
            "label",
            "assignees",
            "review_request",
            "milestone",
            "project",
            "added_deadline",
        )

    @property
    def added_label(self) -> str:
        return self.label.name if self.type == "label" and self.body == "1" and self.label else ""

    @property
    def added_assignee(self) -> User | None:
        return self.assignee if self.type == "assignees" and not self.removed_assignee else None

    @property
    def added_reviewer(self) -> User | None:
        return self.assignee if self.type == "review_request" and not self.removed_assignee else None


class Issue(Struct, frozen=True):
    number: Number
    title: str = ""
    body: str = ""
    user: User | None = None
    state: str = "open"
    ref: str = ""
    html_url: str = ""
    assets: list[Asset] | None = None
    pull_request: dict[str, object] | None = None
    created_at: Time | None = None
    updated_at: Time | None = None
    closed_at: Time | None = None
    is_locked: bool = False
    #: Not its number. It tells the rows of a list apart.
    id: Id = 0

    @property
    def is_pull(self) -> bool:
        return self.pull_request is not None

    @property
    def author(self) -> User:
        return self.user or NOBODY


class Branch(Struct, frozen=True):
    ref: str = ""
    sha: str = ""
    repo_id: int = 0

    @property
    def exists(self) -> bool:
        """A pull request that was made by AGit has no branch."""
        return not self.ref.startswith(f"{PULL_REFS}/")


def pull_ref(number: int | None) -> str:
    """Where Gitea keeps a pull request's head, which is the only way to a fork's."""
    return f"{PULL_REFS}/{number}/head" if number else ""


class Pull(Issue, frozen=True):
    base: Branch = Branch()
    head: Branch = Branch()
    merge_base: str = ""
    merged: bool = False
    draft: bool = False
    #: From Gitea 1.26, an edit that names this is refused if somebody else's came first.
    content_version: int | None = None

    @property
    def is_pull(self) -> bool:
        return True


class BranchRights(Struct, frozen=True):
    protected: bool = False
    user_can_push: bool = True


class Review(Struct, frozen=True):
    id: Id
    state: str
    body: str = ""
    user: User | None = None
    html_url: str = ""
    comments_count: int = 0
    submitted_at: Time | None = None

    @property
    def is_draft(self) -> bool:
        return self.state == "PENDING"

    @property
    def is_request(self) -> bool:
        return self.state == "REQUEST_REVIEW"

    @property
    def is_submitted(self) -> bool:
        """Gitea also lists a request for a review as one."""
        return self.state not in ("PENDING", "REQUEST_REVIEW")

    @property
    def requests_changes(self) -> bool:
        return self.state == "REQUEST_CHANGES"


class LineComment(Struct, frozen=True):
    """One for the bot to post."""

    path: str
    side: str
    line: int
    body: str


class Run(Struct, frozen=True):
    id: Id
    head_sha: Name = ""
    commit_sha: Name = ""  # Forgejo's name for it

    @property
    def commit(self) -> str:
        return self.head_sha or self.commit_sha


class Job(Struct, frozen=True):
    id: Id
    name: str
    status: str
    conclusion: str = ""  # Forgejo has it in the status

    @property
    def state(self) -> str:
        return self.conclusion or self.status
