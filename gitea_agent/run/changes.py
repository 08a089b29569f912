"""What of a turn's files may be published."""

import re
from dataclasses import dataclass
from typing import Any

from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Task
from gitea_agent.run.proposals import proposal_of
from gitea_agent.triggers import as_json
from gitea_agent.workspace import build_output, limits, merging
from gitea_agent.workspace.limits import Omission
from gitea_agent.workspace.workspace import Workspace
from samovar.core.masking import mask_keys, mask_known
from samovar.core.text import shorten, storable

TITLE_LENGTH = 200
MOST_NAMED = 50
LONGEST_DIFF = 200_000
LONGEST_CI_DIFF = 1_000_000
DRAFT = "WIP: "  # Gitea ignores `draft`, and goes by the title
#: A push runs these, with the repository's secrets. Samovar's own file counts too: it sets the bot's checks.
_CI = re.compile(
    r"\.(gitea|github|forgejo)(/(workflows|actions)(/.*)?)?|\.(woodpecker|circleci|buildkite)(/.*)?"
    r"|\.(drone|woodpecker|gitlab-ci)\.(ya?ml|star|jsonnet)|(.*/)?Jenkinsfile|\.gitea/samovar\.toml(/.*)?",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Change:
    tree: str
    #: The commit that it was made on, and the one that it merges in, if any.
    head: str
    merged: list[str]
    #: What the files held beside ``tree``.
    left_out: list[Omission]
    is_empty: bool
    #: Files in which the merge commit would take back what the base changed.
    undone: list[str]
    #: The base, if ``head`` has a stranger's commits that a push would bring along.
    trusted: str = ""

    @property
    def known(self) -> str:
        """The commit whose CI configuration needs no admin's leave."""
        return self.trusted or self.head


def notes_on(left_out: list[Omission], language: str) -> list[str]:
    """What was left out, and why."""
    numbers = {"files": limits.PUSHED_FILES, "file_mb": limits.FILE_MB, "total_mb": limits.PUSHED_MB}
    numbers |= {"saved_files": limits.SAVED_FILES, "saved_mb": limits.SAVED_MB}
    names = {why: [each.name for each in left_out if each.reason == why] for why in limits.Reason}
    return [
        notices.say(language, f"left_out_{why}", paths=notices.codes(found, most=MOST_NAMED), **numbers)
        for why, found in names.items()
        if found
    ]


def change_in(workspace: Workspace, tree: str, head: str, merged: list[str], *, keep: list[str]) -> Change:
    brought_in = {path for base in merged for path in merging.brought_in(workspace, head, base)}
    undone = brought_in and brought_in - set(workspace.changed_paths(head, tree))
    if undone and undone == brought_in:  # the agent backed out of the merge, as with `git stash`
        merged, undone = [], set()
    left_out = build_output.find(workspace, tree, [head, *merged], keep=keep)
    tree = workspace.without(tree, [path for omission in left_out for path in omission.paths])
    return Change(tree, head, merged, left_out, not merged and tree == workspace.tree_of(head), sorted(undone))


def change_of(workspace: Workspace, commit: str, proposal: dict[str, Any] | None) -> Change:
    """Of the files that a turn left in ``commit``."""
    head, *merged = workspace.parents_of(commit)
    return change_in(workspace, workspace.tree_of(commit), head, merged, keep=(proposal or {}).get("keep", []))


def work_in(task: Task, workspace: Workspace, commit: str) -> dict[str, Any]:
    """The task's diff and its proposal, now that a turn has left its files in ``commit``."""
    if not commit:
        return {"diff": ""}
    change, proposal = change_of(workspace, commit, task.proposal), proposal_of(task)
    start = workspace.tree_of(change.head)
    settled = proposal and proposal.settled(start=start, end=change.tree, has_merge=bool(change.merged))
    return {"diff": shown_diff(task, workspace, change), "proposal": as_json(settled)}


def other_checkout(workspace: Workspace, change: Change) -> str:
    """A commit that has exactly these files. The agent may have looked at it, and not gone back."""
    git = workspace.mirror.git
    commits = git("log", "--all", "--no-walk", "--format=%T %h"), git("log", "--all", "-5000", "--format=%T %h")
    found = re.search(rf"^{change.tree} (\w+)", "\n".join(commits), re.MULTILINE)
    return found[1] if found else ""


def wording(task: Task) -> tuple[str, str]:
    """The title and the description of the whole change."""
    if not (proposal := proposal_of(task)):
        return one_line(task.title.removeprefix(DRAFT)), notices.say(task.language, "draft_body")
    calls = proposal.calls
    each = "\n\n".join(f"### {one_line(call.title)}\n\n{call.body}".strip() for call in calls)
    return one_line(proposal.pull_title or calls[0].title), proposal.pull_body or (each if calls[1:] else proposal.body)


def one_line(title: str) -> str:
    return " ".join(title.split())[:TITLE_LENGTH]


def ci_files(workspace: Workspace, change: Change) -> list[str]:
    """CI configuration that a push would bring. What a merge brings in from the base is not the agent's doing."""
    return _ci_unlike(workspace, change.tree, [change.known, *change.merged])


def replayed(workspace: Workspace, change: Change, tree: str, *, onto: str) -> str:
    """``tree`` as it would be on ``onto``, or "" if they conflict.

    git follows renames, and so can carry the edit of a harmless file into CI configuration. That counts as a conflict.
    """
    if onto == change.head:
        return tree
    moved = workspace.replay(tree, made_on=change.head, onto=onto)
    meant = workspace.changed_paths(change.head, tree)
    return moved if moved and set(_ci_unlike(workspace, moved, [onto])) <= set(meant) else ""


def ci_apart_from(workspace: Workspace, tree: str, change: Change) -> list[str]:
    """CI configuration in ``tree`` that is neither as it was before the change, nor as it is after it."""
    return _ci_unlike(workspace, tree, [change.head, *change.merged, change.tree])


def _ci_unlike(workspace: Workspace, tree: str, others: list[str]) -> list[str]:
    differing = [set(workspace.changed_paths(other, tree)) for other in others]
    return sorted(filter(_CI.fullmatch, set.intersection(*differing)))


def ci_diff(task: Task, workspace: Workspace, change: Change) -> str:
    """What an admin must read before a release. No pattern masks it, as a step could be made to match one."""
    paths = ci_files(workspace, change)
    diff = workspace.diff(change.known, change.tree, *paths, whole=True) if paths else ""
    if paths and not diff:
        raise Failure("workspace_error", "git gave no diff of the CI configuration")
    return mask_known(storable(diff), task.repository.instance.known_secrets)


def shown_diff(task: Task, workspace: Workspace, change: Change) -> str:
    """For the task's page: CI configuration first and whole, and then as much of the rest as fits."""
    held = ci_files(workspace, change)
    rest = workspace.diff(workspace.without(change.head, held), workspace.without(change.tree, held))
    rest = mask_keys(storable(rest), task.repository.instance.known_secrets)
    return shorten(ci_diff(task, workspace, change), LONGEST_CI_DIFF) + shorten(rest, LONGEST_DIFF)
