"""A task's states, and the only moves between them. The code, the docs and the tests all read this table."""

from django.db import models
from django.utils.translation import gettext_lazy as _


class State(models.TextChoices):
    QUEUED = "queued", _("queued")
    PREPARING = "preparing", _("preparing")
    RUNNING = "running", _("running")
    VERIFYING_REPLY = "verifying_reply", _("verifying the reply")
    ABORTING = "aborting", _("aborting")
    RETRY_WAIT = "retry_wait", _("waiting to retry")
    BLOCKED_WORKSPACE = "blocked_workspace", _("workspace blocked")
    WAITING_USER = "waiting_user", _("waiting for a person")
    SUCCEEDED = "succeeded", _("succeeded")
    SUCCEEDED_WITH_REST_FALLBACK = "succeeded_with_rest_fallback", _("succeeded by fallback")
    FAILED = "failed", _("failed")
    FAILED_REPLY = "failed_reply", _("reply not confirmed")
    CANCELLED = "cancelled", _("cancelled")
    ABORTED = "aborted", _("aborted")


TRANSITIONS: dict[State, dict[State, str]] = {
    State.QUEUED: {
        State.PREPARING: "a worker claims it",
        State.SUCCEEDED: "it joined a running task, whose reply answers it",
        State.CANCELLED: "it is cancelled, meets a dead end, or its issue is closed or its mention deleted",
    },
    State.PREPARING: {
        State.RUNNING: "the workspace is ready",
        State.VERIFYING_REPLY: "it needs no turn: it publishes a released change, or has nothing new to review",
        State.BLOCKED_WORKSPACE: "something other than a turn changed the workspace",
        State.RETRY_WAIT: "a passing failure, or its worker is gone",
        State.ABORTING: "it is aborted, or meets a dead end",
        State.CANCELLED: "its issue turns out to be closed, its mention deleted, or its CI no longer in need of a try",
        State.FAILED: "a lasting failure, or no retry is left",
    },
    State.RUNNING: {
        State.VERIFYING_REPLY: "the turns are complete, or its worker is gone during the check",
        State.WAITING_USER: "the agent asks a question, or needs an approval",
        State.RETRY_WAIT: "a passing failure, or its worker is gone for the first time",
        State.ABORTING: "it is aborted, or meets a dead end",
        State.FAILED: "a lasting failure, a budget is spent, or no retry is left",
    },
    State.VERIFYING_REPLY: {
        State.SUCCEEDED: "the agent's reply is read back from Gitea",
        State.SUCCEEDED_WITH_REST_FALLBACK: "only the fallback is read back",
        State.FAILED_REPLY: "not even the fallback is read back",
        State.RETRY_WAIT: "its unpushed work was on a machine that is gone",
        State.ABORTING: "it meets a dead end, or is aborted while it tries again",
        State.CANCELLED: "it is stopped, or meets a dead end, while it waits to try again",
        State.FAILED: "Gitea refuses, or stays down",
    },
    State.ABORTING: {State.ABORTED: "Codex and its commands have ended"},
    State.RETRY_WAIT: {
        State.PREPARING: "its pause is over, and a worker claims it",
        State.CANCELLED: "as for a queued task",
    },
    State.BLOCKED_WORKSPACE: {
        State.QUEUED: "an admin unblocks it",
        State.CANCELLED: "as for a queued task",
    },
}

#: These hold the repository's lock.
ACTIVE = [State.PREPARING, State.RUNNING, State.VERIFYING_REPLY, State.ABORTING]
CLAIMABLE = [State.QUEUED, State.RETRY_WAIT]
PENDING = [*CLAIMABLE, State.BLOCKED_WORKSPACE]
OPEN = [*ACTIVE, *PENDING]
#: Nothing leads out of these. Going on is a new task, in the same conversation.
FINAL = [state for state in State if state not in TRANSITIONS]
RETRYABLE = [State.FAILED, State.FAILED_REPLY, State.CANCELLED, State.ABORTED]
#: What an agent is told when it calls a tool too late.
ENDED = "This task's turn has already ended, so the call was ignored."
