"""What the host does for the agent's tools during a turn."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from capabilities import ErrorCode, Refusal
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Task
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import context, diffs
from gitea_agent.run.targets import target_of
from gitea_agent.sandbox.processes import suspended_tree
from gitea_agent.states import ENDED, State
from gitea_agent.workspace import folders, merging, waiting
from gitea_agent.workspace.workspace import Workspace
from samovar.core.masking import mask_keys
from samovar.core.text import storable

_HUNK = re.compile(r"^@@ -(?P<old>\d+)(?:,(?P<olds>\d+))? \+(?P<new>\d+)(?:,(?P<news>\d+))? @@", re.MULTILINE)


@contextmanager
def as_refusal() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Refusal(failure.message, ErrorCode.EXECUTION_FAILED) from None


@contextmanager
def exclusive(workspace: Workspace) -> Iterator[None]:
    with folders.locked(workspace.root), suspended_tree(workspace.process_file.read_text()):
        if workspace.record.busy != "turn":
            raise Refusal(ENDED)
        workspace.make_readable()
        yield


def conversation(task: Task) -> list[str]:
    return [mask_keys(str(comment), task.repository.instance.known_secrets) for comment in context.comments_of(task)]


@as_refusal()
def require_in_diff(task: Task, places: list[tuple[str, str, int]]) -> None:
    """Gitea would take a comment on any line, and then not show it."""
    if not task.is_pull:
        raise Refusal("This is an issue, and only a pull request can be reviewed. Answer in your final message.")
    target, workspace = target_of(task), Workspace.of(task.conversation)
    fork = target.merged_from or workspace.git("merge-base", target.base_commit, target.head)
    renamed_from = paths_in_the_base(workspace, fork, target.head)
    for path, side, line in places:
        if path not in renamed_from:
            raise Refusal(f"The pull request does not change {path}.")
        diff = workspace.diff(fork, target.head, renamed_from[path], path)
        shown = lines_shown(diff, side)
        if not any(line in lines for lines in shown):
            spans = ", ".join(f"{lines[0]}-{lines[-1]}" for lines in shown if lines) or "none"
            raise Refusal(f"The diff does not show line {line} of {path}. Its lines on the {side} side are: {spans}.")


def paths_in_the_base(workspace: Workspace, fork: str, head: str) -> dict[str, str]:
    return {file.path: file.old_path for file in diffs.changed_files(workspace, fork, head)}


def lines_shown(diff: str, side: str) -> list[range]:
    return [range(int(h[side]), int(h[side]) + int(h[f"{side}s"] or 1)) for h in _HUNK.finditer(diff)]


@as_refusal()
def merge_base(task: Task) -> list[str]:
    def require_running() -> None:
        if not Task.objects.filter(pk=task.pk, state=State.RUNNING).exists():
            raise Refusal(ENDED)

    with waiting.watched_by(require_running):
        return _merge_base(task)


def _merge_base(task: Task) -> list[str]:
    target, workspace, forge = target_of(task), Workspace.of(task.conversation), Forge(task.repository)
    if not target.pull or target.unpushable:
        raise Refusal("There is no pull request here whose branch can be pushed to.")
    workspace.mirror.fetch(remote_of(forge))
    base = workspace.mirror.tip(target.base) or target.base_commit
    if not workspace.git.attempt("merge-base", "--is-ancestor", base, target.head).returncode:
        raise Refusal(f"The branch already has all of {target.base}.")
    with exclusive(workspace):
        if workspace.record.merging:
            raise Refusal("The base is already merged into the files. Resolve the conflicts, and propose the change.")
        conflicts = merging.merge(workspace, base, through=workspace.git.reaching(remote_of(forge)))
    return [storable(path) for path in conflicts]
