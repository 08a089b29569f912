"""One session with an upstream: its handshake, and the requests in it. An error or a timeout ends only its request."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from capabilities.kernel.documents import Json
from capabilities.upstreams import jsonrpc
from capabilities.upstreams.jsonrpc import (
    MODERN,
    PREFIX,
    ErrorAnswer,
    Fault,
    Message,
    NotReady,
    Overdue,
    Undelivered,
    decode,
)
from capabilities.upstreams.target import CEILING_SECONDS, START_SECONDS, Target
from capabilities.upstreams.transports.events import EventParser
from capabilities.upstreams.transports.http import COURTESY_SECONDS, HttpTransport
from capabilities.upstreams.transports.stdio import EXITED, StdioTransport
from samovar import __version__

LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
#: Some older commands give no answer at all to a request that they do not know.
PROBE_SECONDS = 5
#: A command that has answered nothing for this long after a timeout, not even to a ping, is ended at the next.
SILENCE_SECONDS = 300
#: The longest pause before a stream of notifications that keeps breaking is opened again.
LONGEST_PAUSE = 30
MAX_PAGES = 1000
MAX_ITEMS = 1000
MAX_LIST_BYTES = 16 * 2**20
#: An upstream's own requests, of which no more are answered at once.
MAX_QUESTIONS = 32

_US = {"name": "samovar", "version": __version__}
_ELICITATION: Json = {"elicitation": {"form": {}, "url": {}}}


@dataclass(frozen=True, slots=True)
class Listener:
    """Whoever waits for a request."""

    caller: str = ""
    on_progress: Callable[[Json], None] | None = None
    on_elicitation: Callable[[Json], Awaitable[Json]] | None = None


class _Pending:
    """A request that waits for its answer, until a deadline that progress moves."""

    def __init__(self, listener: Listener, seconds: float) -> None:
        self.listener, self._seconds, self._loop = listener, seconds, asyncio.get_running_loop()
        self.answer: asyncio.Future[Message | Fault] = self._loop.create_future()
        self.questions = 0
        self._ceiling = self._loop.time() + CEILING_SECONDS
        self.extend()
        self.timer = self._loop.call_at(self._deadline, self._check)

    def extend(self) -> None:
        self._deadline = min(self._loop.time() + self._seconds, self._ceiling)

    def settle(self, outcome: Message | Fault) -> None:
        if not self.answer.done():
            self.answer.set_result(outcome)

    def _check(self) -> None:
        if self.questions:  # A person's time is not the upstream's.
            self.extend()
        if self._deadline > self._loop.time():
            self.timer = self._loop.call_at(self._deadline, self._check)
        elif self._deadline == self._ceiling:
            self.settle(Overdue(f"did not finish within the limit of {CEILING_SECONDS} s"))
        else:
            self.settle(Overdue(f"did not answer within {self._seconds:g} s"))


class Connection:
    def __init__(self, target: Target, on_list_change: Callable[[], None] | None = None) -> None:
        #: With the newest credentials that a request brought.
        self.target = target
        #: What the upstream said of itself in the handshake.
        self.greeting: Json = {}
        #: Why it is of no more use, once it is not.
        self.ending = ""
        self._modern = False
        self._silent_since: float | None = None
        self._on_list_change = on_list_change
        self._ids = itertools.count(1)
        self._pending: dict[Any, _Pending] = {}
        #: Callers with a call that was given up, and that the upstream may still be working on.
        self._abandoned: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._questions: set[asyncio.Task[None]] = set()
        self._transport = self._new_transport()

    @property
    def has_state(self) -> bool:
        return isinstance(self._transport, StdioTransport) or bool(self._transport.session_id)

    @property
    def last_words(self) -> str:
        return self._transport.last_words

    async def open(self) -> None:
        seconds = START_SECONDS if self.target.command else self.target.timeout
        try:
            async with asyncio.timeout(seconds):
                await self._transport.open()
                await self._shake_hands()
        except TimeoutError:
            raise NotReady(f"did not {'start' if self.target.command else 'answer'} within {seconds} s") from None
        if isinstance(self._transport, HttpTransport) and not self.has_state and not self.target.shared:
            self._transport.refuse_cookies()
        if self._on_list_change:
            self._start(self._listen())

    async def request(self, method: str, params: Json, target: Target, listener: Listener = Listener()) -> msgspec.Raw:
        self.target = target
        try:
            return await self._request(method, params, target.timeout, listener)
        except Overdue:
            if target.command:
                self._check_pulse()
            raise
        except ErrorAnswer as answer:
            mismatch = self._modern and method == "tools/call" and answer.error["code"] == jsonrpc.HEADER_MISMATCH
            if not (mismatch and isinstance(self._transport, HttpTransport)):
                raise
        # The tool wants arguments repeated in headers, and did not run. Its schema says which.
        tools = await self.read_list("tools/list", "tools")
        self._transport.schemas = {str(tool.get("name")): tool.get("inputSchema", {}) for tool in tools}
        return await self._request(method, params, target.timeout, listener)

    async def read_list(self, method: str, key: str) -> list[Json]:
        items: list[Json] = []
        params: Json = {}
        size, noun = 0, key.replace("Templates", " templates")
        for _ in range(MAX_PAGES):
            raw = await self._request(method, params, self.target.timeout)
            page = decode(raw, Json)
            if not isinstance(page.get(key), list) or not all(isinstance(item, dict) for item in page[key]):
                raise Fault(jsonrpc.GARBAGE)
            items += page[key]
            if len(items) > MAX_ITEMS or (size := size + len(raw)) > MAX_LIST_BYTES:
                raise Fault(f"lists more than the limit of {MAX_ITEMS} {noun} or {MAX_LIST_BYTES // 2**20} MiB")
            if not page.get("nextCursor"):
                return items
            params = {"cursor": page["nextCursor"]}
        raise Fault(f"lists its {noun} on more than the limit of {MAX_PAGES} pages")

    def end(self, cause: str) -> None:
        self.ending = self.ending or cause
        for pending in self._pending.values():
            pending.settle(Fault(self.ending))

    async def close(self) -> None:
        self.end("had its session closed during the call")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._transport.close(self.target)

    def _check_pulse(self) -> None:
        if self._silent_since is None:
            self._silent_since = time.monotonic()
            self._start(self._tell(jsonrpc.request("ping", {}, next(self._ids))))
        elif time.monotonic() - self._silent_since >= SILENCE_SECONDS:
            self.end("stopped answering")

    def _new_transport(self) -> StdioTransport | HttpTransport:
        if self.target.command:
            return StdioTransport(self.target, self._receive, self.end)
        return HttpTransport(self.target, self._receive)

    async def _shake_hands(self) -> None:
        """Whatever is no clear sign of the modern revision is taken for a legacy one."""
        try:
            if await self._discover(PROBE_SECONDS if self.target.command else CEILING_SECONDS):
                return
        except Undelivered:
            raise
        except Fault:
            if self.ending.startswith(EXITED):  # Some older commands exit when the first request is not `initialize`.
                await self._transport.close(self.target)
                self._transport, self.ending = self._new_transport(), ""
                await self._transport.open()
        try:
            await self._initialize()
        except ErrorAnswer as answer:
            # A modern command that was slow to start has taken the probe after all.
            if answer.error["code"] != jsonrpc.UNSUPPORTED_VERSION or not await self._discover(CEILING_SECONDS):
                raise

    async def _discover(self, seconds: float) -> bool:
        self._agree_on(MODERN)
        self.greeting = decode(await self._request("server/discover", {}, seconds), Json)
        return isinstance(versions := self.greeting.get("supportedVersions"), list) and MODERN in versions

    async def _initialize(self) -> None:
        self._agree_on("")
        params = {"protocolVersion": LEGACY[0], "capabilities": _ELICITATION, "clientInfo": _US}
        self.greeting = decode(await self._request("initialize", params, CEILING_SECONDS), Json)
        if self.greeting.get("protocolVersion") not in LEGACY:
            raise Fault("speaks no revision of MCP that Samovar knows")
        self._agree_on(self.greeting["protocolVersion"])
        await self._transport.send(jsonrpc.request("notifications/initialized", {}), self.target)

    def _agree_on(self, version: str) -> None:
        self._modern = version == MODERN
        if isinstance(self._transport, HttpTransport):
            self._transport.version = version

    def offers(self, kind: str) -> Json | None:
        """The upstream's capability of that name, such as ``prompts``."""
        capabilities = self.greeting.get("capabilities")
        return found if isinstance(capabilities, dict) and isinstance(found := capabilities.get(kind), dict) else None

    async def _listen(self) -> None:
        if self._modern:
            kinds = [kind for kind in ("tools", "prompts", "resources") if (self.offers(kind) or {}).get("listChanged")]
            wanted = {"notifications": {f"{kind}ListChanged": True for kind in kinds}}
            while kinds and not self.ending:
                try:
                    await self._request("subscriptions/listen", wanted, CEILING_SECONDS)
                except ErrorAnswer:
                    return
                except Fault:
                    pass
                await asyncio.sleep(PROBE_SECONDS)
        elif isinstance(self._transport, HttpTransport) and self.has_state:
            events, pause, opened_at = EventParser(), 0.0, time.monotonic()
            while await self._transport.listen(self.target, events):
                steady = time.monotonic() - opened_at > LONGEST_PAUSE
                pause = max(events.retry_seconds, 0 if steady else min(2 * pause, LONGEST_PAUSE))
                await asyncio.sleep(pause)
                opened_at = time.monotonic()

    async def _request(self, method: str, params: Json, seconds: float, listener: Listener = Listener()) -> msgspec.Raw:
        if self.ending:
            raise Undelivered(self.ending)
        request_id, target = next(self._ids), self.target
        message = jsonrpc.request(method, self._with_meta(params, request_id, listener), request_id)
        pending = self._pending[request_id] = _Pending(listener, seconds)
        delivery = self._start(self._deliver(message, target, pending))
        outcome = None
        try:
            outcome = await pending.answer
        finally:
            del self._pending[request_id]
            pending.timer.cancel()
            if outcome is None or isinstance(outcome, Overdue):
                delivery.cancel()
                self._abandoned.add(listener.caller)
                # Over modern HTTP, closing the request's stream is what cancels it.
                if self.greeting and method != "initialize" and (target.command or not self._modern):
                    self._start(self._tell(jsonrpc.request("notifications/cancelled", {"requestId": request_id})))
        if isinstance(outcome, Fault):
            raise outcome
        if outcome.error:
            raise ErrorAnswer(msgspec.to_builtins(outcome.error))
        return outcome.result

    def _with_meta(self, params: Json, request_id: int, listener: Listener) -> Json:
        given = params.get("_meta") or {}
        meta = {key: value for key, value in given.items() if not key.startswith(PREFIX)}
        if listener.caller:
            meta["progressToken"] = request_id
        if self._modern:
            able = given.get(f"{PREFIX}clientCapabilities", _ELICITATION if listener.on_elicitation else {})
            ours = {"protocolVersion": MODERN, "clientInfo": _US, "clientCapabilities": able}
            meta |= {PREFIX + key: value for key, value in ours.items()}
        return {**params, "_meta": meta} if meta else params

    async def _deliver(self, message: Json, target: Target, pending: _Pending) -> None:
        try:
            await self._transport.send(message, target)
        except Fault as fault:
            pending.settle(fault)
        except Exception:  # Such as a header that HTTP cannot carry. Its text may quote a credential.
            pending.settle(Fault(jsonrpc.GARBAGE))

    async def _tell(self, message: Json) -> None:
        with suppress(Fault, TimeoutError):
            async with asyncio.timeout(self.target.timeout + COURTESY_SECONDS):
                await self._transport.send(message, self.target)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _receive(self, message: Message, during: int | None) -> None:
        params = message.params or {}
        if not message.method:
            self._silent_since = None
            if message.id is None and message.error:  # It could not read a request, and so cannot name it.
                calls = [key for key, each in self._pending.items() if each.listener.caller]
                message.id = calls[0] if len(calls) == 1 and not self.target.shared and self.has_state else None
            if pending := self._pending.get(message.id):
                pending.settle(message if message.error or message.result else Fault(jsonrpc.GARBAGE))
        elif message.id is not None:
            if len(self._questions) < MAX_QUESTIONS:
                self._questions.add(task := self._start(self._answer(message, self._asked(during))))
                task.add_done_callback(self._questions.discard)
        elif message.method == "notifications/progress":
            token = params.pop("progressToken", None)
            if isinstance(token, int) and (pending := self._pending.get(token)):
                pending.extend()
                if pending.listener.on_progress:
                    pending.listener.on_progress(params)
        elif message.method.endswith("/list_changed") and self._on_list_change:
            self._on_list_change()

    def _asked(self, during: int | None) -> _Pending | None:
        """The request that a question is about. In a shared session, one that could be for two callers goes to none."""
        if during is not None:
            return self._pending.get(during)
        waiting = [each for each in self._pending.values() if each.listener.caller]
        callers = {each.listener.caller for each in waiting} | self._abandoned - {""}
        return waiting[-1] if waiting and len(callers) == 1 else None

    async def _answer(self, question: Message, pending: _Pending | None) -> None:
        reply: Json = {"error": {"code": jsonrpc.METHOD_NOT_FOUND, "message": "The client cannot answer this."}}
        if question.method == "ping":
            reply = {"result": {}}
        elif question.method == "elicitation/create" and pending and pending.listener.on_elicitation:
            pending.questions += 1
            reply = {"result": await pending.listener.on_elicitation(question.params or {})}
            pending.questions -= 1
            pending.extend()
        await self._tell({"jsonrpc": "2.0", "id": question.id, **reply})
