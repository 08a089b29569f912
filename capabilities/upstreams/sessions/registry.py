"""Which session a request belongs to, and when a session ends."""

import asyncio
import secrets
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
from django.conf import settings

from capabilities.kernel.errors import ErrorCode
from capabilities.kernel.execution import contain
from capabilities.upstreams.connection import Connection, Listener
from capabilities.upstreams.jsonrpc import ErrorAnswer, Fault, Forgotten, Undelivered
from capabilities.upstreams.sessions.frames import Failure, Reply, Request
from capabilities.upstreams.target import Target

#: In place of a caller: the one session of a shared upstream, or the pool of an upstream that has no sessions.
_SHARED, _POOL = "(shared)", "(pool)"
_REMEMBERED_ENDINGS = 10_000


class Key(NamedTuple):
    upstream_id: int
    account: str
    caller: str


class Session:
    def __init__(self, key: Key, connection: Connection) -> None:
        self.key, self.connection = key, connection
        self.name = secrets.token_hex(8)
        self.opening = asyncio.create_task(self._open())
        self.calls = 0
        self.used_at = time.monotonic()
        self.retired = False

    async def _open(self) -> Fault | None:
        try:
            await self.connection.open()
        except Fault as fault:
            self.connection.greeting = {}
            self.connection.end(str(fault))
            # Whatever went wrong, the caller's own request was not sent.
            if isinstance(fault, ErrorAnswer):
                return Undelivered(f"refused a session: {self.connection.target.scrub(fault.error['message'])}")
            return fault if isinstance(fault, Undelivered) else Undelivered(str(fault))
        except Exception as error:
            self.connection.end("could not be opened")
            return Undelivered(f"could not be opened. {contain(error, self.name, ErrorCode.INTERNAL_ERROR).message}")
        return None

    async def ready(self) -> None:
        """A caller who gives up leaves it to go on starting, for the next."""
        if not self.opening.done():
            await asyncio.wait([self.opening])
        if self.opening.cancelled():
            raise Undelivered("had its session closed as it started")
        if fault := self.opening.result():
            raise fault

    async def close(self) -> None:
        self.opening.cancel()
        await asyncio.wait([self.opening])
        await self.connection.close()


class Registry:
    def __init__(self, on_list_change: Callable[[int], None]) -> None:
        self._on_list_change = on_list_change
        self._sessions: dict[Key, Session] = {}
        #: Out of use, but not closed before their last calls have ended.
        self._retired: set[Session] = set()
        self._endings: dict[Key, str] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def request(self, request: Request, listener: Listener) -> Reply:
        """It is sent again only when the upstream says that it has lost the session, and so did not run it."""
        reply = await self._attempt(request, listener)
        if reply.failure and reply.failure.kind == Forgotten.__name__:
            return await self._attempt(request, listener)
        return reply

    async def end(self, upstream_id: int | None = None, account: str | None = None) -> None:
        for session in [*self._sessions.values(), *self._retired]:
            if upstream_id in (None, session.key.upstream_id) and account in (None, session.key.account):
                self._retire(session, "the upstream was switched off or disconnected")
                self._close(session)
        if self._closing:
            await asyncio.wait(self._closing)

    def sweep(self) -> None:
        minutes = settings.UPSTREAM_IDLE_MINUTES
        for session in list(self._sessions.values()):
            if session.connection.ending:
                self._retire(session)
            elif not session.calls and session.used_at <= time.monotonic() - minutes * 60:
                self._retire(session, f"it was idle for {minutes} minutes")

    async def _attempt(self, request: Request, listener: Listener) -> Reply:
        try:
            session = self._session_for(request.target, request.caller)
        except Fault as fault:
            return Reply(failure=failure_of(fault))
        session.calls += 1
        result, failure, connection = msgspec.Raw(b"{}"), None, session.connection
        try:
            await session.ready()
            if not connection.has_state:
                self._make_pool(session)
            result = await connection.request(request.method, request.params, request.target, listener)
        except Fault as fault:
            failure = failure_of(fault)
            if isinstance(fault, Forgotten):
                self._retire(session, "the upstream no longer knew it")
        finally:
            session.calls, session.used_at = session.calls - 1, time.monotonic()
            if connection.ending or session.retired:
                self._retire(session)
        if not connection.has_state or self._sessions.get(session.key) is not session:
            return Reply(result, failure)
        return Reply(result, failure, session.name, self._endings.get(session.key, ""))

    def _session_for(self, target: Target, caller: str) -> Session:
        own = Key(target.upstream_id, target.account, _SHARED if target.shared else caller)
        for key in (own, own._replace(caller=_POOL)):
            if session := self._sessions.get(key):
                if session.connection.ending:
                    self._retire(session)
                elif not session.connection.target.continues_as(target):
                    self._retire(session, "the upstream's settings were changed")
                else:
                    return session
        self._make_room(target.upstream_id)
        connection = Connection(target, partial(self._on_list_change, target.upstream_id))
        session = self._sessions[own] = Session(own, connection)
        return session

    def _make_room(self, upstream_id: int) -> None:
        """The limit is for each upstream, so that none takes another's sessions."""
        limit = settings.UPSTREAM_SESSIONS
        held = [session for key, session in self._sessions.items() if key.upstream_id == upstream_id]
        if len(held) < limit:
            return
        if not (idle := [session for session in held if not session.calls]):
            raise Undelivered(f"is busy in all of its {limit} sessions")
        self._retire(min(idle, key=lambda each: each.used_at), f"it was the idlest, at the limit of {limit} sessions")

    def _make_pool(self, session: Session) -> None:
        pool = session.key._replace(caller=_POOL)
        if session.key == pool or session.retired:
            return
        if pool in self._sessions:
            self._retire(session)
        else:
            self._sessions[pool], session.key = self._sessions.pop(session.key), pool

    def _retire(self, session: Session, cause: str = "") -> None:
        if not session.retired:
            session.retired = True
            del self._sessions[session.key]
            self._retired.add(session)
            if session.connection.greeting and session.connection.has_state:
                self._endings.pop(session.key, None)
                self._endings[session.key] = cause or f"the upstream {session.connection.ending}"
                if len(self._endings) > _REMEMBERED_ENDINGS:
                    del self._endings[next(iter(self._endings))]
        if not session.calls:
            self._close(session)

    def _close(self, session: Session) -> None:
        if session in self._retired:
            self._retired.remove(session)
            self._closing.add(task := asyncio.create_task(session.close()))
            task.add_done_callback(self._closing.discard)


def failure_of(fault: Fault) -> Failure:
    return Failure(type(fault).__name__, str(fault), fault.error if isinstance(fault, ErrorAnswer) else None)
