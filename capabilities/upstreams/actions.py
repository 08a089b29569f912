"""What an admin does with upstreams. A tool is accepted in the version that they were shown, and in no later one."""

import json
import shlex
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Unpack

from django.db import transaction
from django.db.models import F
from django.utils.translation import gettext as _

from capabilities.access.actions import save_checked
from capabilities.approvals.states import State, move
from capabilities.kernel.definitions import Kind, Risk
from capabilities.kernel.registry import registry
from capabilities.models import AgentProfile, Approval, Grant, Upstream, UpstreamReview, UpstreamTool
from capabilities.upstreams import account_settings
from capabilities.upstreams.client import end_sessions
from capabilities.upstreams.refresh import refresh
from capabilities.upstreams.target import Target, check_environment, check_headers, check_url
from samovar.core import scopes
from samovar.core.audit import audit, snapshot
from samovar.core.errors import Conflict, Forbidden, NotFound, SamovarError
from samovar.core.identity import Caller


def find_upstream(name: str, *, by: Caller) -> Upstream:
    if upstream := Upstream.objects.filter(tenant_id=by.tenant_id, name=name).first():
        return upstream
    raise NotFound("upstream_not_found", f"There is no upstream named {name!r}.", hint="See `samovar upstream list`.")


def new_upstream(name: str, *, by: Caller) -> Upstream:
    """Not saved yet: pass it to ``prepare``, and then to ``save``."""
    if any(each.code.partition(".")[0] == name for each in registry):
        message = _("Samovar's own tools are named %(name)s.*.") % {"name": name}
        raise Conflict("name_taken", message, hint=_("Choose another name."))
    if Upstream.objects.filter(tenant_id=by.tenant_id, name=name).exists():
        message = _("An upstream named %(name)r exists.") % {"name": name}
        raise Conflict("name_taken", message, hint=_("Choose another name, or change it."))
    return Upstream(tenant_id=by.tenant_id, name=name)


def prepare(
    upstream: Upstream,
    *,
    by: Caller,
    url: str = "",
    command: str = "",
    secrets: dict[str, str] | None = None,
    timeout: int | None = None,
    shared: bool | None = None,
    folder: str | None = None,
    **accounts: Unpack[account_settings.AccountSettings],
) -> None:
    """Check and apply what is given, without saving. Credentials never follow an upstream to a new address."""
    by.require(scopes.ADMIN)
    if bool(url) == bool(command) and (url or not upstream.pk):
        raise SamovarError("invalid_address", _("An upstream has either a URL or a command."))
    if (command or (upstream.command and secrets is not None) or folder is not None) and not by.has(scopes.OPERATOR):
        raise Forbidden("operator_only", _("Only the operator may set a command, or its variables."))
    if moved := bool(url or command) and (url, command) != (upstream.url, upstream.command):
        check_url(url) if url else _check_command(command)
        if bool(command) != bool(upstream.command):  # A header that an admin named must not become a variable.
            upstream.personal_names, upstream.oauth = [], False
        upstream.url, upstream.command, upstream.credentials = url, command, ""
        upstream.folder = upstream.folder if command else ""
        upstream.set_by_operator = by.has(scopes.OPERATOR)
        Target.of(upstream).check_allowed()
    account_settings.apply(upstream, accounts, moved=moved, by=by)
    if secrets is not None:
        secrets = {name.strip(): value.strip() for name, value in secrets.items()}
        (check_headers if upstream.url else check_environment)(secrets)
        upstream.credentials = json.dumps(secrets) if secrets else ""
    if folder and not (upstream.command and Path(folder).is_absolute() and Path(folder).is_dir()):
        message = _("%(folder)s is not the full path of a folder for a command to run in.") % {"folder": repr(folder)}
        raise SamovarError("invalid_folder", message)
    upstream.folder = upstream.folder if folder is None else folder
    upstream.shared = upstream.shared if shared is None else shared
    upstream.timeout = timeout or upstream.timeout


def save(upstream: Upstream, *, by: Caller) -> Upstream:
    """Save what was prepared, and read the upstream's tools. One that does not answer is kept, with its error."""
    action = "upstream.changed" if upstream.pk else "upstream.added"
    with transaction.atomic():
        before = Upstream.objects.filter(pk=upstream.pk).first() if upstream.pk else None
        save_checked(upstream)
        if before and (before.url, before.command) != (upstream.url, upstream.command):
            _expire_approvals(upstream, by)
        upstream.accounts.exclude(key=upstream.account_key).delete()
        told = snapshot(before, "address", "credentials", "timeout", "shared", "folder", "oauth") if before else None
        audit(action, upstream, by=by, before=told, name=upstream.name, address=upstream.address)
    transaction.on_commit(lambda: refresh(upstream))
    return upstream


def _expire_approvals(upstream: Upstream, by: Caller) -> None:
    """A call that was meant for one server must not run on another."""
    approvals = Approval.objects.filter(tenant_id=upstream.tenant_id, capability__startswith=f"{upstream.name}.")
    for state in (State.PENDING, State.APPROVED):
        for approval in list(approvals.filter(state=state)):
            move(approval, state, State.EXPIRED, by=by)


def _check_command(command: str) -> None:
    try:
        valid = shlex.split(command) and "\0" not in command
    except ValueError:
        valid = False
    if not valid:
        raise SamovarError("invalid_command", _("The command is empty, or has a quote that is not closed."))


def enable(upstream: Upstream, *, by: Caller, shown: Mapping[int, str] | None = None) -> None:
    """Serve it. The first time, that accepts its tools as they were shown; later ones wait for ``accept``."""
    by.require(scopes.ADMIN)
    if (upstream.error or not upstream.refreshed_at) and refresh(upstream).error:
        raise Conflict("upstream_failed", upstream.error, hint=_("Mend that, then enable it again."))
    with transaction.atomic():
        if not upstream.tools.exclude(accepted="").exists():
            tools = list(upstream.tools.awaiting_review())
            require_shown(upstream, tools, by=by, shown=shown)
            accept(tools, by=by)
        _switch(upstream, True, by)


