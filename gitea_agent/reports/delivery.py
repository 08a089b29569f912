"""Explaining a delivery to a person: what happened on Gitea, exactly why it ended as it did, and what to do."""

from typing import Any

from django.utils.translation import gettext_lazy as _

from gitea_agent.messages.failures import CATALOGUE, readers_language, sentences
from gitea_agent.models import Delivery, TriggerKind

Reason = Delivery.Reason

_COMMENTS = {"created": _("new comment"), "edited": _("comment edited"), "deleted": _("comment deleted")}
_LABELS = {"": _("labels changed")}
_ASSIGNEES = {"assigned": _("someone was assigned"), "": _("assignees changed")}
_MILESTONE = {"": _("milestone changed")}
#: By Gitea's event, and then by its action. The empty action stands for any other.
_EVENTS: dict[str, dict[str, Any]] = {
    "issue_comment": _COMMENTS,
    "pull_request_comment": _COMMENTS,
    "issues": {
        "opened": _("issue opened"),
        "closed": _("issue closed"),
        "reopened": _("issue reopened"),
        "deleted": _("issue deleted"),
        "": _("issue edited"),
    },
    "pull_request": {
        "opened": _("pull request opened"),
        "closed": _("pull request closed"),
        "reopened": _("pull request reopened"),
        "deleted": _("pull request deleted"),
        "": _("pull request edited"),
    },
    "issue_label": _LABELS,
    "pull_request_label": _LABELS,
    "issue_assign": _ASSIGNEES,
    "pull_request_assign": _ASSIGNEES,
    "issue_milestone": _MILESTONE,
    "pull_request_milestone": _MILESTONE,
    "pull_request_sync": {"": _("new commits in a pull request")},
    "pull_request_review_request": {"review_requested": _("review requested"), "": _("review request withdrawn")},
    "pull_request_review_comment": {"": _("review with comments")},
    "pull_request_review_approved": {"": _("review that approves")},
    "pull_request_review_rejected": {"": _("review that requests changes")},
    "push": {"": _("push")},
    "repository": {"": _("repository created or deleted")},
    TriggerKind.AUTO_REVIEW: {"": TriggerKind.AUTO_REVIEW.label},
    Delivery.POLLED: {"": _("found by polling")},
}

_RAISE_OWN = _("Raise that limit in the repository's settings, or ask again later.")
_RAISE_SHARED = _("The operator can raise that limit, under Budget. Or ask again later.")
_BUDGETS = {
    "budget_hourly_runs": (_("This conversation has started as many tasks as one hour allows."), _RAISE_OWN),
    "budget_repository_daily_tasks": (_("The repository has reached its limit of tasks a day."), _RAISE_OWN),
    "budget_repository_daily_tokens": (_("The repository has reached its limit of tokens a day."), _RAISE_OWN),
    "budget_repository_daily_cost": (_("The repository has reached its limit of cost a day."), _RAISE_OWN),
    "budget_tenant_daily_tasks": (_("The tenant has reached its limit of tasks a day."), _RAISE_SHARED),
    "budget_tenant_daily_tokens": (_("The tenant has reached its limit of tokens a day."), _RAISE_SHARED),
    "budget_tenant_monthly": (_("The tenant has reached its limit of cost a month."), _RAISE_SHARED),
}
_SWITCH_ON = _("Switch it on in the repository's settings.")
#: A sentence and a remedy, by reason and then by detail.
_DETAILS: dict[str, dict[str, tuple[Any, Any]]] = {
    Reason.OVER_BUDGET: _BUDGETS,
    Reason.WAY_OFF: {
        "no_label": (
            _("No label is set for this repository, so no label starts a task."),
            _("Name one in the repository's settings."),
        )
    },
    Reason.NOT_FOR_THE_BOT: {
        TriggerKind.LABEL: (_("The label that starts a task was not added."), ""),
        TriggerKind.ASSIGNMENT: (_("Someone other than the bot was assigned."), ""),
        TriggerKind.REVIEW_REQUEST: (_("Someone other than the bot was asked for a review."), ""),
    },
    Reason.WITHDRAWN: {
        "issue_closed": (_("It was closed, which cancels any of its requests that have not started."), ""),
        "mention_deleted": (_("The mention was deleted, which cancels its request if that has not started."), ""),
    },
    Reason.COMMAND: {
        "nothing_to_stop": (_("The command “stop” found nothing that could still be stopped."), ""),
        "nothing_to_retry": (
            _("The command “retry” was refused, because the last task here did not fail."),
            _("Mention the bot in a new comment."),
        ),
    },
}
_REMEDIES: dict[str, Any] = {
    Reason.NO_MENTION: _("Write the bot's name, with an @, in a new comment."),
    Reason.QUOTED_MENTION: _("Write the bot's name in plain text, outside quotes and code."),
    Reason.OLD_MENTION: _("Mention the bot in a new comment."),
    Reason.UNKNOWN_REPOSITORY: _("The operator can connect it, under Repositories."),
    Reason.REPOSITORY_DISABLED: _("Resume the repository, then ask again."),
    Reason.WAY_OFF: _SWITCH_ON,
    Reason.NOT_A_WRITER: _("Give them write access on Gitea, or put them on the repository's allow-list."),
    Reason.NOT_LISTED: _("Put them on the repository's allow-list."),
    Reason.RIGHTS_UNKNOWN: _("Make the bot an administrator of the repository, so that it can check rights itself."),
    Reason.OVER_BUDGET: _("Raise the repository's or the tenant's budget, or ask again later."),
}


def event_of(delivery: Delivery) -> str:
    """A request that Samovar found in a timeline has its way in as its action."""
    if delivery.action in TriggerKind.values:
        way = TriggerKind(delivery.action).label
        if delivery.event == Delivery.POLLED:
            return _("%(way)s, found by polling") % {"way": way}
        if delivery.action != TriggerKind.OPENED:  # which is one of Gitea's own actions too
            return str(way)
    actions = _EVENTS.get(delivery.event, {})
    return str(actions.get(delivery.action) or actions.get("") or _("another kind of event"))


def explain(delivery: Delivery) -> tuple[str, str]:
    """Why it ended as it did, and what to do about that. Either can be empty. It makes no query."""
    sentence, remedy = _exactly(delivery.reason, delivery.detail) or (
        delivery.get_reason_display(),
        _REMEDIES.get(delivery.reason, ""),
    )
    return str(sentence), str(remedy)


def _exactly(reason: str, detail: str) -> tuple[Any, Any] | None:
    if not detail:
        return None
    if known := _DETAILS.get(reason, {}).get(detail):
        return known
    if reason == Reason.WAY_OFF and detail in TriggerKind.values:
        return _("This way in is switched off: %(way)s.") % {"way": TriggerKind(detail).label}, _SWITCH_ON
    if reason == Reason.COMMAND and detail in _BUDGETS:
        budget, remedy = _BUDGETS[detail]
        return _("The command “retry” was refused. %(why)s") % {"why": budget}, remedy
    if detail in CATALOGUE:
        return sentences(detail, readers_language(), "")
    if reason == Reason.COMMAND:
        return _("The command “%(command)s” was carried out.") % {"command": detail}, ""
    return None
