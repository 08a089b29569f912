"""What the host does for the agent's tools during a turn."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from capabilities import ErrorCode, Refusal
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Task
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import changes, context, diffs, file_links
from gitea_agent.run.targets import obstacle, target_of
from gitea_agent.sandbox.processes import suspended_tree
from gitea_agent.states import ENDED, State
from gitea_agent.workspace import folders, merging, waiting
from gitea_agent.workspace.workspace import Workspace
from samovar.core.masking import mask_keys
from samovar.core.text import storable

_HUNK = re.compile(r"^@@ -(?P<old>\d+)(?:,(?P<olds>\d+))? \+(?P<new>\d+)(?:,(?P<news>\d+))? @@", re.MULTILINE)
_MEND = (
    "Delete or ignore what does not belong in the change. If something that is named as build output does belong, "
    "call this tool again with its path in `keep`."
)


@contextmanager
def as_refusal() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Refusal(failure.message, ErrorCode.EXECUTION_FAILED) from None


@contextmanager
def _exclusive(workspace: Workspace) -> Iterator[None]:
    with folders.locked(workspace.root), suspended_tree(workspace.process_file.read_text()):
        if workspace.record.busy != "turn":
            raise Refusal(ENDED)
        workspace.make_readable()
        yield


def conversation(task: Task) -> list[str]:
    return [mask_keys(str(comment), task.repository.instance.known_secrets) for comment in context.comments_of(task)]


def paths_in_checkout(task: Task, paths: list[str]) -> list[str]:
    """As git names them, however the model wrote them."""
    workspace = Workspace.of(task.conversation)
    return [storable(os.path.normpath(file_links.relative(path, workspace))) for path in paths]


@as_refusal()
def forecast(task: Task, keep: list[str]) -> str:
    """What a proposal would come to, if the turn ended now."""
    with Workspace.of(task.conversation).on_trial() as workspace:
        return _forecast(task, workspace, keep)


def _forecast(task: Task, workspace: Workspace, keep: list[str]) -> str:
    target, forge = target_of(task), Forge(task.repository)
    with _exclusive(workspace):
        record, (tree, unsaved) = workspace.record, workspace.preview(keep, bounded=True)
    if paths := merging.unresolved(workspace, tree):
        raise Refusal(storable(f"Conflict markers are left in {', '.join(paths)}. Resolve them first."))
    change = changes.change_in(workspace, tree, record.head, [*filter(None, [record.merging])], keep=keep)
    if change.undone:
        raise Refusal(notices.say("en", "unpushable_undone", paths=notices.codes(change.undone)))
    said = changes.notes_on([*change.left_out, *unsaved], "en")
    if said:
        said.append(_MEND)
    if absent := [path for path in keep if not workspace.git.has(f"{tree}:{path}")]:
        said.append(f"Not found for `keep`, which must name each ignored file by itself: {notices.codes(absent)}.")
    if not change.is_empty and (commit := changes.other_checkout(workspace, change)):
        said.append(f"The files are exactly those of {commit}. If you only looked at it, go back to {target.branch}.")
    if change.is_empty:
        if target.lacks_its_pull and forge.repo.has_pull_requests:
            said.append("Samovar opens a pull request for the commits that the branch has already.")
        return storable(" ".join(["There is no change, so nothing will be committed unless you make one.", *said]))
    files = notices.codes(workspace.changed_paths(change.head, change.tree), most=changes.MOST_NAMED) or "none"
    if why := obstacle(forge, target, workspace.mirror):
        fate = f"{notices.say('en', why)} Your reply will show it as a patch, so do not say that it was pushed."
    elif paths := changes.ci_files(workspace, change):
        fate = f"The change touches CI configuration ({notices.codes(paths)}), so it waits for an admin to release it."
    else:
        where = f"pull request #{target.pull}" if target.pull else f"a new pull request against {target.base}"
        if not forge.repo.has_pull_requests:
            where = "a branch (pull requests are switched off here)"
        fate = f"When your turn ends, Samovar pushes the change to {where}, and adds the outcome to your reply."
    return storable(" ".join([fate, f"Files: {files}.", *said]))


@as_refusal()
def require_in_diff(task: Task, places: list[tuple[str, str, int]]) -> None:
    """Gitea would take a comment on any line, and then not show it."""
    if not task.is_pull:
        raise Refusal("This is an issue, and only a pull request can be reviewed. Answer in your final message.")
    target, workspace = target_of(task), Workspace.of(task.conversation)
    fork = target.merged_from or workspace.git("merge-base", target.base_commit, target.head)
    renamed_from = {file.path: file.old_path for file in diffs.changed_files(workspace, fork, target.head)}
    for path, side, line in places:
        if path not in renamed_from:
            raise Refusal(f"The pull request does not change {path}.")
        diff = workspace.diff(fork, target.head, renamed_from[path], path)
        shown = [range(int(h[side]), int(h[side]) + int(h[f"{side}s"] or 1)) for h in _HUNK.finditer(diff)]
        if not any(line in lines for lines in shown):
            spans = ", ".join(f"{lines[0]}-{lines[-1]}" for lines in shown if lines) or "none"
            raise Refusal(f"The diff does not show line {line} of {path}. Its lines on the {side} side are: {spans}.")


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
    with _exclusive(workspace):
        if workspace.record.merging:
            raise Refusal("The base is already merged into the files. Resolve the conflicts, and propose the change.")
        conflicts = merging.merge(workspace, base, through=workspace.git.reaching(remote_of(forge)))
    return [storable(path) for path in conflicts]
