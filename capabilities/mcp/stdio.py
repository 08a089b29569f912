"""The stdio transport: one message a line, as the caller of one token."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import msgspec
from django.db import close_old_connections, connection

from capabilities.kernel.documents import MAX_BYTES, Json
from capabilities.mcp import messages, peers
from capabilities.mcp.changes import POLL_SECONDS, Subscription
from capabilities.mcp.dispatcher import CALLS, authenticate, dispatch
from samovar.core.identity import Caller, caller_for_token

PARALLEL_CALLS = 8
#: Past this many calls that wait for their turn, the input is not read.
WAITING_CALLS = 256
MOST_SUBSCRIPTIONS = 32


def serve(secret: str, source: IO[bytes], sink: IO[bytes]) -> None:
    """Answer until the input ends. The token is checked anew for each request."""
    server = _Server(secret, sink)
    threading.Thread(target=server.announce_changes, name="changes", daemon=True).start()
    with ThreadPoolExecutor(PARALLEL_CALLS) as pool:
        try:
            while line := _read_line(source):
                if not line.isspace():
                    server.receive(line, pool)
        finally:
            server.ended.set()


class _Server:
    def __init__(self, secret: str, sink: IO[bytes]) -> None:
        self.ended = threading.Event()
        self._secret, self._sink = secret, sink
        self._session = peers.new_session()
        self._writing = threading.Lock()
        self._room = threading.Semaphore(PARALLEL_CALLS + WAITING_CALLS)
        self._subscriptions: dict[messages.RequestId, Subscription] = {}

    def receive(self, line: bytes, pool: ThreadPoolExecutor) -> None:
        try:
            request = messages.parse(line)
        except messages.ProtocolError as error:
            self._write(error.reply().body)
            return
        match request.method, request.params:
            case "notifications/cancelled", {"requestId": str() | int() as key} if key in self._subscriptions:
                del self._subscriptions[key]
            case method, _ if method in CALLS:
                self._room.acquire()
                pool.submit(self._answer, request).add_done_callback(lambda _: self._room.release())
            case _:
                self._answer(request)

    def announce_changes(self) -> None:
        while not self.ended.wait(POLL_SECONDS):
            for subscription in list(self._subscriptions.values()):
                for message in subscription.news(self._caller) or ():
                    self._send(message)
            close_old_connections()
        connection.close()

    def _answer(self, request: messages.Request) -> None:
        asked = threading.Event()

        def send(message: Json) -> None:
            if "id" in message:
                asked.set()
            self._send(message)

        # A call outlasts the input, as in `echo … | samovar mcp stdio`, unless it needs an answer from there.
        peer = peers.Peer(self._session, send, lambda: asked.is_set() and self.ended.is_set())
        try:
            answer = dispatch(request, caller := self._caller(), peer)
            if request.method == "initialize":
                self._session = peer.session
                if caller.binding is None:
                    self._subscriptions[None] = Subscription(caller)
            if isinstance(answer, Subscription):
                self._subscribe(request.id, answer)
            elif request.id is not None and not peer.cancelled:
                self._write(answer.body)
        except Exception as error:
            if request.id is not None:
                self._write(messages.ProtocolError.of(error).reply(request.id).body)
        finally:
            close_old_connections()

    def _subscribe(self, key: messages.RequestId, subscription: Subscription) -> None:
        if len(self._subscriptions) >= MOST_SUBSCRIPTIONS:
            raise messages.ProtocolError(messages.INVALID_REQUEST, f"{MOST_SUBSCRIPTIONS} subscriptions are open.")
        for message in subscription.opening:
            self._send(message)
        self._subscriptions[key] = subscription

    def _caller(self) -> Caller:
        return authenticate(caller_for_token, self._secret)

    def _send(self, message: Json) -> None:
        self._write(msgspec.json.encode(message))

    def _write(self, message: bytes) -> None:
        with self._writing:
            self._sink.write(message + b"\n")
            self._sink.flush()


def _read_line(source: IO[bytes]) -> bytes:
    """Of a line past the limit, just enough to be refused. The rest is read and dropped."""
    line = rest = source.readline(MAX_BYTES + 1)
    while rest and not rest.endswith(b"\n"):
        rest = source.readline(MAX_BYTES)
    return line
