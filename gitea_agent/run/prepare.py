"""From a claimed task to a workspace that is ready for its turn."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from gitea_agent.effects import markers, outbox, pulls
from gitea_agent.forge.objects import Comment, Issue
from gitea_agent.forge.repository import Forge
from gitea_agent.intake.timeline import is_taken_back
from gitea_agent.messages import notices
from gitea_agent.models import Conversation, Effect, Task, TriggerKind
from gitea_agent.queue import dead_ends
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.transitions import ANSWERED
from gitea_agent.repositories import file
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import attachments, context, scheduled, targets
from gitea_agent.run.asker import Asker
from gitea_agent.run.setup import recipe_for
from gitea_agent.run.targets import Target
from gitea_agent.sandbox.grants import Sandbox
from gitea_agent.sandbox.processes import kill_tree
from gitea_agent.states import State
from gitea_agent.triggers import as_json, trigger_from
from gitea_agent.workspace import dependencies, folders, history, lfs, setup, spare, submodules
from gitea_agent.workspace.workspace import Workspace
from samovar.core.audit import audit


class Withdrawn(Exception):
    """The request no longer stands. The argument says why."""


class WorkspaceChanged(Exception):
    """Something other than a turn has changed the workspace."""


@dataclass(frozen=True)
class Preparation:
    """All that a turn needs."""

    workspace: Workspace
    target: Target
    sandbox: Sandbox
    comments: list[context.FrozenComment]
    attached: dict[int, Path]
    #: Whether an earlier turn's unpushed changes were put aside, rather than left in the files.
    set_aside: bool


def await_receipt(lease: Lease, forge: Forge) -> None:
    """Another worker may be posting it. Whatever this task says must come after it."""
    while not outbox.flush(forge, lease.task.number, now=True):
        lease.check()
        time.sleep(0.05)
        outbox.release_dead_holders()


def prepare(lease: Lease, forge: Forge, *, was_here: bool) -> Preparation:
    task, workspace = lease.task, Workspace.of(lease.task.conversation)
    issue = forge.issue(task.number)
    dead_ends.require_none(forge, task, issue)
    listed = forge.comments(task.number)
    _require_standing(forge, task, issue, listed)
    scheduled.require_standing(forge, task)
    comments = context.freeze(forge, task, listed)
    target = targets.choose(lease, forge, issue, workspace.mirror)
    file.require_current(forge, workspace.mirror.tip(forge.repo.default_branch))
    target = msgspec.structs.replace(target, may_recall=Asker(forge, task).may_read(pulls=not task.is_pull))

    lease.save(target=as_json(target))
    spare.take(workspace, task.repository_id)
    with folders.locked(workspace.root):  # the clean-up may be removing it
        take_over(workspace, forge)
    if workspace.is_dirty():
        if not task.unblocked:
            raise WorkspaceChanged
        workspace.save(f"unblocked-{task.pk}", workspace.snapshot(bounded=False))
    lease.save(unblocked=False)
    if _obey_reset(task, workspace):
        workspace.open(forge.repo.object_format_name)
    cache = set_up(lease, forge, workspace, target)
    set_aside = _check_out(task, forge, workspace, target, cache, carry=was_here)
    sandbox = equip(lease, forge, workspace, target, cache)

    trigger = trigger_from(task.trigger)
    assets = [*trigger.subject.assets, *trigger.assets, *(asset for comment in comments for asset in comment.assets)]
    fetched = attachments.fetch(forge, assets, workspace.attachments)
    for note in fetched.notes:
        lease.note(note)
    return Preparation(workspace, target, sandbox, comments, fetched.files, set_aside)


def take_over(workspace: Workspace, forge: Forge) -> None:
    """End the Codex of a worker that lost its lease, and save what a turn that was cut off left behind."""
    if workspace.process_file.exists():
        kill_tree(workspace.process_file.read_text())
        workspace.process_file.unlink()
    workspace.open(forge.repo.object_format_name)
    if workspace.record.busy == "turn":
        workspace.end_turn()


def sandbox_of(task: Task, workspace: Workspace, read_only: list[Path]) -> Sandbox:
    sandbox = setup.sandbox_for(task.repository, workspace.files, workspace.scratch, workspace.home)
    return replace(sandbox, readable=[*sandbox.readable, workspace.attachments, *read_only])


def require_unanswered(forge: Forge, task: Task, listed: list[Comment]) -> None:
    # A task that only reviews ends with that. A review that it knows of is from an earlier try, and no end.
    may_have_reviewed = task.is_pull and not task.effects.filter(kind=Effect.Kind.REVIEW).exists()
    if markers.marked(forge, listed, markers.marker_start(task, "final")) or (
        may_have_reviewed and pulls.sole_review(forge, task)
    ):
        raise Withdrawn(ANSWERED)


def _require_standing(forge: Forge, task: Task, issue: Issue, listed: list[Comment]) -> None:
    """With polling alone, no event says that a request was taken back."""
    require_unanswered(forge, task, listed)
    if task.sequel or task.turns.exists():
        return
    if issue.state == "closed" and issue.closed_at and issue.closed_at > task.requested_at:
        raise Withdrawn("the issue was closed")
    trigger = trigger_from(task.trigger)
    if trigger.comment_id not in {each.id for each in listed} and is_taken_back(forge, trigger):
        dead_ends.require_none(forge, task)  # it may have gone with its issue, a moment ago
        raise Withdrawn("the mention was deleted")
    closed_at = issue.closed_at if issue.state == "closed" else None
    if task.number == task.conversation.number:
        Conversation.objects.filter(pk=task.conversation_id).update(closed_at=closed_at)


def _obey_reset(task: Task, workspace: Workspace) -> bool:
    """Forget the thread and the files, if someone said reset before this task's request."""
    conversation = task.conversation
    if conversation.reset_after is None or task.pk <= conversation.reset_after:
        return False
    workspace.remember(task=0, merging="", conflicts=[])
    workspace.remove_files()
    conversation.thread_id = ""
    conversation.save(update_fields=["thread_id"])
    Conversation.objects.filter(pk=conversation.pk, reset_after__lt=task.pk).update(reset_after=None)
    return True


