"""What the agent's calls of ``gitea.propose_change`` add up to."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gitea_agent.models import Task

MOST_COMMITS = 20


class Call(Struct, frozen=True):
    """One call, which becomes one commit."""

    title: str
    body: str = ""
    keep: list[str] = []
    #: The files at that time, and whether the base was merged into them by then.
    tree: str = ""
    has_merge: bool = False


class Proposal(Call, frozen=True):
    """The last call, those before it, and what they say of the pull request."""

    earlier: list[Call] = []
    new_pull: bool = False
    stacked: bool = False
    pull_title: str = ""
    pull_body: str = ""

    @property
    def calls(self) -> list[Call]:
        return [*self.earlier, Call(self.title, self.body, self.keep, self.tree, self.has_merge)]

    def with_calls(self, calls: list[Call]) -> "Proposal":
        return replace(self, earlier=calls[:-1], **msgspec.structs.asdict(calls[-1]))

    def settled(self, *, start: str, end: str, has_merge: bool) -> "Proposal":
        """As commits that lead from the tree ``start`` to the tree ``end``. A call that adds nothing only rewords."""
        *before, last = self.calls
        # The agent may have backed out of a merge, and then no commit may hold it.
        calls = [call for call in before if has_merge or not call.has_merge]
        calls.append(replace(last, tree=end, has_merge=has_merge))
        commits: list[Call] = []
        for call in calls:
            if commits and (call.tree, call.has_merge) == (commits[-1].tree, commits[-1].has_merge):
                commits[-1] = call
            elif commits or call.has_merge or call.tree != start:
                commits.append(call)
        return self.with_calls(commits or calls[-1:])


def proposal_of(task: Task) -> Proposal | None:
    return msgspec.convert(task.proposal, Proposal) if task.proposal else None
