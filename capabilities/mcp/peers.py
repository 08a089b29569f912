"""The client of one request, as its transport can reach it, and the channel that an upstream gets to it."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from django.utils import timezone

from capabilities.kernel.definitions import Channel
from capabilities.kernel.documents import Json
from capabilities.limits import rate
from capabilities.mcp import mailbox, messages
from capabilities.mcp.messages import Request
from samovar.core.identity import Caller
from samovar.core.lib.outages import DATABASE_OUTAGES

#: How long a person has to answer a question.
ANSWER_SECONDS = 600
NO_ANSWER: Json = {"action": "cancel"}
#: A call that waits for an answer has a place in its upstream's lane, so no caller may have many.
MOST_OPEN_QUESTIONS = 4
_CHECK_SECONDS = 0.25

_open_questions: Counter[str] = Counter()
_counting = threading.Lock()


@dataclass(slots=True)
class Peer:
    #: Tells the processes of one token apart, and lists the modes of elicitation that a legacy client declared.
    session: str = ""
    #: Sends a message ahead of the reply. None where the transport cannot.
    send: Callable[[Json], None] | None = None
    is_gone: Callable[[], bool] = lambda: False
    #: Set once the request is found to be cancelled.
    cancelled: bool = False


def new_session(capabilities: object = None) -> str:
    """It is kept nowhere and proves nothing, so any process can go on with it."""
    return ".".join([secrets.token_hex(16), *_modes_in(capabilities)])


def _modes_in(capabilities: object) -> list[str]:
    declared = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    if not isinstance(declared, dict):
        return []
    return [mode for mode in ("form", "url") if mode in declared] or ["form"]


def deliver(request: Request, caller: Caller, peer: Peer) -> None:
    """Hand a cancellation, or the answer to a question, to the call that it is for."""
    letter: Json
    match request.method, request.params:
        case "notifications/cancelled", {"requestId": str() | int() as cancelled}:
            to, letter = mailbox.address(caller, "cancel", peer.session, cancelled), {}
        case messages.RESPONSE, {"id": str(question)}:
            answer = request.params.get("result")
            to, letter = mailbox.address(caller, "answer", question), answer if isinstance(answer, dict) else NO_ANSWER
        case _:
            return
    rate.spend(caller, "letter")
    mailbox.post(to, letter)


class Line:
    """One request's way back to its client."""

    def __init__(self, request: Request, caller: Caller, peer: Peer, *, modern: bool) -> None:
        self.request, self.caller, self.peer, self.modern = request, caller, peer, modern
        self._started = self._checked = time.monotonic()
        meta = request.params["_meta"]
        self._token = meta.get("progressToken")
        # Whoever sends a key means to come back for the result. The earlier revisions cancel only by a notification.
        self._outlives_client = messages.IDEMPOTENCY_KEY in meta or not modern
        declared = _modes_in(meta.get(messages.CAPABILITIES)) if modern else peer.session.split(".")[1:]
        #: The bot's turns have no person to ask.
        self.modes = [] if caller.binding or not (modern or peer.send) else declared

    def channel(self) -> Channel:
        ask = partial(self.put, ask=self._ask) if self.modes and not self.modern else None
        return Channel(self.report, ask, self.is_cancelled)

    def report(self, progress: Json) -> None:
        if self.peer.send and type(self._token) in (str, int):
            self.peer.send(messages.notification("notifications/progress", progress | {"progressToken": self._token}))

    def is_cancelled(self) -> bool:
        """A call that ends soon never looks."""
        peer, now = self.peer, time.monotonic()
        if not peer.cancelled and now - self._checked >= _CHECK_SECONDS:
            self._checked = now
            # Without a session, an older letter is for an earlier process that used the same id.
            since = None if peer.session else timezone.now() - timedelta(seconds=now - self._started)
            at = mailbox.address(self.caller, "cancel", peer.session, self.request.id)
            with suppress(*DATABASE_OUTAGES):  # The call itself needs no database.
                if (peer.is_gone() and not self._outlives_client) or mailbox.take(at, since) is not None:
                    peer.cancelled = True
        return peer.cancelled

    def put(self, question: Json, ask: Callable[[Json], Json]) -> Json:
        """Have ``ask`` ask it, if this client can take it."""
        if question.get("mode", "form") not in self.modes:
            return NO_ANSWER
        owner = mailbox.address(self.caller)
        with _counting:
            if _open_questions[owner] >= MOST_OPEN_QUESTIONS:
                return NO_ANSWER
            _open_questions[owner] += 1
        try:
            return ask(question)
        finally:
            with _counting:
                _open_questions[owner] -= 1
                if not _open_questions[owner]:
                    del _open_questions[owner]

    def _ask(self, question: Json) -> Json:
        assert self.peer.send  # Or there would be no modes.
        key = secrets.token_hex(16)
        self.peer.send({"jsonrpc": "2.0", "id": key, "method": "elicitation/create", "params": question})
        at = mailbox.address(self.caller, "answer", key)
        return mailbox.wait(at, ANSWER_SECONDS, lambda: self.is_cancelled() or self.peer.is_gone()) or NO_ANSWER
