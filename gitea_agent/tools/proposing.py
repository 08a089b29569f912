"""Recording a commit for the agent, and telling it what will become of that."""

import dataclasses
import os
from typing import Any

from msgspec.structs import replace

from capabilities import Refusal
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.models import Task, TriggerKind
from gitea_agent.run import changes, conventions, descriptions, destinations, file_links, red_ci
from gitea_agent.run.changes import Change
from gitea_agent.run.proposals import MOST_COMMITS, Call, Proposal, proposal_of
from gitea_agent.run.targets import Target, obstacle, target_of
from gitea_agent.states import ENDED, State
from gitea_agent.tools.checkout import as_refusal, exclusive
from gitea_agent.triggers import as_json
from gitea_agent.workspace import folders, merging
from gitea_agent.workspace.limits import Omission
from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import storable

_MEND = (
    "Delete or ignore what does not belong in the change. If something that is named as build output does belong, "
    "call this tool again with `amend`, and with its path in `keep`."
)
_WAY_AROUND = ("unpushable_fork", "unpushable_default", "unpushable_closed", "unpushable_protected")


@as_refusal()
def propose(task: Task, title: str, body: str, keep: list[str], *, amend: bool, wishes: dict[str, Any]) -> str:
    if task.way == TriggerKind.RED_CI and wishes.get("new_pull"):
        raise Refusal(red_ci.NO_NEW_PULL)
    workspace = Workspace.of(task.conversation)
    # As git names them, however the model wrote them.
    keep = [storable(os.path.normpath(file_links.relative(path, workspace))) for path in keep]
    with folders.locked(workspace.root / "proposal"), workspace.on_trial():  # a model can make calls side by side
        task.refresh_from_db(fields=["proposal"])
        so_far = proposal_of(task)
        calls = so_far.calls[: -1 if amend else None] if so_far else []
        if len(calls) >= MOST_COMMITS:
            raise Refusal(f"A task makes at most {MOST_COMMITS} commits. Use `amend` to add to the last one.")
        all_kept = sorted({*keep, *(so_far.keep if so_far else [])})
        change, left_out = _change(workspace, all_kept)
        call = Call(title, body, all_kept, change.tree, bool(change.merged))
        proposal = replace(so_far or Proposal(title), **wishes).with_calls([*calls, call])
        said = _Forecast(task, workspace, proposal, change).sentences(left_out, keep)
        workspace.outlast_trial(change.tree)
        if not Task.objects.filter(pk=task.pk, token=task.token_id, state=State.RUNNING).update(
            proposal=as_json(proposal)
        ):
            raise Refusal(ENDED)
    return storable(" ".join(filter(None, said)))


def _change(workspace: Workspace, keep: list[str]) -> tuple[Change, list[Omission]]:
    with exclusive(workspace):
        record, (tree, unsaved) = workspace.record, workspace.preview(keep, bounded=True)
    if paths := merging.unresolved(workspace, tree):
        raise Refusal(storable(f"Conflict markers are left in {', '.join(paths)}. Resolve them first."))
    change = changes.change_in(workspace, tree, record.head, [*filter(None, [record.merging])], keep=keep)
    if change.undone:
        raise Refusal(notices.say("en", "unpushable_undone", paths=notices.codes(change.undone)))
    return change, [*change.left_out, *unsaved]


class _Forecast:
    """What the proposal would come to, if the turn ended now."""

    def __init__(self, task: Task, workspace: Workspace, proposal: Proposal, change: Change) -> None:
        self.task, self.workspace, self.proposal, self.change = task, workspace, proposal, change
        self.forge = Forge(task.repository)
        self.target = destinations.of(task, proposal, self.forge, workspace, change)

    def sentences(self, left_out: list[Omission], keep: list[str]) -> list[str]:
        workspace, change, target = self.workspace, self.change, self.target
        said = changes.notes_on(left_out, "en")
        if said:
            said.append(_MEND)
        if absent := [path for path in keep if not workspace.git.has(f"{change.tree}:{path}")]:
            said.append(f"Not found for `keep`, which must name each ignored file by itself: {notices.codes(absent)}.")
        said.append(self._correction())
        if change.is_empty:
            if target_of(self.task).lacks_its_pull and self.forge.repo.has_pull_requests:
                said.append("Samovar opens a pull request for the commits that the branch has already.")
            return ["There is no change, so nothing will be committed unless you make one.", *said]
        if commit := changes.other_checkout(workspace, change):
            branch = target_of(self.task).branch
            said.append(f"The files are exactly those of {commit}. If you only looked at it, go back to {branch}.")
        said.append(conventions.on_subject(workspace.mirror, target.base_commit, self.proposal.title))
        if not target.pull:
            words = self.proposal.pull_body or self.proposal.body
            said.append(conventions.on_description(workspace.mirror, target_of(self.task).base_commit, words))
        return [self._fate(target), self._files(), *said]

    def _files(self) -> str:
        workspace, change = self.workspace, self.change
        start = workspace.tree_of(change.head)
        *before, _ = self.proposal.settled(start=start, end=change.tree, has_merge=bool(change.merged)).calls
        paths = workspace.changed_paths(before[-1].tree if before else start, change.tree)
        return f"This is commit {len(before) + 1}. Files: {notices.codes(paths, most=changes.MOST_NAMED) or 'none'}."

    def _fate(self, target: Target) -> str:
        if why := obstacle(self.forge, target, self.workspace.mirror):
            fate = f"{notices.say('en', why)} Your reply will show it as a patch, so do not say that it was pushed."
            way_around = " For a separate pull request instead, call this again with `newPullRequest`."
            return fate + (way_around if why in _WAY_AROUND and self.task.way != TriggerKind.RED_CI else "")
        if paths := changes.ci_files(self.workspace, dataclasses.replace(self.change, trusted=target.trusted)):
            return (
                f"The change touches CI or Samovar configuration ({notices.codes(paths)}), "
                "so it waits for an admin to release it."
            )
        where = f"pull request #{target.pull}" if target.pull else f"a new pull request against {target.base}"
        if target.beside:
            where += f", {'with' if target.head == target.worked_on else 'without'} the commits of #{target.beside}"
        if not self.forge.repo.has_pull_requests:
            where = "a branch (pull requests are switched off here)"
        return f"When your turn ends, Samovar pushes the change to {where}, and adds the outcome to your reply."

    def _correction(self) -> str:
        if not (self.target.pull and (self.proposal.pull_title or self.proposal.pull_body)):
            return ""
        if descriptions.last_written(self.task.repository, self.target.pull):
            return f"Samovar corrects the wording of #{self.target.pull}, and keeps what people have edited."
        return f"You did not open #{self.target.pull}, so this tool leaves its title and description as they are."
