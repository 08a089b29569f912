"""The reply ladder: the agent's reply, one turn to try again, one fallback, and then giving up.

A rung counts only once its comment is read back from Gitea. Each rung is a row, so a restart climbs none twice.
"""

import logging

from django.conf import settings

from gitea_agent.codex.session import Message
from gitea_agent.effects import comments, markers, pulls, records
from gitea_agent.forge.objects import LineComment
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Task, Turn
from gitea_agent.queue.leases import Lease
from gitea_agent.run import context, prompts, scheduled
from gitea_agent.run.prepare import sandbox_of, take_over
from gitea_agent.run.targets import target_of
from gitea_agent.run.turn import take_turn
from gitea_agent.run.words import safe
from gitea_agent.states import State
from gitea_agent.triggers import trigger_from
from gitea_agent.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


def reply(lease: Lease, forge: Forge, *, checked: bool) -> State:
    """Post the task's final comment, and return the state in which that leaves it.

    ``checked`` says that this worker has seen that there is none yet.
    """
    task = lease.task
    if scheduled.stays_silent(lease):
        return State.SUCCEEDED
    retried = task.turns.filter(kind=Turn.Kind.REPLY_RETRY).exists()
    reviewed = _review(lease, forge)
    if not retried:
        if reviewed and not task.reply and not task.notes:
            return State.SUCCEEDED
        if _answered(
            lease, forge, Effect.Kind.REPLY, reviewed, known_absent=checked and not settings.GITEA_MCP_COMMAND
        ):
            return State.SUCCEEDED
        _retry_turn(lease, forge)
    if not task.effects.filter(kind=Effect.Kind.FALLBACK) and _answered(lease, forge, Effect.Kind.REPLY_RETRY):
        return State.SUCCEEDED
    words = task.last_message or notices.say(task.language, "no_message")
    fallback = lease.intend(Effect.Kind.FALLBACK, compose(task, words))
    return State.SUCCEEDED_WITH_REST_FALLBACK if comments.post(forge, fallback) else State.FAILED_REPLY


def compose(task: Task, words: str) -> str:
    """The agent's words, made safe, with what the host has to add."""
    return "\n\n".join(filter(None, [_safe(task, words).strip(), *task.notes]))


def _safe(task: Task, words: str) -> str:
    present = {task.requester, trigger_from(task.trigger).subject.author}
    present |= {comment.author for comment in context.comments_of(task)}
    present |= set(task.joined.values_list("requester", flat=True))
    return safe(task, words, may_ping=present)


def _answered(
    lease: Lease, forge: Forge, kind: Effect.Kind, reviewed: bool = False, *, known_absent: bool = False
) -> bool:
    task = lease.task
    if task.reply or (reviewed and task.notes):
        return comments.post(forge, lease.intend(kind, compose(task, task.reply)), known_absent=known_absent)
    # With the official gitea-mcp, the agent has posted the comment itself.
    if not (found := markers.marked(forge, forge.comments(task.number), markers.marker_start(task, "final"))):
        return False
    records.conclude(lease.intend(kind), Effect.State.CONFIRMED, found[0].id, found[0].html_url)
    return True


def _review(lease: Lease, forge: Forge) -> bool:
    task = lease.task
    if not task.review:
        return False
    inline = [LineComment(**each | {"body": _safe(task, each["body"])}) for each in task.review["comments"]]
    effect = lease.intend(Effect.Kind.REVIEW, _safe(task, task.review["body"]))
    target = target_of(task)
    pulls.post_review(forge, effect, task, commit=target.worked_on or target.head, comments=inline)
    return effect.state == Effect.State.CONFIRMED


def _retry_turn(lease: Lease, forge: Forge) -> None:
    """Whatever goes wrong with it, the fallback is next."""
    task, workspace = lease.task, Workspace.of(lease.task.conversation)
    if task.sequel == Task.Sequel.RELEASE or workspace.record.task != task.pk or not workspace.files.exists():
        return
    lease.save(reply="")
    try:
        take_over(workspace, forge)
        sandbox = sandbox_of(task, workspace, [])
        message = Message([prompts.REPLY_RETRY])
        take_turn(lease, workspace, sandbox, Turn.Kind.REPLY_RETRY, lambda resumed, token: message)
    except Failure as failure:
        logger.warning("the reply_retry turn of task %s failed: %s", task.pk, failure.code)
