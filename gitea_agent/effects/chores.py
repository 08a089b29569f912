"""Filing an issue, and changing the task's own, each exactly once."""

import hashlib
from contextlib import suppress
from datetime import timedelta
from enum import StrEnum

import msgspec
from django.utils import timezone
from msgspec import Struct

from gitea_agent.effects.markers import marker_start
from gitea_agent.effects.records import begin, was_repeated
from gitea_agent.forge import issues
from gitea_agent.forge.issues import Details
from gitea_agent.forge.objects import Comment, Issue
from gitea_agent.forge.refusals import Refusal
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Task
from samovar.core.text import storable

#: Gitea's clock is known to the second, and as of its last answer.
_CLOCK_MARGIN = timedelta(seconds=2)


class Action(StrEnum):
    """In the order in which they are carried out."""

    FILE = "file"
    TITLE = "title"
    BODY = "body"
    UNLABEL = "unlabel"
    LABEL = "label"
    UNASSIGN = "unassign"
    ASSIGN = "assign"
    REOPEN = "reopen"
    CLOSE = "close"


class Chore(Struct, frozen=True, omit_defaults=True):
    """Its texts are already safe to post."""

    action: Action
    #: The ids of labels or of users, by their names.
    names: dict[str, int] = {}
    title: str = ""
    body: str = ""
    #: The digest of the title or description that the agent had read, and means to replace.
    replaces: str = ""

    @property
    def kind(self) -> Effect.Kind:
        return Effect.Kind.NEW_ISSUE if self.action == Action.FILE else Effect.Kind.ISSUE_UPDATE

    def key(self, task: Task) -> str:
        """Of its effect. A task has one chore of each action, but for new issues, which their titles tell apart."""
        return f"{self.kind}:{task.pk}:{digest(self.title) if self.action == Action.FILE else self.action}"


def chores_of(task: Task) -> list[Chore]:
    return sorted(msgspec.convert(task.chores, list[Chore]), key=lambda chore: list(Action).index(chore.action))


def digest(text: str) -> str:
    return hashlib.sha256(storable(text).encode()).hexdigest()[:32]


def find_filed(forge: Forge, effect: Effect) -> Issue | None:
    """The issue, if it is on Gitea. A request that timed out can land after its repeat, and then the first stands."""
    request, marker = _request_and_marker(effect)
    listed = issues.filed_by_the_bot(forge, request.requested_at - _CLOCK_MARGIN)
    found = [each for each in listed if forge.is_bot(each.user) and marker in each.body]
    found.sort(key=lambda each: each.number)
    for duplicate in found[1:]:
        with suppress(Failure):
            withdraw(forge, duplicate)
    return next(iter(found), None)


def file(forge: Forge, effect: Effect, chore: Chore) -> Issue:
    """For one that ``find_filed`` has not found."""
    filed = issues.file_issue(forge, title=chore.title, body=f"{chore.body}\n\n{_request_and_marker(effect)[1]}")
    return (was_repeated(effect) and find_filed(forge, effect)) or filed


def remainder(forge: Forge, effect: Effect, chore: Chore, issue: Details) -> Chore | None:
    """Count a try, and return what is still to be done. What an earlier try did and a person has undone stays so."""
    if begin(effect):
        return unmet(chore, issue)
    since = effect.created_at + (forge.now - timezone.now()) - _CLOCK_MARGIN
    own = [entry for entry in forge.timeline(issue.number, since) if forge.is_bot(entry.user)]
    done = {name for action, name in map(_as_chore, own) if action == chore.action}
    names = {name: key for name, key in chore.names.items() if name not in done}
    return None if done and not names else unmet(msgspec.structs.replace(chore, names=names), issue)


def unmet(chore: Chore, issue: Details) -> Chore | None:
    """The part of it that the issue does not show."""
    match chore.action:
        case Action.TITLE:
            return None if issue.title == chore.title else chore
        case Action.BODY:
            return None if issue.body.strip() == chore.body.strip() else chore
        case Action.CLOSE | Action.REOPEN:
            return None if (issue.state == "closed") == (chore.action == Action.CLOSE) else chore
    present = (issue.label_ids if chore.action in (Action.LABEL, Action.UNLABEL) else issue.assignee_ids).values()
    wanted = chore.action in (Action.LABEL, Action.ASSIGN)
    names = {name: key for name, key in chore.names.items() if (key in present) != wanted}
    return msgspec.structs.replace(chore, names=names) if names else None


def is_outdated(chore: Chore, issue: Issue) -> bool:
    """Whether it would overwrite a text that the agent has not read."""
    return bool(chore.replaces) and chore.replaces != digest(
        issue.title if chore.action == Action.TITLE else issue.body
    )


def update(forge: Forge, chore: Chore, issue: Details) -> None:
    number = issue.number
    match chore.action:
        case Action.TITLE:
            issues.set_title(forge, number, chore.title)
        case Action.BODY:
            issues.set_body(forge, number, chore.body)
        case Action.LABEL:
            issues.add_labels(forge, number, list(chore.names.values()))
        case Action.UNLABEL:
            for label_id in chore.names.values():
                issues.remove_label(forge, number, label_id)
        case Action.ASSIGN:
            issues.set_assignees(forge, number, [*issue.assignee_ids, *chore.names])
        case Action.UNASSIGN:
            staying = [login for login, key in issue.assignee_ids.items() if key not in chore.names.values()]
            issues.set_assignees(forge, number, staying)
        case Action.CLOSE | Action.REOPEN:
            issues.set_state(forge, number, "closed" if chore.action == Action.CLOSE else "open")


def _as_chore(entry: Comment) -> tuple[Action | None, str]:
    if entry.type == "label" and entry.label:
        return Action.LABEL if entry.added_label else Action.UNLABEL, entry.label.name
    if entry.type == "assignees" and entry.assignee:
        return Action.ASSIGN if entry.added_assignee else Action.UNASSIGN, entry.assignee.login
    return {"change_title": Action.TITLE, "close": Action.CLOSE, "reopen": Action.REOPEN}.get(entry.type), ""


def _request_and_marker(effect: Effect) -> tuple[Task, str]:
    """The marker is that of the request's first task, so a retry does not file the same title again."""
    task = effect.task
    assert task
    while task.follows:
        task = task.follows
    return task, f"{marker_start(task, 'issue')}title={effect.key.rpartition(':')[2]} -->"


def withdraw(forge: Forge, duplicate: Issue) -> None:
    try:
        issues.delete_issue(forge, duplicate.number)
    except Refusal:
        issues.set_state(forge, duplicate.number, "closed")