def set_up(lease: Lease, forge: Forge, workspace: Workspace, target: Target) -> setup.Cache | None:
    if not forge.repository.in_force.setup:
        return None
    cache = setup.cache_for(forge.repository, target.base, target.base_commit, workspace.mirror)
    ran = setup.ensure(cache, recipe_for(forge, target.base, target.base_commit, lease.watch))
    audit("task.setup_ran" if ran else "task.setup_cached", lease.task, cache=cache.root.name)
    return cache


def _check_out(
    task: Task, forge: Forge, workspace: Workspace, target: Target, cache: setup.Cache | None, *, carry: bool
) -> bool:
    record, clean = workspace.record, workspace.tree_of(target.head)
    known = bool(record.task and workspace.git.resolve(record.head) and workspace.git.has(record.tree))
    leftovers = known and record.tree not in (workspace.tree_of(record.head), clean)
    tree = ""
    if known and carry and _goes_on_from(task, record.task) and (not record.merging or record.head == target.head):
        tree = workspace.replay(record.tree, made_on=record.head, onto=target.head)
    if not tree:
        workspace.remember(task=0, merging="", conflicts=[])
    dependencies.remove_unless_current(workspace, cache.read() if cache else None, tree or clean)
    remote = workspace.git.reaching(remote_of(forge))
    workspace.check_out(target.head, tree or clean, base=target.base_commit, through=remote)
    return leftovers and not tree


def _goes_on_from(task: Task, earlier_id: int) -> bool:
    """Unfinished work stays in the files only for whoever finishes it. Otherwise it might be pushed unasked."""
    waited = Task.objects.filter(pk=earlier_id, state=State.WAITING_USER)
    may_answer = task.way not in (TriggerKind.SCHEDULE, TriggerKind.RED_CI)  # a review pushes nothing
    return earlier_id in (task.pk, task.follows_id) or (may_answer and waited.exists())


def equip(lease: Lease, forge: Forge, workspace: Workspace, target: Target, cache: setup.Cache | None) -> Sandbox:
    task = lease.task
    remote = workspace.git.reaching(remote_of(forge))
    lfs_files = workspace.lfs_files(target.base_commit)
    if pointers := workspace.fetch_lfs(lfs_files, through=remote):
        notice = "lfs_missing" if lfs.is_installed() else "lfs_not_installed"
        lease.say(notice, paths=notices.codes(pointers))
    filled = submodules.fill(
        remote_of(forge),
        workspace.git,
        workspace.files,
        mirrors=workspace.mirror.directory.parent,
        commit=target.head,
        declared_in=target.base_commit,
    )
    for folder in [folder for folder, worked in filled.items() if not worked]:
        path = notices.code(str(folder.relative_to(workspace.files)))
        lease.say("submodule_missing", path=path)

    if cache:
        dependencies.install(workspace, cache)
    changed = workspace.record.tree != workspace.tree_of(target.head)
    history.expose(
        workspace.git, workspace.mirror, head=target.head, branch=target.branch, lfs_files=lfs_files, changed=changed
    )
    safe = [folder for folder, worked in filled.items() if worked and folders.inside(workspace.files, str(folder))]
    # A compiled program that the set-up installed may still look for its files in the cache.
    return sandbox_of(task, workspace, [*safe, *([cache.source, cache.home] if cache else [])])
