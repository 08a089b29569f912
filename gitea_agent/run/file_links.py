"""Models link to files by their path in the workspace, which means nothing to a reader on Gitea."""

import os
import re
from urllib.parse import quote, unquote

from gitea_agent.forge.repository import file_url, lines_anchor
from gitea_agent.messages.sanitize import outside_code
from gitea_agent.models import Effect, Task
from gitea_agent.run.targets import target_of
from gitea_agent.workspace.workspace import Workspace

MOST_LINKS = 200

_LINK = re.compile(
    r"(?P<image>!?)\[(?P<label>(?:[^\[\]\n]|\[[^\[\]\n]{0,200}\]){1,400})\]"
    r"\((?:<(?P<spaced>[^<>\n]{1,4096})>|(?P<bare>(?:[^\s()]|\([^\s()]{0,200}\)){1,4096}))"
    r'(?: "[^"\n]{0,400}")?\)'
)
_DEFINITION = re.compile(
    r"^(?P<image>) {0,3}\[(?P<label>[^\[\]\n^]{1,400})\]: +(?:<(?P<spaced>[^<>\n]+)>|(?P<bare>\S+))"
)
_LINES = re.compile(r"(?::|#L)(?P<first>\d+)(?:[:C]\d+)?(?:[-–]L?(?P<last>\d+))?$")
_HEADING = re.compile(r"(?<=\.md)#([^/#]+)$", re.IGNORECASE)


def on_gitea(text: str, task: Task) -> str:
    """Each link leads to the commit that the task pushed, or else to the one that it worked on."""
    workspace = Workspace.of(task.conversation)
    looked_up = 0

    def relink(link: re.Match[str]) -> str:
        nonlocal looked_up
        written = (link["spaced"] or unquote(link["bare"])).removeprefix("file://")
        lines = _LINES.search(written)
        place = written[: lines.start()] if lines else written
        heading = _HEADING.search(place)
        place = place[: heading.start()] if heading else place
        path = place.removeprefix(f"{workspace.files}/").removeprefix("./").rstrip("/")
        is_ours = place.startswith(f"{workspace.root}/")
        if not is_ours and re.match(r"[/#]|[\w+.-]+:", place):
            return link[0]
        looked_up += 1
        if commit := looked_up <= MOST_LINKS and _commit_with(task, workspace, path):
            anchor = f"#{quote(heading[1])}" if heading else lines_anchor(path, *lines.groups()) if lines else ""
            url = file_url(task.repository, commit, path, raw=bool(link["image"]))
            place = f": {url}{anchor}" if link.re is _DEFINITION else f"({url}{anchor})"
            return f"{link['image']}[{link['label']}]{place}"
        was_not_pushed = is_ours or (".." not in path and os.path.lexists(workspace.files / path))
        return link["label"] if was_not_pushed and link.re is _LINK else link[0]

    return relative(outside_code(outside_code(text, _LINK, relink), _DEFINITION, relink), workspace)


def relative(text: str, workspace: Workspace) -> str:
    """Paths as they are from the repository's root."""
    return re.sub(
        rf"(?:file://)?{re.escape(str(workspace.files))}(/|(?![\w-]))", lambda found: "" if found[1] else ".", text
    )


def _commit_with(task: Task, workspace: Workspace, path: str) -> str:
    pushed = task.effects.filter(kind=Effect.Kind.PUSH, state=Effect.State.CONFIRMED).first()
    commit = pushed.remote_id if pushed else target_of(task).head if task.target else ""
    git = workspace.git if workspace.files.exists() else workspace.mirror.git
    return commit if commit and path.isprintable() and git.directory.exists() and git.has(f"{commit}:{path}") else ""
