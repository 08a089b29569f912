"""What happened on Gitea, in words in place of the names of its webhook events."""

from typing import Any

from django.utils.translation import gettext_lazy as _

from gitea_agent.models import Delivery, TriggerKind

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
