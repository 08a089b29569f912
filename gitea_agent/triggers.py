"""What an event can mean for the bot. These values are the same whether a webhook or a poll brought the event."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct

from gitea_agent.forge.objects import Asset, Branch, Comment, Issue, Pull, User
from gitea_agent.models import Delivery, TriggerKind
from samovar.core.text import shorten, storable

LONGEST_TEXT = 64_000
#: An issue that is opened with a mention, the label and the bot as assignee is one request, in three events.
_OPENING = timedelta(seconds=3)


class Subject(Struct, frozen=True):
    """The issue or pull request, as it was at the time of the request."""

    number: int
    is_pull: bool
    title: str
    body: str
    author: str
    assets: list[Asset]
    base: Branch | None = None
    head: Branch | None = None

    @classmethod
    def of(cls, issue: Issue, pull: Pull | None = None) -> "Subject":
        base, head = (pull.base, pull.head) if pull else (None, None)
        title, body = bounded(issue.title), bounded(issue.body)
        is_pull = issue.is_pull or pull is not None
        return cls(issue.number, is_pull, title, body, issue.author.login, issue.assets or [], base, head)

    @property
    def kind(self) -> str:
        return "pull_request" if self.is_pull else "issue"


class Trigger(Struct, frozen=True, tag=True):
    """A request, not yet authorised. Its key is the same however often, and by whichever route, it is seen."""

    key: str
    way: TriggerKind
    subject: Subject
    sender: User
    at: datetime
    text: str = ""
    comment_id: int = 0
    assets: list[Asset] = []
    #: The sender's right to write code, where a signed comment event told it.
    may_write: bool | None = None
    #: False if the text or the code may have changed since the sender wrote or saw it.
    sender_known: bool = True
    #: Who owned the repository when the sender's rights were judged, if that is known.
    owner_id: int = 0
    #: The name of the schedule whose run this is.
    schedule: str = ""

    @classmethod
    def of_comment(
        cls, comment: Comment, subject: Subject, way: TriggerKind, *, at: datetime, **more: Any
    ) -> "Trigger":
        given = {"sender": comment.author, "comment_id": comment.id, "assets": comment.assets or [], **more}
        return cls(comment_key(comment.id), way, subject, at=at, text=bounded(comment.body), **given)


class PossibleTrigger(Struct, frozen=True, tag="Lead"):
    """An event that may be a request. Only the issue's timeline can tell."""

    ways: list[TriggerKind]
    number: int
    #: None is anyone.
    sender: User | None
    at: datetime


class Withdrawal(Struct, frozen=True):
    """An issue was closed, or one comment deleted."""

    number: int
    at: datetime
    comment_id: int = 0


class Ignored(Struct, frozen=True):
    reason: Delivery.Reason
    detail: str = ""


def bounded(text: str) -> str:
    return shorten(storable(text), LONGEST_TEXT)


def comment_key(comment_id: int) -> str:
    return f"comment:{comment_id}"


def review_key(review_id: int) -> str:
    return f"review:{review_id}"


def opening_key(number: int) -> str:
    return f"opening:{number}"


def event_key(event: Comment, issue: Issue) -> str:
    """Of an assignment, a label or a review request, from its entry in the timeline."""
    at_once = event.created_at and issue.created_at and event.created_at - issue.created_at <= _OPENING
    return opening_key(issue.number) if at_once and event.author.id == issue.author.id else f"event:{event.id}"


def as_json(value: object) -> Any:
    return _cleaned(msgspec.to_builtins(value))


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cleaned(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_cleaned, value))
    return storable(value) if isinstance(value, str) else value


def trigger_from(stored: Any) -> Trigger:
    return msgspec.convert(stored, Trigger)
