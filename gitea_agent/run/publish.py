"""The host's writes for a turn's change: the push, and what follows it. It never merges and never forces."""

import dataclasses
import re
from itertools import pairwise

from msgspec.structs import replace

from gitea_agent.effects import records
from gitea_agent.forge.objects import PULL_REFS, pull_ref
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure, sentences
from gitea_agent.models import Effect, Task, TriggerKind
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.policy import may_call
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import branches, changes, commits, destinations, patches, targets
from gitea_agent.run.announce import Announcer
from gitea_agent.run.changes import Change
from gitea_agent.run.checks import Checker
from gitea_agent.run.proposals import proposal_of
from gitea_agent.run.writer import Writer
from gitea_agent.workspace import lfs, merging
from gitea_agent.workspace.git import network_failure

PUSH_TRIES = 3


class Publisher(Writer):
    def __init__(self, lease: Lease, forge: Forge) -> None:
        super().__init__(lease, forge)
        self._is_release = self.task.sequel == Task.Sequel.RELEASE
        #: What is said after the notice of a refused push.
        self._reason = ""

    def publish(self) -> None:
        """Safe to repeat from any point, and on a machine that lacks the workspace once the push has happened."""
        task = self.task
        push = task.effects.filter(kind=Effect.Kind.PUSH).first()
        if push and push.state == Effect.State.INTENDED and task.commit and self.forge.repo.shows_code:
            self._look_for(push)
        if push is None or push.state == Effect.State.INTENDED:
            push = self._push() if task.commit else self._without_a_change()
        Announcer(self.lease, self.forge).announce(
            push.remote_id if push and push.state == Effect.State.CONFIRMED else ""
        )

    def _look_for(self, push: Effect) -> None:
        mirror = self.workspace.mirror
        mirror.fetch(remote_of(self.forge), also=pull_ref(self.target.pull))
        mine = ["--fixed-strings", f"--grep={commits.trailer(self.task)}", "--branches", f"--glob={PULL_REFS}"]
        # Any branch: it may have been merged and deleted since.
        since = f"--since={self.task.created_at.timestamp() - 3600:.0f}"
        if found := mirror.git("log", "-1", "--topo-order", "--format=%H", since, *mine):
            records.conclude(push, Effect.State.CONFIRMED, found)

    def _push(self) -> Effect | None:
        task, workspace = self.task, self.workspace
        if not self._has_the_work():
            raise Failure("work_lost")
        change = changes.change_of(workspace, task.commit, task.proposal)
        for note in changes.notes_on(change.left_out, task.language):
            self.lease.note(note)
        if change.is_empty:
            return self._without_a_change()
        if not task.proposal and (commit := changes.other_checkout(workspace, change)):
            self.lease.say("other_checkout", commit=commit)
            return None
        if not may_call(task, "gitea.propose_change"):
            self._show_instead("unpushable_denied", change)
            return None
        if not task.proposal and (change.merged or not self._takes_unproposed_changes()):
            self._show_instead("not_proposed", change)
            return None
        if change.undone:
            self.lease.say("unpushable_undone", paths=notices.codes(change.undone))
            return None
        if change.merged and (paths := merging.unresolved(workspace, change.tree)):
            self.lease.say("unpushable_markers", paths=notices.codes(paths))
            return None
        if (destination := destinations.of(task, proposal_of(task), self.forge, workspace, change)) != self.target:
            self.move_to(destination)
        change = dataclasses.replace(change, trusted=self.target.trusted)
        if self.target.unpushable:
            self._show_instead(self.target.unpushable, change)
            return None

        to_read = changes.ci_diff(task, workspace, change)
        if len(to_read) > changes.LONGEST_CI_DIFF:
            self.lease.say("unpushable_unreadable")
            return None

        push = self.lease.intend(Effect.Kind.PUSH)
        if to_read and not (self._is_release and to_read in task.diff):  # a release is for what its page showed
            self.lease.save(diff=changes.shown_diff(task, workspace, change))
            self.lease.say("held", paths=notices.codes(changes.ci_files(workspace, change)), task=task.pk)
            records.conclude(push, Effect.State.HELD)
        elif refusal := push.body or self._deliver(push, change):
            Effect.objects.filter(pk=push.pk).update(body=refusal)  # once that is said, a retry must not push
            self._show_instead(refusal, change)
            records.conclude(push, Effect.State.REFUSED)
        return push

    def _without_a_change(self) -> Effect | None:
        if self.task.proposal and self.target.lacks_its_pull:
            push = self.lease.intend(Effect.Kind.PUSH)
            records.conclude(push, Effect.State.CONFIRMED, self.target.head)
            return push
        if (proposal := proposal_of(self.task)) and not (proposal.pull_title or proposal.pull_body):
            self.lease.say("no_change")
        return None

    def _takes_unproposed_changes(self) -> bool:
        """A new draft does, as does the bot's own work in progress. On a person's branch they may be experiments."""
        return not self.target.pull or self.target.own_draft or self.task.way == TriggerKind.CHANGES_REQUESTED

    def _has_the_work(self) -> bool:
        workspace = self.workspace
        if not workspace.files.exists():  # another machine, a restored backup, or a change that waited long
            workspace.mirror.fetch(remote_of(self.forge), also=pull_ref(self.target.pull))
        workspace.open(self.forge.repo.object_format_name)
        return bool(workspace.git.resolve(self.task.commit))

    def _deliver(self, push: Effect, change: Change) -> str:
        """Push. If that cannot be, return the notice that says why."""
        try:
            return self._send(push, change)
        except Failure as failure:
            if not failure.code.startswith("gitea_"):
                raise
            if why := targets.why_read_only(self.look_again(failure)):
                return why
            if self.may_pass(failure):
                raise
            if failure.retryable:
                return "unpushable_errors"
            self._reason = " ".join(sentences(failure.code, self.task.language, failure.detail))
            return "unpushable_refused"

    def _send(self, push: Effect, change: Change) -> str:
        """On top of whatever the branch has now, unless it is somebody else's that has the name of a new one."""
        forge, workspace, mirror = self.forge, self.workspace, self.workspace.mirror
        remote = workspace.git.reaching(remote_of(forge))
        if self.target.pull:
            mirror.fetch(remote_of(forge), also=pull_ref(self.target.pull))
        for attempt in range(PUSH_TRIES):
            if why := targets.obstacle(forge, self.target, mirror):
                return why
            tip = mirror.tip(self.target.branch)
            is_new = not (self.target.pull or (tip and branches.is_own(self.task, self.target.branch)))
            if is_new and attempt:
                self.move_to(replace(self.target, branch=branches.free_name(self.task, mirror)))
            tip, ref = self.target.head if is_new else tip or self.target.head, f"refs/heads/{self.target.branch}"
            if not (made := commits.make(self.task, workspace, change, onto=tip)):
                return "unpushable_conflict"
            commit = made[-1]
            if self.task.repository.in_force.check:
                Checker(self.lease, forge, self.target).check(commit, patient=not self.task.retries)
            for parent, each in pairwise([tip, *made]):
                lfs.upload(remote, each, workspace.changed_paths(parent, each, only="AMT"))
            self.lease.confirm()
            records.begin(push)
            only_if_absent = [f"--force-with-lease={ref}:"] if is_new else []
            done = remote.attempt("push", "--porcelain", "--no-verify", *only_if_absent, "origin", f"{commit}:{ref}")
            if not done.returncode:
                records.conclude(push, Effect.State.CONFIRMED, commit)
                return ""
            if "HTTP 413" in done.stderr or "error: 413" in done.stderr:
                return "unpushable_too_large"
            if "hook declined" in done.stdout or "error: 403" in done.stderr:
                break
            if "rejected]" not in done.stdout:
                raise network_failure(done.stderr)
            # Someone was first. It may have been this task, through a worker that had lost its lease.
            self._look_for(push)
            if push.state == Effect.State.CONFIRMED:
                return ""
        return self._why_declined(done.stderr)

    def _why_declined(self, stderr: str) -> str:
        if why := targets.why_read_only(self.look_again()):
            return why
        if "Not allowed to push to protected branch" in stderr:
            return "unpushable_protected" if self.target.pull else "unpushable_name_protected"
        self._reason = self.quoted("\n".join(re.findall(r"^remote: (?:error:)? *+(\S.*?) *$", stderr, re.MULTILINE)))
        return "unpushable_refused"

    def _show_instead(self, notice: str, change: Change) -> None:
        self.lease.say(notice)
        if self._reason:
            self.lease.note(self._reason)
        patches.hand_over(self.lease, self.forge, self.workspace, change)
