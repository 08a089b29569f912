"""Reading an issue's requests from Gitea itself: for webhooks that tell too little, and for those that never came."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain

from msgspec.structs import replace

from gitea_agent.effects.markers import marker_start
from gitea_agent.forge.objects import Comment, Issue, Review
from gitea_agent.forge.repository import Forge
from gitea_agent.intake.mentions import Command, command_in, mentions
from gitea_agent.models import Task, TriggerKind
from gitea_agent.queue.entry import uuid_for
from gitea_agent.triggers import Subject, Trigger, bounded, event_key, opening_key, review_key

#: Gitea stamps the rows of one action one after the other.
_SAME_ACTION = timedelta(seconds=5)


def triggers_since(forge: Forge, issue: Issue, since: datetime) -> list[Trigger]:
    """Oldest first, and none from before the repository was connected."""
    search = _Search(forge, issue, since)
    found = [each if search.vouches_for(each) else replace(each, sender_known=False) for each in search.triggers()]
    fresh = [each for each in found if each.at >= since and each.at > forge.repository.connected_at]
    open_ = [each for each in fresh if not forge.is_bot(each.sender) and not search.answered_before_restore(each)]
    return sorted(open_, key=lambda each: each.at)


def is_taken_back(forge: Forge, trigger: Trigger) -> bool:
    """Whether the comment is gone, or every mention of a review."""
    if trigger.comment_id:
        return not forge.has_comment(trigger.comment_id)
    if trigger.way != TriggerKind.REVIEW:
        return False
    number, bot = trigger.subject.number, forge.repository.instance.bot_login
    return not any(
        mentions(text, bot)
        for review in forge.reviews(number)
        if review_key(review.id) == trigger.key
        for text in (review.body, *(each.body for each in forge.inline_comments(number, review)))
    )


def was_pushed_to_after(forge: Forge, pull: Issue, trigger: Trigger) -> bool:
    """For a trigger without its pull request's head, which a comment's webhook lacks on older servers."""
    return _Search(forge, pull, trigger.at).was_pushed_to_after(trigger)


def quote_inline(comment: Comment) -> str:
    return f"{comment.path}, line {comment.position or comment.original_position}:\n{comment.body}"


class _Search:
    def __init__(self, forge: Forge, issue: Issue, since: datetime) -> None:
        self.forge, self.issue, self.since = forge, issue, since
        self.repository = forge.repository
        self.bot = self.repository.instance.bot_login
        self.subject = Subject.of(issue, forge.pull(issue.number) if issue.is_pull else None)
        reviews = forge.reviews(issue.number) if issue.is_pull else []
        self.reviews = {
            review: forge.inline_comments(issue.number, review) for review in reviews if review.is_submitted
        }
        # After the reviews, so that it has the submission of each.
        self.timeline = forge.timeline(issue.number, since, chain(*self.reviews.values()))

    def vouches_for(self, trigger: Trigger) -> bool:
        """The issue is read as it is now. Whether that is, as far as Gitea tells, what the sender saw or wrote."""
        return not (self.was_pushed_to_after(trigger) or self._may_be_edited_after(trigger))

    def was_pushed_to_after(self, trigger: Trigger) -> bool:
        """By someone who need not be a writer: to a fork, or by AGit to a pull request that has no branch."""
        head, base = self.subject.head, self.subject.base
        if not (head and base) or (head.repo_id == base.repo_id and head.exists):
            return False
        pushes = [each for each in self.timeline if each.is_push and each.author.id != trigger.sender.id]
        request = (trigger.at, trigger.comment_id or math.inf)  # within a second, ids tell the order
        return any((each.created_at or trigger.at, each.id) > request for each in pushes)

    def _may_be_edited_after(self, trigger: Trigger) -> bool:
        """An edit of the description leaves no entry, only a time of update, which any later entry overwrites."""
        issue = self.issue
        entries = [*self.timeline, *(comment for comments in self.reviews.values() for comment in comments)]
        # The edits of a receipt do not update the issue, so they explain no update.
        stamps = [(each, each.created_at if self.forge.is_bot(each.user) else each.updated_at) for each in entries]
        times = [(each, at) for each, at in stamps if at]
        margin = _SAME_ACTION
        if trigger.way == TriggerKind.OPENED:
            # Its author need never have seen the mention, so only the opening's own entries explain an update.
            if any(not each.can_come_with_an_opening or at > trigger.at + _SAME_ACTION for each, at in times):
                return True
            margin = timedelta(seconds=1 if times else 0)
        elif trigger.way in (TriggerKind.ASSIGNMENT, TriggerKind.LABEL):  # these ask for what the description says
            others = [
                at for each, at in times if each.author.id != trigger.sender.id and not self.forge.is_bot(each.user)
            ]
            if any(at > trigger.at for at in others):
                return True
        elif trigger.sender.id == issue.author.id or self.forge.is_bot(issue.user):
            return False
        explained = max([trigger.at, *(at for _, at in times)])
        return issue.updated_at is not None and issue.updated_at > explained + margin

    def answered_before_restore(self, trigger: Trigger) -> bool:
        """Between a backup and its restore. Of the commands from then, only a stop is safe to repeat."""
        restored_at = self.repository.instance.restored_at
        if restored_at is None or trigger.at > restored_at:
            return False
        task = Task(uuid=uuid_for(self.repository, trigger.key))
        said = [(each.user, each.body) for each in self.timeline] + [(each.user, each.body) for each in self.reviews]
        return command_in(trigger.text, self.bot) in (Command.RETRY, Command.STATUS) or any(
            self.forge.is_bot(user) and marker_start(task, role) in body
            for user, body in said
            for role in ("final", "review")
        )

    def triggers(self) -> Iterator[Trigger]:
        issue, timeline = self.issue, self.timeline
        if issue.created_at and mentions(issue.body, self.bot):
            yield Trigger(opening_key(issue.number), TriggerKind.OPENED, self.subject, issue.author, issue.created_at)
        for entry in timeline:
            if entry.is_comment and mentions(entry.body, self.bot):
                yield from self._comment(entry, TriggerKind.COMMENT)
            elif entry.created_at and (kind := self._kind_of(entry)):
                yield Trigger(event_key(entry, issue), kind, self.subject, entry.author, entry.created_at)
        submissions = {entry.review_id: entry for entry in timeline if entry.is_review}
        for review in self.reviews:
            yield from self._review(review, submissions.get(review.id))

    def _kind_of(self, entry: Comment) -> TriggerKind | None:
        if entry.added_label and entry.added_label.casefold() == self.repository.label.casefold():
            return TriggerKind.LABEL
        if self.forge.is_bot(entry.added_assignee):
            return TriggerKind.ASSIGNMENT
        return TriggerKind.REVIEW_REQUEST if self.forge.is_bot(entry.added_reviewer) else None

    def _comment(self, comment: Comment, kind: TriggerKind) -> Iterator[Trigger]:
        if comment.created_at and comment.updated_at and comment.created_at > self.repository.connected_at:
            unedited = comment.updated_at == comment.created_at
            yield Trigger.of_comment(comment, self.subject, kind, at=comment.updated_at, sender_known=unedited)

    def _review(self, review: Review, submission: Comment | None) -> Iterator[Trigger]:
        """A review's comments are those it was submitted with, and then the replies to them, whose ids are higher."""
        comments = self.reviews[review]
        own = [comment for comment in comments if submission and comment.id < submission.id]
        if submission and submission.created_at:
            addressed = any(mentions(text, self.bot) for text in (review.body, *(each.body for each in own)))
            on_own_pull = review.requests_changes and self.forge.is_bot(self.issue.user)
            if addressed or on_own_pull:
                text = bounded("\n\n".join([review.body, *map(quote_inline, own)]).strip())
                kind = TriggerKind.CHANGES_REQUESTED if on_own_pull else TriggerKind.REVIEW
                if addressed and kind not in self.repository.ways:
                    kind = TriggerKind.REVIEW
                sender, at, assets = submission.author, submission.created_at, submission.assets or []
                unedited = all(not each.updated_at or each.updated_at <= at for each in (submission, *own))
                key = review_key(review.id)
                yield Trigger(key, kind, self.subject, sender, at, text, assets=assets, sender_known=unedited)
        for reply in comments[len(own) :]:
            if mentions(reply.body, self.bot):
                # The reviewer's own comments look like replies once the submission is too old to be listed.
                if not self._came_with(review, reply):
                    yield from self._comment(reply, TriggerKind.COMMENT)
            elif self.forge.is_bot(review.user):
                yield from self._comment(reply, TriggerKind.CODE_REPLY)

    def _came_with(self, review: Review, comment: Comment) -> bool:
        by_reviewer = review.user is not None and comment.author.id == review.user.id
        return by_reviewer and comment.created_at is not None and comment.created_at < self.since
