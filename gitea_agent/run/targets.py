"""Which commit a task works on, and where its change would go."""

import msgspec
from msgspec import Struct

from gitea_agent.forge.objects import Issue, Pull, Repo, pull_ref
from gitea_agent.forge.repository import Forge
from gitea_agent.intake.timeline import was_pushed_to_after
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Task
from gitea_agent.queue.leases import Lease
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import branches
from gitea_agent.triggers import trigger_from
from gitea_agent.workspace.mirror import Mirror


class Target(Struct, frozen=True):
    base: str
    base_commit: str
    branch: str
    head: str
    #: The pull request of that branch, if it has one yet.
    pull: int | None = None
    pull_url: str = ""
    #: The head that whoever asked saw. The diff in the prompt is of this one.
    seen_head: str = ""
    #: The notice that says why nothing can be pushed to the branch, if nothing can.
    unpushable: str = ""
    #: Whether the pull request is a draft that the bot opened.
    own_draft: bool = False
    #: Where a merged pull request had left its base. The base may hold its commits now, so git cannot tell.
    merged_from: str = ""
    #: For a separate pull request: the one that the task worked on, and that one's head.
    beside: int | None = None
    worked_on: str = ""
    #: The base, if the repository has ``head`` on no branch. See ``Change``.
    trusted: str = ""
    #: False if whoever asked may not read both issues and pull requests, of which earlier sessions hold the text.
    may_recall: bool = True

    @property
    def lacks_its_pull(self) -> bool:
        """An earlier task pushed the branch, and Gitea gave it no pull request."""
        return not self.pull and self.head != self.base_commit


def target_of(task: Task) -> Target:
    return msgspec.convert(task.target, Target)


def choose(lease: Lease, forge: Forge, issue: Issue, mirror: Mirror) -> Target:
    """Bring the mirror up to date, and find the task's place in it."""
    task = lease.task
    if not forge.repo.shows_code:
        raise Failure("code_off")
    number = task.number if task.is_pull else task.conversation.pull_number
    pull = forge.find_pull(number) if number else None
    if pull and not task.is_pull and pull.state != "open":
        pull = None  # the bot's earlier pull request is done with, so this is new work
    mirror.fetch(remote_of(forge), also=pull_ref(pull.number if pull else None))
    if not mirror.tip(forge.repo.default_branch):
        if pull or any(branches.all_in(mirror)):
            raise Failure("repository_empty")
        return _of_nothing(forge, mirror)
    return _of_pull(task, forge, pull, mirror) if pull else _of_issue(lease, forge, issue, mirror)


def obstacle(forge: Forge, target: Target, mirror: Mirror) -> str:
    """The notice that says why a push would be in vain now, if that is known beforehand."""
    if why := why_read_only(forge.repo) or target.unpushable:
        return why
    if not target.pull:
        return ""
    if pull := forge.find_pull(target.pull):
        return why_unpushable(forge, pull, mirror)
    return "unpushable_pull_gone"


def why_read_only(repo: Repo) -> str:
    if repo.mirror:
        return "unpushable_mirror"
    if not repo.shows_code:
        return "unpushable_code_off"
    return "unpushable_read_only" if repo.permissions and not repo.can_push else ""


def why_unpushable(forge: Forge, pull: Pull, mirror: Mirror) -> str:
    if pull.head.repo_id != pull.base.repo_id:
        return "unpushable_fork"
    if pull.head.ref == forge.repo.default_branch:
        return "unpushable_default"
    if pull.state != "open" or not mirror.tip(pull.head.ref):
        return "unpushable_closed"
    return "unpushable_protected" if forge.is_protected(pull.head.ref) else ""


def _of_issue(lease: Lease, forge: Forge, issue: Issue, mirror: Mirror) -> Target:
    task = lease.task
    base = issue.ref.removeprefix("refs/heads/") or forge.repo.default_branch
    if not mirror.tip(base):
        lease.say("branch_missing", branch=notices.code(base))
        base = forge.repo.default_branch
    commit = mirror.tip(base)
    if branch := branches.left_without_a_pull(task, mirror, base):
        return Target(base, commit, branch, mirror.tip(branch))
    return Target(base, commit, branches.free_name(task, mirror), commit)


def _of_nothing(forge: Forge, mirror: Mirror) -> Target:
    """An empty commit stands in for the first. It is never pushed: the bot's branch would become the default one."""
    facts = {"NAME": "samovar", "EMAIL": "samovar", "DATE": "2000-01-01T00:00:00Z"}
    fixed = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in facts.items()}
    commit = mirror.git("commit-tree", mirror.git("mktree"), input="The repository is empty", **fixed)
    base = forge.repo.default_branch
    return Target(base, commit, base, commit, unpushable="unpushable_empty")


def _of_pull(task: Task, forge: Forge, pull: Pull, mirror: Mirror) -> Target:
    unpushable = why_unpushable(forge, pull, mirror)
    on_its_branch = unpushable in ("", "unpushable_protected")
    latest = mirror.tip(pull.head.ref) if on_its_branch else mirror.git.resolve(pull_ref(pull.number))
    if not latest:
        raise Failure("gitea_unavailable", f"the pull request {pull.number} has no head yet")
    trigger = trigger_from(task.trigger)
    then = trigger.subject.head
    seen = mirror.git.resolve(then.sha) if then and then.sha else latest
    # A stranger can push to their own pull request after the request, and nobody has asked for that code to be run.
    strangers = unpushable == "unpushable_fork" or not mirror.tip(pull.head.ref)
    if strangers and (not seen or (task.is_pull and not then and was_pushed_to_after(forge, pull, trigger))):
        raise Failure("head_replaced")
    head, seen = seen if strangers else latest, seen or latest
    base = pull.base.ref if mirror.tip(pull.base.ref) else forge.repo.default_branch
    branch = pull.head.ref if on_its_branch else f"pull-{pull.number}"
    own_draft = pull.draft and forge.is_bot(pull.user)
    target = Target(base, mirror.tip(base), branch, head, pull.number, pull.html_url, seen, unpushable, own_draft)
    if pull.merged and (fork := mirror.git.resolve(pull.merge_base)):  # its branch may have gone on since
        return msgspec.structs.replace(target, head=latest, seen_head=latest, merged_from=fork)
    return target
