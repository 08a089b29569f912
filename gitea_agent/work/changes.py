"""What of a turn's files may be published, and as which commit."""

import re
from dataclasses import dataclass, replace

from gitea_agent import notices
from gitea_agent.effects.prose import plain
from gitea_agent.intake.triggers import trigger_from
from gitea_agent.models import Task
from gitea_agent.workspace.workspace import Workspace

TITLE_LENGTH = 200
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
    title: str
    body: str
    draft: bool


def change_of(task: Task, workspace: Workspace) -> Change | None:
    """All that was proposed. Without a proposal, only what changed in tracked files, as a draft."""
    tree, head, *merged = workspace.git("rev-parse", f"{task.commit}^{{tree}}", f"{task.commit}^@").split()
    if task.proposal:
        return Change(tree, head, merged, *wording(task), draft=False)
    if added := workspace.changed_paths(head, tree, "--diff-filter=A"):
        git = replace(workspace.git, index=workspace.git.directory / "draft-index")
        git("read-tree", tree)
        git("update-index", "--force-remove", "-z", "--stdin", input="\0".join([*added, ""]))
        tree = git("write-tree")
    if tree == workspace.tree_of(head):
        return None
    return Change(tree, head, merged, *wording(task), draft=True)


def wording(task: Task) -> tuple[str, str]:
    """The title and the body, of the commit and of the pull request."""
    said = task.proposal or {"title": task.title, "body": notices.say(task.language, "draft_body")}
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
    text = plain(f"{change.title}\n\n{change.body}", secrets=[instance.token]).strip()
    message = "\n".join(filter(None, [f"{text}\n", credit, trailer(task)])) + "\n"
    bot = {"NAME": instance.bot_login, "EMAIL": instance.bot_email}
    identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in bot.items()}
    return workspace.commit(tree, onto, *change.merged, message=message, **identity)
