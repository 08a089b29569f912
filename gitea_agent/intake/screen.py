"""What a payload asks of the bot. A pure function: whether the sender may ask is decided elsewhere."""

from datetime import datetime, timedelta

from gitea_agent.forge.objects import Issue, User
from gitea_agent.forge.payloads import Hook, Payload, malformed
from gitea_agent.intake.mentions import mentions, names
from gitea_agent.models import Delivery, TriggerKind
from gitea_agent.triggers import Ignored, PossibleTrigger, Subject, Trigger, Withdrawal, opening_key

Reason = Delivery.Reason
Meaning = Trigger | PossibleTrigger | Withdrawal | Ignored

#: How long before an issue's last update a possible trigger's own entry in the timeline can be.
_TIMELINE_MARGIN = timedelta(minutes=5)


def screen(hook: Hook, bot: User, now: datetime) -> Meaning:
    payload = hook.payload
    if hook.is_test:
        return Ignored(Reason.TEST_DELIVERY)
    if not (hook.possible_triggers or hook.is_about_a_comment or hook.is_about_an_issue):
        return Ignored(Reason.UNSUPPORTED_EVENT)
    issue, sender = payload.issue or payload.pull_request, payload.sender
    if issue is None or sender is None or payload.repository is None:
        raise malformed("it lacks a repository, an issue or a sender")

    if hook.is_about_an_issue and payload.action == "closed":
        return Withdrawal(issue.number, issue.closed_at or now)
    if sender.is_(bot.id, bot.login):
        return Ignored(Reason.OWN_COMMENT)
    if sender.is_bot:
        return Ignored(Reason.OWN_COMMENT, "another_bot")
    if kinds := hook.possible_triggers:
        return PossibleTrigger(kinds, issue.number, sender, (issue.updated_at or now) - _TIMELINE_MARGIN)
    if hook.is_about_a_comment:
        return _of_comment(payload, issue, sender, bot, now)
    if payload.action not in ("opened", "edited"):
        return Ignored(Reason.UNSUPPORTED_EVENT)
    kind, at = (
        (TriggerKind.OPENED, issue.created_at) if payload.action == "opened" else (TriggerKind.EDIT, issue.updated_at)
    )
    subject = Subject.of(issue, payload.pull_request)
    return _unaddressed(issue.body, payload, bot) or Trigger(
        opening_key(issue.number), kind, subject, sender, at or now
    )


def signed_right(payload: Payload) -> bool | None:
    """In a comment event, and in no other, ``permissions`` are the sender's."""
    permissions = payload.repository and payload.repository.permissions
    return permissions.push if permissions and payload.comment else None


def _of_comment(payload: Payload, issue: Issue, sender: User, bot: User, now: datetime) -> Meaning:
    if (comment := payload.comment) is None:
        raise malformed("it lacks a comment")
    if payload.action == "deleted":
        if not mentions(comment.body, bot.login):
            return Ignored(Reason.NO_MENTION)
        return Withdrawal(issue.number, now, comment.id)
    if payload.action not in ("created", "edited"):
        return Ignored(Reason.UNSUPPORTED_EVENT)
    kind = TriggerKind.COMMENT if payload.action == "created" else TriggerKind.EDIT
    subject = Subject.of(issue, payload.pull_request)
    return _unaddressed(comment.body, payload, bot) or Trigger.of_comment(
        comment, subject, kind, at=comment.updated_at or now, sender=sender, may_write=signed_right(payload)
    )


def _unaddressed(text: str, payload: Payload, bot: User) -> Ignored | None:
    if not mentions(text, bot.login):
        return Ignored(Reason.QUOTED_MENTION if names(text, bot.login) else Reason.NO_MENTION)
    if payload.action == "edited":
        former = payload.changes.body if payload.changes else None
        if former is None or mentions(former.text, bot.login):
            return Ignored(Reason.OLD_MENTION)
    return None