@transaction.atomic
def disable(upstream: Upstream, *, by: Caller) -> None:
    by.require(scopes.ADMIN)
    _switch(upstream, False, by)
    transaction.on_commit(partial(end_sessions, upstream.pk))


def _switch(upstream: Upstream, enabled: bool, by: Caller) -> None:
    upstream.enabled = enabled
    upstream.save(update_fields=["enabled"])
    audit("upstream.enabled" if enabled else "upstream.disabled", upstream, by=by, name=upstream.name)


@transaction.atomic
def remove(upstream: Upstream, *, by: Caller) -> None:
    """Its grants, approvals and places in profiles end, so that none passes to a server that later takes its name."""
    by.require(scopes.ADMIN)
    audit("upstream.removed", upstream, by=by, name=upstream.name)
    Grant.objects.filter(tenant_id=upstream.tenant_id, capability__startswith=f"{upstream.name}.").delete()
    _expire_approvals(upstream, by)
    for profile in AgentProfile.objects.select_for_update().filter(tenant_id=upstream.tenant_id):
        kept = [each for each in profile.capabilities if not each.startswith(f"{upstream.name}.")]
        if kept != profile.capabilities:
            profile.capabilities = kept
            profile.save(update_fields=["capabilities"])
    transaction.on_commit(partial(end_sessions, upstream.pk))
    upstream.delete()


@transaction.atomic
def accept(tools: Iterable[UpstreamTool], *, by: Caller) -> None:
    """Accept each tool as of its ``offered_digest``: the version that the admin was shown, and no later one."""
    by.require(scopes.ADMIN)
    for tool in list(tools):
        if tool.problem:
            message = _("%(tool)s cannot be served: %(problem)s.") % {"tool": tool, "problem": tool.problem}
            raise Conflict("unservable", message)
        reviewed = UpstreamTool.objects.filter(pk=tool.pk, offered_digest=tool.offered_digest)
        if not reviewed.update(accepted=F("offered"), accepted_digest=F("offered_digest")):
            message = _("%(tool)s has changed again.") % {"tool": tool}
            raise Conflict("changed_again", message, hint=_("Review it once more."))
        audit("upstream.tool_accepted", tool, by=by, capability=tool.code, digest=tool.offered_digest)


def accept_reviewed(upstream: Upstream, digests: Mapping[int, str], *, by: Caller) -> None:
    """``digests`` names each tool by its id, with the version that was reviewed. All are accepted, or none."""
    tools = [tool for tool in upstream.tools.defer("offered", "accepted") if tool.pk in digests]
    if len(tools) < len(digests):
        raise Conflict(
            "not_offered", _("The upstream does not offer one of these tools."), hint=_("Review it once more.")
        )
    for tool in tools:
        tool.offered_digest = digests[tool.pk]
    accept(tools, by=by)


@transaction.atomic
def adjust(tool: UpstreamTool, *, by: Caller, enabled: bool | None = None, risk: str | None = None) -> None:
    by.require(scopes.ADMIN)
    if risk == Risk.HIGH and tool.kind != Kind.TOOL:
        raise SamovarError("not_a_tool", _("Only the call of a tool can wait for approval."))
    before = snapshot(tool, "enabled", "risk")
    tool.enabled, tool.risk = tool.enabled if enabled is None else enabled, Risk(risk or tool.risk).value
    tool.save(update_fields=["enabled", "risk"])
    audit(
        "upstream.tool_adjusted", tool, by=by, before=before, capability=tool.code, enabled=tool.enabled, risk=tool.risk
    )


def note_shown(upstream_ids: Iterable[int], tools: Iterable[UpstreamTool], *, by: Caller) -> None:
    """``tools`` belong to those upstreams. One that was shown without any tool counts as shown too."""
    shown: dict[int, dict[str, str]] = {pk: {} for pk in upstream_ids}
    for tool in tools:
        shown[tool.upstream_id][str(tool.pk)] = tool.offered_digest
    known = dict(UpstreamReview.objects.filter(upstream__in=shown, client=by.key).values_list("upstream", "digests"))
    changed = [
        UpstreamReview(upstream_id=pk, client=by.key, digests=merged)
        for pk, digests in shown.items()
        if (merged := known.get(pk, {}) | digests) != known.get(pk)
    ]
    UpstreamReview.objects.bulk_create(
        changed, update_conflicts=True, unique_fields=["upstream", "client"], update_fields=["digests"]
    )


def require_shown(
    upstream: Upstream, tools: Iterable[UpstreamTool], *, by: Caller, shown: Mapping[int, str] | None = None
) -> None:
    """Without ``shown``, it is what this caller was last shown. If they never were, it is what anybody was."""
    if shown is not None:
        seen = set(shown.items())
    elif reviews := upstream.reviews.filter(client=by.key) or upstream.reviews.all():
        seen = {(int(pk), digest) for review in reviews for pk, digest in review.digests.items()}
    else:
        return
    changed = [tool for tool in tools if tool.offered_digest != tool.accepted_digest]
    if unseen := [tool.code for tool in changed if (tool.pk, tool.offered_digest) not in seen]:
        message = _("Nothing was accepted: these tools are new, or have changed, since they were shown: %(tools)s.")
        hint = _("Review them on the upstream's page, in upstream-tools/ or with `samovar upstream show %(name)s`.")
        raise Conflict("changed_again", message % {"tools": ", ".join(unseen)}, hint=hint % {"name": upstream})
