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
        State.PREPARING: "A worker claims the task.",
        State.SUCCEEDED: "It joined a running task, and that task's reply answers it.",
        State.CANCELLED: "It is cancelled or meets a dead end, its issue is closed, or its mention is deleted.",
    },
    State.PREPARING: {
        State.RUNNING: "The workspace is ready.",
        State.VERIFYING_REPLY: "It needs no turn: it publishes a released change, or has nothing new to review.",
        State.BLOCKED_WORKSPACE: "Something other than the agent's turn changed the workspace.",
        State.RETRY_WAIT: "It meets an error that can be retried, or its worker dies.",
        State.ABORTING: "Someone aborts it, or it meets a dead end.",
        State.CANCELLED: "It finds that its issue is closed, its mention is deleted, or CI no longer needs a fix.",
        State.FAILED: "It meets an error that cannot be retried, or has no retry left.",
    },
    State.RUNNING: {
        State.VERIFYING_REPLY: "The agent's turns are complete, or the worker dies while Samovar runs the check.",
        State.WAITING_USER: "The agent asks a question, or a tool call needs an approval.",
        State.RETRY_WAIT: "It meets an error that can be retried, or its worker dies for the first time.",
        State.ABORTING: "Someone aborts it, or it meets a dead end.",
        State.FAILED: "It meets an error that cannot be retried, uses up a budget, or has no retry left.",
    },
    State.VERIFYING_REPLY: {
        State.SUCCEEDED: "Samovar has read the agent's reply back from Gitea.",
        State.SUCCEEDED_WITH_REST_FALLBACK: "Samovar could read only the fallback reply back from Gitea.",
        State.FAILED_REPLY: "Samovar could not read even the fallback reply back from Gitea.",
        State.RETRY_WAIT: "Its unpushed work was on a machine that is gone.",
        State.ABORTING: "It meets a dead end, or someone aborts it while it retries publishing.",
        State.CANCELLED: "It is stopped or meets a dead end while it waits to retry publishing.",
        State.FAILED: "Gitea refuses a request, or stays down.",
    },
    State.ABORTING: {State.ABORTED: "Codex and its commands have ended."},
    State.RETRY_WAIT: {
        State.PREPARING: "Its wait is over, and a worker claims it.",
        State.CANCELLED: "The causes are the same as for a queued task.",
    },
    State.BLOCKED_WORKSPACE: {
        State.QUEUED: "An admin unblocks it.",
        State.CANCELLED: "The causes are the same as for a queued task.",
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
