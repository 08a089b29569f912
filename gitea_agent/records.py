"""Plain words for the bot's records."""

from django.utils.functional import lazy
from django.utils.translation import gettext_lazy as _

from gitea_agent.messages.failures import CATALOGUE, readers_language
from gitea_agent.models import Delivery
from gitea_agent.states import State


def _failure_text(code: str) -> str:
    return CATALOGUE[code][readers_language()][0]


ACTIONS = {
    "ask.received": _("asked the bot for something"),
    "ask.refused": _("could not start what was asked"),
    "budget.changed": _("changed the tenant's budget"),
    "ci.left_to_a_person": _("left failing CI to a person"),
    "comment.refused": _("could not post a comment"),
    "control.abort": _("aborted a task"),
    "control.admit": _("admitted a held request"),
    "control.cancel": _("cancelled a task"),
    "control.disable": _("disabled a repository"),
    "control.dismiss": _("turned down a held request"),
    "control.pause": _("paused a repository"),
    "control.reject": _("rejected a held change"),
    "control.release": _("released a held change"),
    "control.resume": _("resumed a repository"),
    "control.retry": _("retried a task"),
    "control.unblock": _("unblocked a workspace"),
    "delivery.accepted": _("accepted an event from Gitea"),
    "delivery.duplicate": _("passed over a repeated event from Gitea"),
    "delivery.held": _("held a request for an admin"),
    "delivery.ignored": _("ignored an event from Gitea"),
    "delivery.pending": _("began to look up an event from Gitea"),
    "delivery.rejected": _("refused a request from Gitea"),
    "gitea.connected": _("connected repositories"),
    "gitea.merged": _("merged two addresses of one Gitea"),
    "gitea.secret_replaced": _("replaced the webhook's secret"),
    "model.added": _("added a model provider"),
    "model.preferred": _("chose a tenant's usual provider"),
    "model.removed": _("removed a model provider"),
    "model.set": _("changed a model provider"),
    "repository.changed": _("changed a repository's settings"),
    "repository.file_changed": _("read a new version of a repository's file"),
    "repository.file_refused": _("refused a repository's file"),
    "repository.renamed": _("followed a repository to its new name"),
    "repository.replaced": _("replaced a repository that was connected twice"),
    "schedule.changed": _("took up a new or changed schedule"),
    "schedule.removed": _("removed a schedule"),
    "schedule.skipped": _("skipped a scheduled run"),
    "task.aborted": _("ended an aborted task"),
    "task.aborting": _("began to stop a task"),
    "task.blocked_workspace": _("found a task's workspace blocked"),
    "task.cancelled": _("ended a cancelled task"),
    "task.failed": _("ended a task, which failed"),
    "task.failed_reply": _("ended a task whose reply was not confirmed"),
    "task.preparing": _("began to prepare a task"),
    "task.queued": _("queued a task"),
    "task.retry_wait": _("put a task off, to try it again"),
    "task.running": _("started a task's agent"),
    "task.setup_cached": _("reused an earlier set-up"),
    "task.setup_ran": _("ran the set-up command"),
    "task.succeeded": _("ended a task, which succeeded"),
    "task.succeeded_with_rest_fallback": _("ended a task with a fallback reply"),
    "task.transcript_removed": _("erased a task's transcript"),
    "task.verifying_reply": _("began to deliver a task's reply"),
    "task.waiting_user": _("left a task waiting for a person"),
}
ROUTINE = {action: ACTIONS[action] for action in ("delivery.duplicate", "delivery.ignored", "delivery.pending")}
CODES = {**dict(Delivery.Reason.choices), **{code: lazy(_failure_text, str)(code) for code in CATALOGUE}}
FIELDS = {
    "api": _("API"),
    "asker": _("asked by"),
    "baseUrl": _("address"),
    "cache": _("cache"),
    "commit": _("commit"),
    "event": _("event"),
    "forced": _("forced"),
    "kept": _("id of the one that was kept"),
    "keyChanged": _("key was changed"),
    "kind": _("kind"),
    "model": _("model"),
    "new": _("new name"),
    "number": _("number"),
    "old": _("former name"),
    "open_to": _("tenants"),
    "organisation": _("organisation"),
    "preset": _("preset"),
    "price": _("price"),
    "repositories": _("repositories"),
    "repository": _("repository"),
    "schedule": _("schedule"),
    "sender": _("sender"),
    "settings": _("changed settings"),
    "tenants": _("tenants"),
    "tools": _("tools"),
    "was": _("former state"),
    "way": _("started by"),
}
VALUES = {"was": dict(State.choices)}
REASONS = {
    "ci.left_to_a_person": {
        "tries_used": _("The bot has used all of its tries."),
        "nothing_pushed": _("The bot's last try pushed nothing."),
        "held": _("The bot's change was held for an admin."),
        "no_right": _("Whoever asked may no longer ask the bot."),
        "pushed_to": _("Somebody else has pushed to the pull request."),
        "stopped": _("Somebody stopped the bot."),
    }
}
