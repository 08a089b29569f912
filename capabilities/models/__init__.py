from capabilities.models.accounts import UpstreamAccount, UpstreamSignIn
from capabilities.models.approvals import Approval
from capabilities.models.calls import CallRecord, CallTotal, IdempotentCall, RateWindow
from capabilities.models.grants import Grant, Group
from capabilities.models.letters import Letter
from capabilities.models.profiles import AgentProfile
from capabilities.models.sessions import UpstreamSession
from capabilities.models.upstreams import Upstream, UpstreamReview, UpstreamTool
