from capabilities.models.approvals import Approval
from capabilities.models.calls import CallRecord, CallTotal, IdempotentCall, RateWindow
from capabilities.models.grants import Grant, Group
from capabilities.models.profiles import AgentProfile
from capabilities.models.upstreams import Upstream, UpstreamReview, UpstreamTool

__all__ = [
    "AgentProfile",
    "Approval",
    "CallRecord",
    "CallTotal",
    "Grant",
    "Group",
    "IdempotentCall",
    "RateWindow",
    "Upstream",
    "UpstreamReview",
    "UpstreamTool",
]
