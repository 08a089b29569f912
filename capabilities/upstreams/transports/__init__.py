"""The two ways to an upstream. Each hands what arrives to ``receive``, with the request that it came in answer to."""

from collections.abc import Callable

from capabilities.upstreams.jsonrpc import Message

Receiver = Callable[[Message, int | None], None]

#: After each message that is no answer, so that a flood of them leaves other sessions their turn.
PAUSE_SECONDS = 0.001
