"""Cancelling a task that no worker has, and aborting one that is at work. Each tells whether it applied."""

from gitea_agent.forge.reach import SILENCING
from gitea_agent.messages import failures, notices
from gitea_agent.models import Effect, Task
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import PENDING, State
from samovar.core.identity import Caller

#: The error codes of `dead_ends`.
CAUSES = (*SILENCING, "conversation_locked", "repository_transferred")


def can_cancel(task: Task) -> bool:
    return task.state in PENDING or (_is_stuck(task) and not task.lease)


def can_abort(task: Task) -> bool:
    """Once the turn is complete, its outcome is moments from being on Gitea, unless that has failed."""
    return task.state in (State.PREPARING, State.RUNNING) or _is_stuck(task)


def stop(task: Task, *, by: Caller | str, reason: str, started_too: bool = True, cause: str = "") -> bool:
    """With one of the ``CAUSES`` it is never too late."""
    error = {"error_code": cause, "error_detail": ""}
    while True:
        try:
            publishing = bool(cause) and task.state == State.VERIFYING_REPLY
            if can_cancel(task) or (publishing and not task.lease):
                move(task, State.CANCELLED, by=by, reason=reason, say=_last_words(task, "cancelled", cause), **error)
                return True
            if (can_abort(task) or publishing) and started_too:
                # Its worker sees the row, ends Codex, and finishes the move. Its tools end now.
                move(task, State.ABORTING, by=by, reason=reason, token=None, **error)
                return True
            return False
        except TaskChanged:
            task.refresh_from_db()


def cancel(task: Task, *, by: Caller | str, reason: str) -> bool:
    return stop(task, by=by, reason=reason, started_too=False)


def finish_abort(task: Task) -> None:
    cause = task.error_code if task.error_code in CAUSES else ""
    move(task, State.ABORTED, say=_last_words(task, "aborted", cause), error_code=cause, error_detail="")


def _is_stuck(task: Task) -> bool:
    return task.state == State.VERIFYING_REPLY and bool(task.error_code)


def _last_words(task: Task, notice: str, cause: str) -> str:
    if cause in SILENCING:
        return ""
    if task.hearing:
        notice = "cancelled_after_joining"
    push = task.effects.filter(kind=Effect.Kind.PUSH, tries__gt=0).exclude(state=Effect.State.REFUSED).first()
    if push:
        notice = "stopped_after_push" if push.state == Effect.State.CONFIRMED else "stopped_during_push"
    said = [notices.say(task.language, notice, branch=notices.code((task.target or {}).get("branch", "")))]
    if task.pull_request_url:
        said.append(notices.say(task.language, "opened_pull", url=task.pull_request_url))
    said += task.effects.filter(kind__in=Effect.CHORES, state=Effect.State.CONFIRMED).values_list("body", flat=True)
    if cause:
        said.append(" ".join(failures.sentences(cause, task.language, "")))
    return "\n\n".join(said)
