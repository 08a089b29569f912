"""Elicitation in 2026-07-28, where a question ends the request and the client repeats it with the answer.

The call itself runs once, in a thread of its own, and waits there. The repeated request may reach any process:
it posts the answer, and is posted what the call says next.
"""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from django.db import close_old_connections

from capabilities.kernel import documents
from capabilities.kernel.definitions import Channel
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import Refusal
from capabilities.kernel.execution import pool
from capabilities.limits import rate
from capabilities.mcp import mailbox
from capabilities.mcp.messages import ProtocolError
from capabilities.mcp.peers import ANSWER_SECONDS, NO_ANSWER, Line

_QUESTION = "question"
#: A call that is followed says so this often. One that is silent for `_LOST_SECONDS` died with its process.
_PULSE_SECONDS = 5
_LOST_SECONDS = 30
#: After a question, progress goes through the database, so no more often than this.
_PROGRESS_SECONDS = 0.25


def run(line: Line, perform: Callable[[Channel], Json]) -> Json:
    """The call's result, or its next question."""
    if "requestState" in line.request.params:
        return _resume(line)
    return _Call(line).start(perform)


def _address(line: Line, purpose: str, state: object) -> str:
    """A state is random, and of use only to the same caller with the same request."""
    asked = [line.request.params.get(key) for key in ("name", "uri", "arguments")]
    return mailbox.address(line.caller, purpose, state, line.request.method, documents.digest(asked))


def _resume(line: Line) -> Json:
    params = line.request.params
    at = partial(_address, line, state=params["requestState"])
    rate.spend(line.caller, "letter")
    answers = params.get("inputResponses")
    if not isinstance(answers, dict) or not isinstance(answers.get(_QUESTION), dict):
        raise Refusal(f"inputResponses needs the answer to {_QUESTION!r}.")
    if mailbox.take(at("ticket")) is None:
        raise Refusal("The requestState is not this request's, has been used or has expired. Call again without it.")
    mailbox.post(at("answer"), answers[_QUESTION])
    while (event := mailbox.wait(at("events"), _LOST_SECONDS, line.is_cancelled)) is not None:
        if "result" in event or "error" in event:
            return _outcome(event)
        if "progress" in event:
            line.report(event["progress"])
    mailbox.post(at("cancel"), {})
    raise Refusal("The call was cancelled, or the process that ran it has stopped.")


def _outcome(event: Json) -> Json:
    if "error" in event:
        raise ProtocolError(**event["error"], **event["http"])
    return dict(event["result"])


class _Call:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._first: SimpleQueue[Json] = SimpleQueue()
        self._state = ""  # Of the last question. Until there is one, the first request is still waiting.
        self._asking = threading.Lock()
        self._over = threading.Event()
        self._cancelled = False
        self._reported = 0.0

    def start(self, perform: Callable[[Channel], Json]) -> Json:
        pool.submit(partial(self._perform, perform))
        while True:
            with suppress(Empty):
                return _outcome(self._first.get(timeout=0.25))
            self._cancelled = self._line.is_cancelled()

    def _perform(self, perform: Callable[[Channel], Json]) -> None:
        close_old_connections()
        try:
            event = {
                "result": perform(
                    Channel(self._report, partial(self._line.put, ask=self._ask), lambda: self._cancelled)
                )
            }
        except Exception as raised:
            error = ProtocolError.of(raised)
            http = {"status": error.status, "retry_after": error.retry_after, "missing_scope": error.missing_scope}
            event = {"error": error.error, "http": http}
        self._over.set()
        with self._asking:
            self._tell(event)
        close_old_connections()

    def _tell(self, event: Json) -> None:
        if self._state:
            mailbox.post(self._at("events"), event)
        else:
            self._first.put(event)

    def _at(self, purpose: str) -> str:
        return _address(self._line, purpose, self._state)

    def _report(self, progress: Json) -> None:
        if not self._state:
            self._line.report(progress)
        elif time.monotonic() - self._reported >= _PROGRESS_SECONDS:
            self._reported = time.monotonic()
            self._tell({"progress": progress})

    def _ask(self, question: Json) -> Json:
        with self._asking:
            if self._over.is_set():
                return NO_ANSWER
            state = secrets.token_urlsafe(24)
            mailbox.post(_address(self._line, "ticket", state), {})
            requests = {_QUESTION: {"method": "elicitation/create", "params": question}}
            self._tell({"result": {"resultType": "input_required", "inputRequests": requests, "requestState": state}})
            if not self._state:
                pool.submit(self._keep_in_touch)
            self._state = state
            answer = mailbox.wait(self._at("answer"), ANSWER_SECONDS, self._over.is_set)
            if answer is None and not self._over.is_set():
                mailbox.take(self._at("ticket"))
                self._cancelled = True
            return answer or NO_ANSWER

    def _keep_in_touch(self) -> None:
        seconds = 0
        while not self._over.wait(1):
            seconds += 1
            if mailbox.take(self._at("cancel")) is not None:
                self._cancelled = True
            if seconds % _PULSE_SECONDS == 0 and not self._asking.locked():
                self._tell({"pulse": seconds})
        close_old_connections()
