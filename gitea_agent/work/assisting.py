"""What the host does for the agent's tools during a turn."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from capabilities import ErrorCode, Refusal
from gitea_agent.codex.processes import held_still
from gitea_agent.failures import Failure
from gitea_agent.gitea.forge import Forge
from gitea_agent.models import Task
from gitea_agent.work import context
from gitea_agent.work.targets import target_of
from gitea_agent.workspace import folders, merging
from gitea_agent.workspace.workspace import Workspace
from samovar.core.masking import hide
from samovar.core.text import storable

_HUNK = re.compile(r"^@@ -(?P<old>\d+)(?:,(?P<olds>\d+))? \+(?P<new>\d+)(?:,(?P<news>\d+))? @@", re.MULTILINE)


@contextmanager
def telling_the_agent() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Refusal(failure.message, ErrorCode.EXECUTION_FAILED) from None


@contextmanager
def _to_the_host_alone(workspace: Workspace) -> Iterator[None]:
    with folders.locked(workspace.root), held_still(workspace.codex_file.read_text()):
        if workspace.record.busy != "turn":
            raise Refusal("The time for this has passed.")
        workspace.make_readable()
        yield


def conversation(task: Task) -> list[str]:
    return [hide(str(remark), [task.repository.instance.token]) for remark in context.remarks_of(task)]


@telling_the_agent()
def require_resolved(task: Task) -> None:
    workspace = Workspace.of(task.conversation)
    if not workspace.record.merging:
        return
    with _to_the_host_alone(workspace):
        paths = merging.unresolved(workspace, workspace.snapshot())
    if paths:
        raise Refusal(storable(f"Conflict markers are left in {', '.join(paths)}. Resolve them first."))


@telling_the_agent()
def require_in_diff(task: Task, places: list[tuple[str, str, int]]) -> None:
    """Gitea would take a comment on any line, and then not show it."""
    if not task.is_pull:
        raise Refusal("This is an issue, and only a pull request can be reviewed. Use gitea.reply.")
    target, workspace = target_of(task), Workspace.of(task.conversation)
    fork = workspace.git("merge-base", target.base_commit, target.head)
    listed = iter(workspace.git.items("diff-tree", "-r", "-z", "--name-status", "--find-renames", fork, target.head))
    renamed_from = {}
    for status in listed:
        old = next(listed)
        renamed_from[next(listed) if status.startswith("R") else old] = old
    for path, side, line in places:
        if path not in renamed_from:
            raise Refusal(f"The pull request does not change {path}.")
        diff = workspace.diff(fork, target.head, renamed_from[path], path)
        shown = [range(int(h[side]), int(h[side]) + int(h[f"{side}s"] or 1)) for h in _HUNK.finditer(diff)]
        if not any(line in lines for lines in shown):
            spans = ", ".join(f"{lines[0]}-{lines[-1]}" for lines in shown if lines) or "none"
            raise Refusal(f"The diff does not show line {line} of {path}. Its lines on the {side} side are: {spans}.")


@telling_the_agent()
def merge_base(task: Task) -> list[str]:
    target, workspace, forge = target_of(task), Workspace.of(task.conversation), Forge(task.repository)
    if not target.pull or target.unpushable:
        raise Refusal("There is no pull request here whose branch can be pushed to.")
    workspace.mirror.fetch(forge, forge.repo)
    base = workspace.mirror.tip(target.base) or target.base_commit
    if not workspace.git.attempt("merge-base", "--is-ancestor", base, target.head).returncode:
        raise Refusal(f"The branch already has all of {target.base}.")
    with _to_the_host_alone(workspace):
        if workspace.record.merging:
            raise Refusal("The base is already merged into the files. Resolve the conflicts, and propose the change.")
        conflicts = merging.merge(workspace, base, through=workspace.git.reaching(forge))
    return [storable(path) for path in conflicts]
