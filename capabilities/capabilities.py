"""The hub's own capabilities."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from capabilities import Call, Param, Shape, capability
from capabilities.approvals.requests import own_approval
from capabilities.models import Approval
from samovar.core.identity import Caller


class Pong(Shape):
    status: Literal["ok"]
    request_id: str
    server_time: datetime


@capability("capability.ping", timeout=None)
def ping(call: Call) -> Pong:
    """Check that the hub answers, and read its clock. Has no side effects."""
    return Pong("ok", call.request_id, call.now)


class ApprovalStatus(Shape):
    state: Approval.State
    capability: str
    expires_at: datetime
    reason: Annotated[str, Param(description="What the person who decided said.")]
    result: Annotated[dict[str, Any], Param(description="The call's result, once it has run.")] | None


@capability("capability.approval.get")
def get_approval(
    caller: Caller, approval_id: Annotated[UUID, Param(description="The id that came with PENDING_APPROVAL.")]
) -> ApprovalStatus:
    """Read what became of a call of yours that returned PENDING_APPROVAL, and its result if it has run."""
    approval = own_approval(caller, approval_id)
    result = outcome.as_json() if (outcome := approval.outcome) else None
    state = Approval.State(approval.state)
    return ApprovalStatus(state, approval.capability, approval.expires_at, approval.reason, result)
