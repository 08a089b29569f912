"""Plain words and links for the hub's records."""

from django.urls import reverse
from django.utils.translation import gettext_lazy as _


def tool_link(code: str) -> str:
    return reverse("catalogue-tool", args=[code]) if code and "/" not in code else ""


#: The ways in which a call can arrive.
DOORS = {
    "mcp": "MCP",
    "rest": "REST",
    "console": _("the console"),
    "command": _("the command line"),
    "approval": _("an approval"),
    "functions": _("the bot's agent"),
    "prompt": _("the bot's prompt"),
    "python": _("Samovar's own code"),
}
ACTIONS = {
    "agentprofile.deleted": _("deleted an agent profile"),
    "approval.approved": _("approved a call"),
    "approval.expired": _("let a request for approval expire"),
    "approval.failed": _("ran an approved call, which failed"),
    "approval.interrupted": _("found an approved call interrupted"),
    "approval.rejected": _("rejected a call"),
    "approval.requested": _("asked for approval"),
    "approval.running": _("started an approved call"),
    "approval.succeeded": _("ran an approved call, which succeeded"),
    "capability.invoked": _("called a tool that writes"),
    "client.deleted": _("deleted an OAuth client"),
    "grant.deleted": _("withdrew a grant"),
    "grant.given": _("granted a tool"),
    "grant.withdrawn": _("withdrew a grant"),
    "group.deleted": _("deleted a group"),
    "group.saved": _("saved a group"),
    "oauth.consented": _("let an OAuth client act for them"),
    "profile.saved": _("saved an agent profile"),
    "upstream.added": _("added an upstream"),
    "upstream.changed": _("changed an upstream"),
    "upstream.connected": _("connected an account to an upstream"),
    "upstream.connection_expired": _("found a connection to an upstream expired"),
    "upstream.disabled": _("disabled an upstream"),
    "upstream.disconnected": _("disconnected an account from an upstream"),
    "upstream.enabled": _("enabled an upstream"),
    "upstream.removed": _("removed an upstream"),
    "upstream.tool_accepted": _("accepted an upstream's tool"),
    "upstream.tool_adjusted": _("set a tool's risk, or switched it on or off"),
    "upstream.tool_held": _("held a changed tool for review"),
}
CODES = {
    "SUCCESS": _("succeeded"),
    "CAPABILITY_NOT_FOUND": _("no such tool"),
    "INVALID_ARGUMENT": _("wrong arguments"),
    "UNAUTHENTICATED": _("no valid token"),
    "FORBIDDEN": _("not allowed"),
    "TENANT_SCOPE_VIOLATION": _("belongs to another tenant"),
    "ORG_SCOPE_VIOLATION": _("belongs to another organisation"),
    "SCHEMA_UNSUPPORTED": _("the tool's schema is not supported"),
    "OUTPUT_SCHEMA_INVALID": _("the tool gave a malformed result"),
    "EXECUTION_FAILED": _("the tool failed"),
    "TIMEOUT": _("took too long"),
    "INTERNAL_ERROR": _("a fault in Samovar"),
    "RATE_LIMITED": _("too many calls"),
    "UNAVAILABLE": _("the database was not available"),
    "PENDING_APPROVAL": _("sent for approval"),
    "IDEMPOTENCY_CONFLICT": _("its key was used for another call"),
}
FIELDS = {
    "capabilities": _("allowed tools"),
    "capability": _("tool"),
    "clientId": _("client id"),
    "denied": _("built-in tools that are off"),
    "digest": _("digest of its definition"),
    "forServices": _("for services"),
    "holder": _("holder"),
    "members": _("members"),
    "personal_names": _("Ask each user for"),
    "requestId": _("request id"),
    "taskId": _("task"),
}
VALUES = {"risk": {"LOW": _("low risk"), "MEDIUM": _("medium risk"), "HIGH": _("high risk")}}
LEADS = {"capability.invoked": lambda detail: tool_link(detail.get("capability", ""))}
