"""Telling a client that a list has changed. Its own lists are compared, so a grant counts as much as an upstream."""

import time
from collections.abc import Callable
from functools import lru_cache

from capabilities import catalogue
from capabilities.kernel.definitions import Definition, Kind
from capabilities.kernel.documents import Json
from capabilities.limits import rate
from capabilities.mcp import messages
from capabilities.mcp.messages import Request
from samovar.core.identity import Caller

POLL_SECONDS = 2
_LISTS = {"tools": (Kind.TOOL,), "prompts": (Kind.PROMPT,), "resources": (Kind.RESOURCE, Kind.TEMPLATE)}


@lru_cache(maxsize=32)
def _offered(tenant_id: int, second: int) -> tuple[Definition, ...]:
    """Read once a second for all of a tenant's listeners."""
    return catalogue.offered_in(tenant_id, tuple(Kind))


class Subscription:
    """To the lists that a ``subscriptions/listen`` names. Without one, as in the legacy revisions, to all."""

    def __init__(self, caller: Caller, request: Request | None = None) -> None:
        rate.spend(caller, "list")
        self._lists, self._meta = list(_LISTS), {}
        self.opening: list[Json] = []
        if request:
            if not isinstance(asked := request.params.get("notifications"), dict):
                raise messages.ProtocolError(messages.INVALID_PARAMS, "params.notifications must be an object.")
            self._lists = [name for name in _LISTS if asked.get(f"{name}ListChanged") is True]
            self._meta = {"_meta": {f"{messages.PREFIX}subscriptionId": request.id}}
            agreed = {"notifications": {f"{name}ListChanged": True for name in self._lists}}
            self.opening = [messages.notification("notifications/subscriptions/acknowledged", agreed | self._meta)]
        self._seen = self._look(caller)

    def news(self, identify: Callable[[], Caller]) -> list[Json] | None:
        """None once the token has ended. While the database is down, there is no news."""
        try:
            now = self._look(identify())
        except Exception as error:
            return [] if messages.ProtocolError.of(error).status == 503 else None
        changed, self._seen = [name for name in self._lists if now[name] != self._seen[name]], now
        return [messages.notification(f"notifications/{name}/list_changed", self._meta) for name in changed]

    def _look(self, caller: Caller) -> dict[str, int]:
        visible = catalogue.visible_among(_offered(caller.tenant_id, int(time.monotonic())), caller)
        return {name: hash(tuple(each.digest for each in visible if each.kind in _LISTS[name])) for name in self._lists}
