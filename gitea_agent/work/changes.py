"""What of a turn's files may be published, and as which commit."""

import re
from dataclasses import dataclass

from gitea_agent import notices
from gitea_agent.effects.prose import plain
from gitea_agent.intake.triggers import trigger_from
from gitea_agent.models import Task
from gitea_agent.work import file_links
from gitea_agent.workspace import build_output
from gitea_agent.workspace.build_output import Omission
from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import storable

TITLE_LENGTH = 200
MOST_NAMED = 50
DRAFT = "WIP: "  # Gitea ignores `draft`, and goes by the title
#: A push runs these, with the repository's secrets.
_CI = re.compile(
    r"\.(gitea|github|forgejo)(/(workflows|actions)(/.*)?)?|\.(woodpecker|circleci|buildkite)(/.*)?"
    r"|\.(drone|woodpecker|gitlab-ci)\.(ya?ml|star|jsonnet)|(.*/)?Jenkinsfile",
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

    def notes(self, language: str) -> list[str]:
        """What was left out, and why."""
        limits = {"files": build_output.MOST_FILES, "file_mb": build_output.FILE_MB, "total_mb": build_output.TOTAL_MB}
        names = {why: [each.name for each in self.left_out if each.reason == why] for why in build_output.Reason}
        return [
            notices.say(
                language, f"left_out_{why}", paths=notices.codes(map(storable, found), most=MOST_NAMED), **limits
            )
            for why, found in names.items()
            if found
        ]


def change_in(workspace: Workspace, tree: str, head: str, merged: list[str], *, keep: list[str]) -> Change:
    left_out = build_output.find(workspace, tree, [head, *merged], keep=keep)
    tree = workspace.without(tree, [path for omission in left_out for path in omission.paths])
    return Change(tree, head, merged, left_out, is_empty=not merged and tree == workspace.tree_of(head))


def change_of(task: Task, workspace: Workspace) -> Change:
    """Of the files that the task's turn left."""
    tree, head, *merged = workspace.git("rev-parse", f"{task.commit}^{{tree}}", f"{task.commit}^@").split()
    return change_in(workspace, tree, head, merged, keep=(task.proposal or {}).get("keep", []))


def wording(task: Task) -> tuple[str, str]:
    """The title and the body, of the commit and of the pull request."""
    said = task.proposal or {"title": task.title.removeprefix(DRAFT), "body": notices.say(task.language, "draft_body")}
    return " ".join(said["title"].split())[:TITLE_LENGTH], said["body"]


def ci_files(workspace: Workspace, change: Change) -> list[str]:
    """CI configuration that the agent changed. What a merge brings in from the base is not its doing."""
    differing = [set(workspace.changed_paths(parent, change.tree)) for parent in (change.head, *change.merged)]
    return sorted(filter(_CI.fullmatch, set.intersection(*differing)))


def trailer(task: Task) -> str:
    return f"Samovar-Task: {task.uuid}"


def commit(task: Task, workspace: Workspace, change: Change, *, onto: str) -> str:
    """The change as a commit on ``onto``, by the bot and whoever asked; "" if it conflicts with what is there."""
    if not (tree := workspace.replay(change.tree, made_on=change.head, onto=onto)):
        return ""
    instance, asker = task.repository.instance, trigger_from(task.trigger).sender
    credit = f"Co-authored-by: {asker.login} <{asker.email}>" if asker.email.isprintable() and asker.email else ""
    text = plain(file_links.relative("\n\n".join(wording(task)), workspace), secrets=[instance.token]).strip()
    message = "\n".join(filter(None, [f"{text}\n", credit, trailer(task)])) + "\n"
    bot = {"NAME": instance.bot_login, "EMAIL": instance.bot_email}
    identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in bot.items()}
    return workspace.commit(tree, onto, *change.merged, message=message, **identity)
