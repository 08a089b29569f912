"""The approver's side: a yes or a no, and the one run that follows a yes."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

import msgspec
from django.conf import settings
from django.db import connection
from django.utils.translation import gettext as _

from capabilities.approvals.states import State, end_overdue, move
from capabilities.calls import Attempt
from capabilities.kernel import clock, documents
from capabilities.kernel.definitions import Result
from capabilities.kernel.errors import ErrorCode, NotStarted, Refusal
from capabilities.models import Approval
from capabilities.upstreams.target import LONGEST_CALL_SECONDS
from samovar.core import scopes
from samovar.core.errors import Conflict, Forbidden, NotFound, SamovarError
from samovar.core.identity import Binding, Caller, caller_for_operator, caller_for_token_id, caller_for_user
from samovar.core.models import User

#: How long a yes holds while the call cannot start, as when its upstream is down.
START_WITHIN = timedelta(hours=1)
#: Past its own timeout by this much, a run is taken to have died with its process.
GRACE = timedelta(seconds=30)


def find_approval(approval_id: str | UUID, *, by: Caller) -> Approval:
    try:
        return Approval.objects.get(tenant_id=by.tenant_id, uuid=UUID(str(approval_id)))
    except (Approval.DoesNotExist, ValueError):
        raise NotFound(
            "approval_not_found", "There is no such approval.", hint="See `samovar approval list`."
        ) from None


def approve(approval: Approval, *, by: Caller, reason: str = "") -> Approval:
    """Say yes, and run the call. Should this process die before the run starts, the sweep starts it."""
    _decide(approval, State.APPROVED, by, reason, expires_at=clock.now() + START_WITHIN)
    run(approval)
    return approval


def reject(approval: Approval, *, by: Caller, reason: str = "") -> Approval:
    _decide(approval, State.REJECTED, by, reason)
    return approval


def _decide(approval: Approval, verdict: State, by: Caller, reason: str, **changes: object) -> None:
    by.require(scopes.ADMIN)
    if by.tenant_id != approval.tenant_id:
        raise NotFound("approval_not_found", "There is no such approval.")
    if by.binding or (by.token_id and by.token_id == approval.token_id):
        raise Forbidden("own_request", "A token cannot decide its own request.", hint="Decide it in the console.")
    end_overdue(Approval.objects.filter(pk=approval.pk))
    decision = {
        "decided_by": by.client,
        "decided_by_username": by.username,
        "decided_at": clock.now(),
        "reason": reason,
    }
    if not move(approval, State.PENDING, verdict, by=by, **decision, **changes):
        approval.refresh_from_db()
        message = _("This request no longer waits: its state is %(state)s.") % {"state": approval.get_state_display()}
        raise Conflict("already_decided", message)


def run(approval: Approval) -> None:
    """Run an approved call, if nobody else has begun to. The claim is committed before the effect."""
    arguments = msgspec.json.decode(approval.arguments)
    attempt = Attempt(_as_recorded(approval), "approval")
    try:
        attempt.call.caller = _as_of_now(approval)
        definition = attempt.admit(approval.capability, arguments)
        if definition.digest != approval.definition_digest:
            raise Refusal("The tool has changed since this call was asked for.", ErrorCode.FORBIDDEN)
    except Refusal as refusal:
        _settle(approval, State.APPROVED, attempt.finish(attempt.failure(refusal)))
        return
    with _commit_durably():
        seconds = LONGEST_CALL_SECONDS if definition.upstream else definition.timeout or 0  # Progress extends a call.
        deadline = clock.now() + timedelta(seconds=seconds) + GRACE
        if not move(approval, State.APPROVED, State.RUNNING, deadline=deadline):
            return
    try:
        result = attempt.run(definition, arguments)
    except NotStarted:
        move(approval, State.RUNNING, State.APPROVED)
    else:
        _settle(approval, State.RUNNING, attempt.finish(result))


def sweep() -> None:
    end_overdue(Approval.objects.all())
    for approval in list(Approval.objects.filter(state=State.APPROVED)):
        run(approval)


@contextmanager
def _commit_durably() -> Iterator[None]:
    """SQLite is set to let a power cut undo its last commits. That must not happen to the claim on a run."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA synchronous=FULL")
        try:
            yield
        finally:
            cursor.execute("PRAGMA synchronous=NORMAL")


def _settle(approval: Approval, old: State, result: Result) -> None:
    move(approval, old, State.SUCCEEDED if result.ok else State.FAILED, result=documents.dumps(result))


def _as_recorded(approval: Approval) -> Caller:
    binding = None
    if approval.project_id is not None and approval.conversation_id is not None and approval.task_id is not None:
        binding = Binding(approval.project_id, approval.conversation_id, approval.task_id, approval.profile_id)
    tenant = approval.tenant
    return Caller(
        approval.client,
        tenant.pk,
        tenant.slug,
        frozenset(approval.scopes),
        approval.user_id,
        token_id=None if binding else approval.token_id,
        binding=binding,
        username=approval.username,
    )


def _as_of_now(approval: Approval) -> Caller:
    """Whoever asked, with the rights that they have now. A task's token has ended, but its profile is read anew."""
    try:
        if approval.task_id is not None:
            return _as_recorded(approval)
        if approval.token_id:
            return caller_for_token_id(approval.token_id)
        if approval.user_id:
            return caller_for_user(User.objects.get(pk=approval.user_id), approval.tenant)
    except (SamovarError, User.DoesNotExist):
        raise Refusal("Whoever asked for this call has lost access since.", ErrorCode.UNAUTHENTICATED) from None
    return caller_for_operator(approval.tenant)


def prune() -> None:
    Approval.objects.filter(settled_at__lt=clock.now() - timedelta(days=settings.CALL_LOG_DAYS)).delete()
