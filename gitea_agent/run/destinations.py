"""Where a change goes when the agent asks for a pull request of its own."""

from gitea_agent.forge.repository import Forge
from gitea_agent.models import Task
from gitea_agent.run import branches
from gitea_agent.run.changes import Change, replayed
from gitea_agent.run.proposals import Proposal
from gitea_agent.run.targets import Target, target_of
from gitea_agent.workspace.workspace import Workspace


def of(task: Task, proposal: Proposal | None, forge: Forge, workspace: Workspace, change: Change) -> Target:
    """The task's own target, unless a separate pull request is wanted.

    That starts from the base where the change can stand alone, and otherwise from the pull request that it was made on.
    """
    target, mirror = target_of(task), workspace.mirror
    if not (proposal and proposal.new_pull and target.pull):
        return target
    pull, branch = forge.find_pull(target.pull), branches.free_name(task, mirror)

    def starting_at(head: str, base: str, base_commit: str, trusted: str = "") -> Target:
        return Target(base, base_commit, branch, head, beside=target.pull, worked_on=target.head, trusted=trusted)

    # Where only the push is in the way, the change is meant for that pull request.
    belongs_to_it = proposal.stacked or change.merged or target.unpushable not in ("", "unpushable_closed")
    if pull is None or pull.merged:
        return starting_at(target.base_commit, target.base, target.base_commit)
    if not belongs_to_it and replayed(workspace, change, change.tree, onto=target.base_commit):
        return starting_at(target.base_commit, target.base, target.base_commit)
    if pull.head.repo_id == pull.base.repo_id and pull.state == "open" and mirror.tip(pull.head.ref):
        return starting_at(target.head, pull.head.ref, target.head)
    return starting_at(target.head, target.base, target.base_commit, trusted=target.base_commit)
