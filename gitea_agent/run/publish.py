"""The host's writes for a turn's change: the push, and the pull request. It never merges and never forces."""

import re
from contextlib import suppress

from msgspec.structs import replace

from gitea_agent.effects import pulls, records
from gitea_agent.forge.objects import PULL_REFS, Repo, pull_ref
from gitea_agent.forge.refusals import Refusal
from gitea_agent.forge.repository import Forge, branch_url
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure, sentences
from gitea_agent.messages.sanitize import safe_code, safe_comment, safe_commit_message
from gitea_agent.models import Conversation, Effect, Task, TriggerKind
from gitea_agent.queue import dead_ends
from gitea_agent.queue.leases import Lease
from gitea_agent.queue.policy import may_call
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import branches, changes, file_links, own_pulls, patches, targets
from gitea_agent.run.changes import DRAFT, Change
from gitea_agent.run.journal import register_log
from gitea_agent.triggers import as_json
from gitea_agent.workspace import lfs, merging
from gitea_agent.workspace.git import network_failure
from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import shorten, storable

PUSH_TRIES = 3
LONGEST_QUOTE = 1000


class Publisher:
    def __init__(self, lease: Lease, forge: Forge) -> None:
        self.lease, self.forge, self.task = lease, forge, lease.task
        self.target = targets.target_of(self.task)
        self.workspace = Workspace.of(self.task.conversation)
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
        if push and push.state == Effect.State.CONFIRMED:
            self._announce(push)

    def _look_for(self, push: Effect) -> None:
        mirror = self.workspace.mirror
        mirror.fetch(remote_of(self.forge), also=pull_ref(self.target.pull))
        mine = ["--fixed-strings", f"--grep={changes.trailer(self.task)}", "--branches", f"--glob={PULL_REFS}"]
        # Any branch: it may have been merged and deleted since.
        if found := mirror.git("log", "-1", "--format=%H", f"--since={push.created_at.timestamp() - 3600:.0f}", *mine):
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
        if self.task.proposal:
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
            if why := targets.why_read_only(self._look_again(failure)):
                return why
            if self._may_pass(failure):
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
                self.target = replace(self.target, branch=branches.free_name(self.task, mirror))
                self.lease.save(target=as_json(self.target))
            tip, ref = change.head if is_new else tip or change.head, f"refs/heads/{self.target.branch}"
            if not (commit := changes.commit(self.task, workspace, change, onto=tip)):
                return "unpushable_conflict"
            lfs.upload(remote, commit, workspace.changed_paths(tip, commit, only="AMT"))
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
        if why := targets.why_read_only(self._look_again()):
            return why
        if "Not allowed to push to protected branch" in stderr:
            return "unpushable_protected" if self.target.pull else "unpushable_name_protected"
        self._reason = self._quoted("\n".join(re.findall(r"^remote: (?:error:)? *+(\S.*?) *$", stderr, re.MULTILINE)))
        return "unpushable_refused"

    def _look_again(self, failure: Failure | None = None) -> Repo:
        """The repository as it is after a refusal. A ``failure`` that came of an outage is raised."""
        if failure and failure.retryable and self.forge.is_down():
            raise failure
        dead_ends.require_none(self.forge, self.task)
        return self.forge.repo

    def _may_pass(self, failure: Failure) -> bool:
        return self.task.retries < failure.retries

    def _quoted(self, words: str) -> str:
        safe = safe_code(storable(words), secrets=self.task.repository.instance.known_secrets).strip()
        return safe and notices.say(self.task.language, "gitea_said", words=notices.block(shorten(safe, LONGEST_QUOTE)))

    def _show_instead(self, notice: str, change: Change) -> None:
        self.lease.say(notice)
        if self._reason:
            self.lease.note(self._reason)
        patches.hand_over(self.lease, self.forge, self.workspace, change)

    def _announce(self, push: Effect) -> None:
        task, target = self.task, self.target
        if target.pull:
            own_pulls.pushed(task, target.pull, push.remote_id)
            self.lease.save(pull_request_url=target.pull_url)
            return self.lease.say("pushed", commit=push.remote_id[:10], url=target.pull_url)

        hidden = task.repository.instance.known_secrets
        title, said = changes.wording(task)
        title = safe_commit_message(title if task.proposal else DRAFT + title, secrets=hidden)
        said = safe_comment(file_links.on_gitea(said, task), secrets=hidden)
        body = notices.say(task.language, "pull_body", body=said, number=task.number, requester=task.requester)
        opening = self.lease.intend(Effect.Kind.PULL_REQUEST, body.strip())
        try:
            pulls.open_pull(self.forge, opening, task, title=title, head=target.branch, base=target.base)
        except Failure as failure:
            self._name_the_branch(failure)
            records.conclude(opening, Effect.State.REFUSED)
        if opening.state == Effect.State.REFUSED:
            return None
        own_pulls.opened(task, int(opening.remote_id), push.remote_id)
        task.conversation.pull_number = int(opening.remote_id)
        Conversation.objects.filter(pk=task.conversation_id).update(pull_number=task.conversation.pull_number)
        self.lease.save(pull_request_url=opening.url)
        register_log(task, task.conversation.thread_id)
        return self.lease.say("opened_pull" if task.proposal else "opened_draft", url=opening.url)

    def _name_the_branch(self, failure: Failure) -> None:
        """In place of the pull request, unless another try may still open it."""
        target, mirror = self.target, self.workspace.mirror
        if not self._look_again(failure).has_pull_requests:
            why = "no_pull_switched_off"
        elif self._may_pass(failure):
            raise failure
        else:
            why = "no_pull_errors" if failure.retryable else "no_pull_refused"
            with suppress(Failure):
                mirror.fetch(remote_of(self.forge))
                why = why if mirror.tip(target.base) else "no_pull_base_gone"
        self.lease.say(why, base=notices.code(target.base))
        if why == "no_pull_refused" and isinstance(failure, Refusal):
            self.lease.note(self._quoted(f"{failure.status} {failure.words}"))
        url = branch_url(self.task.repository, target.branch)
        self.lease.say(
            "on_branch" if self.task.proposal else "on_branch_unproposed", branch=notices.code(target.branch), url=url
        )
