"""The capability hub: tools that agents call, behind one policy, log and rate limit.

This module is what an author of capabilities imports. To list or call them, see
`capabilities.catalogue` and `capabilities.calls`.
"""

from capabilities.kernel.decorator import Param, Shape, capability
from capabilities.kernel.definitions import Behavior, Call, Risk
from capabilities.kernel.errors import ErrorCode, Refusal

__all__ = ["Behavior", "Call", "ErrorCode", "Param", "Refusal", "Risk", "Shape", "capability"]
