"""Cancelling a task that has not started, and aborting one that has. Each tells whether it applied."""

from gitea_agent.messages import notices
from gitea_agent.models import Task
from gitea_agent.queue.transitions import TaskChanged, move
from gitea_agent.states import PENDING, State
from samovar.core.identity import Caller

#: Once the turn is complete it is too late: some of its effects may be on Gitea.
ABORTABLE = (State.PREPARING, State.RUNNING)


def stop(task: Task, *, by: Caller | str, reason: str, started_too: bool = True) -> bool:
    while True:
        try:
            if task.state in PENDING:
                say = notices.say(task.language, "cancelled")
                move(task, State.CANCELLED, by=by, reason=reason, say=say, error_code="", error_detail="")
                return True
            if task.state in ABORTABLE and started_too:
                # Its worker sees the row, ends Codex, and finishes the move. Its tools end now.
                move(task, State.ABORTING, by=by, reason=reason, token=None)
                return True
            return False
        except TaskChanged:
            task.refresh_from_db()


def cancel(task: Task, *, by: Caller | str, reason: str) -> bool:
    return stop(task, by=by, reason=reason, started_too=False)


def finish_abort(task: Task) -> None:
    move(task, State.ABORTED, say=notices.say(task.language, "aborted"), error_code="", error_detail="")
