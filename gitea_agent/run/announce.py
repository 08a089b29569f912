"""What follows a push: the check's status, and the pull request or its correction."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gitea_agent.effects import pulls, records, statuses
from gitea_agent.forge.refusals import Refusal
from gitea_agent.forge.repository import branch_url
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure, sentences
from gitea_agent.models import Check, Conversation, Effect, TriggerKind
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import changes, descriptions, own_pulls, proof
from gitea_agent.run.changes import DRAFT
from gitea_agent.run.journal import register_log
from gitea_agent.run.proposals import proposal_of
from gitea_agent.run.words import safe
from gitea_agent.run.writer import Writer


class Announcer(Writer):
    def announce(self, pushed: str) -> None:
        """``pushed`` is the branch's new head, if it has one. Safe to repeat, and needs no workspace."""
        task, target = self.task, self.target
        if check := proof.of_commit(task, pushed) if pushed else None:
            with self._dispensable(Effect.Kind.STATUS, "no_status"):
                status = self.lease.intend(Effect.Kind.STATUS, proof.verdict(check, task.language))
                statuses.post(self.forge, status, check, url=task.page_url)
        if pushed and target.pull:
            own_pulls.pushed(task, target.pull, pushed)
            self.lease.save(pull_request_url=target.pull_url)
            self.lease.say("pushed", commit=pushed[:10], url=target.pull_url)
        elif pushed:
            self._open(pushed, check)
        self._correct(pushed)
        if check:
            is_in_full = target.pull and not descriptions.last_written(task.repository, target.pull)
            self.lease.note((proof.report if is_in_full or not check.passed else proof.summary)(check, task.language))

    def _correct(self, pushed: str) -> None:
        """A proposal's wording tells of its change, and so waits for that to be pushed."""
        task, target, proposal = self.task, self.target, proposal_of(self.task)
        task.refresh_from_db(fields=["rewording"])
        title, words = task.rewording.get("title", ""), task.rewording.get("words", "")
        if proposal and target.pull and (pushed or not task.diff):
            title, words = proposal.pull_title or title, proposal.pull_body or words
        if number := target.pull or target.beside:
            with self._dispensable(Effect.Kind.DESCRIPTION, "not_corrected"):
                head = pushed if target.pull else ""
                descriptions.correct(self.lease, self.forge, number, title=title, words=words, pushed=head)

    def _open(self, pushed: str, check: Check | None) -> None:
        task, target, conversation = self.task, self.target, self.task.conversation
        if not task.proposal:
            opened = "opened_draft"
        else:
            opened = "opened_failing" if check and not check.passed else "opened_pull"
        title, words = changes.wording(task)
        title = descriptions.safe_title(task, title if opened == "opened_pull" else DRAFT + title.removeprefix(DRAFT))
        about = {"body": safe(task, words).strip(), "number": task.number, "requester": task.requester}
        body = notices.say(
            task.language, self._pull_body(), **about, name=notices.code(task.schedule or task.requester)
        )
        opening, above = self.lease.intend(Effect.Kind.PULL_REQUEST, body.strip(), title), proof.section(task, check)
        try:
            pulls.open_pull(self.forge, opening, task, title=title, above=above, head=target.branch, base=target.base)
        except Failure as failure:
            self._name_the_branch(failure)
            records.conclude(opening, Effect.State.REFUSED)
        if opening.state == Effect.State.REFUSED:
            return
        own_pulls.opened(task, int(opening.remote_id), pushed)
        if not (target.beside and conversation.pull_number):  # an issue's later requests stay with its first one
            conversation.pull_number = int(opening.remote_id)
            Conversation.objects.filter(pk=conversation.pk).update(pull_number=conversation.pull_number)
        self.lease.save(pull_request_url=opening.url)
        register_log(task, conversation.thread_id)
        self.lease.say(opened, url=opening.url)

    def _pull_body(self) -> str:
        """A merge must not close a schedule's standing issue, whoever asked there."""
        task, beside = self.task, self.target.beside
        if task.way == TriggerKind.SCHEDULE:
            return "schedule_pull_body"
        if task.way == TriggerKind.ASK:
            return "separate_ask_pull_body" if beside else "ask_pull_body"
        is_standing = task.repository.schedules.filter(number=task.number).exists()
        return "separate_pull_body" if beside or is_standing else "pull_body"

    @contextmanager
    def _dispensable(self, kind: Effect.Kind, notice: str) -> Iterator[None]:
        """For a write without which the task can still end well, as long as it says so."""
        try:
            yield
        except Failure as failure:
            self.look_again(failure)
            if self.may_pass(failure):
                raise
            self.lease.say(notice, why=sentences(failure.code, self.task.language, "")[0])
            records.conclude(self.lease.intend(kind), Effect.State.REFUSED)

    def _name_the_branch(self, failure: Failure) -> None:
        """In place of the pull request, unless another try may still open it."""
        target, mirror = self.target, self.workspace.mirror
        if not self.look_again(failure).has_pull_requests:
            why = "no_pull_switched_off"
        elif self.may_pass(failure):
            raise failure
        else:
            why = "no_pull_errors" if failure.retryable else "no_pull_refused"
            with suppress(Failure):
                mirror.fetch(remote_of(self.forge))
                why = why if mirror.tip(target.base) else "no_pull_base_gone"
        self.lease.say(why, base=notices.code(target.base))
        if why == "no_pull_refused" and isinstance(failure, Refusal):
            self.lease.note(self.quoted(f"{failure.status} {failure.words}"))
        url = branch_url(self.task.repository, target.branch)
        self.lease.say(
            "on_branch" if self.task.proposal else "on_branch_unproposed", branch=notices.code(target.branch), url=url
        )
