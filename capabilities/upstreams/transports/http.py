"""Streamable HTTP. The credentials go anew with each request, so that a renewed token keeps the session."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http.cookiejar import DefaultCookiePolicy
from urllib.request import getproxies

import httpx2
import msgspec

from capabilities.kernel.documents import Json
from capabilities.upstreams import jsonrpc
from capabilities.upstreams.jsonrpc import Fault, Forgotten, Message, Unauthorized, Undelivered, decode
from capabilities.upstreams.target import Target
from capabilities.upstreams.transports import PAUSE_SECONDS, Receiver
from capabilities.upstreams.transports.events import EventParser
from capabilities.upstreams.transports.headers import routing_headers
from capabilities.upstreams.transports.pool import CONNECT_SECONDS, KEEP_SECONDS, Pool
from samovar.core.outbound import tls_context

MAX_REDIRECTS = 5
#: How long an upstream may take over what no caller waits for: a goodbye, or the end of a stream that has answered.
COURTESY_SECONDS = 2

_HEADERS = {
    "accept": "application/json, text/event-stream",
    "accept-encoding": "identity",
    "content-type": "application/json",
}
_ABOUT_THE_REQUEST = (jsonrpc.METHOD_NOT_FOUND, jsonrpc.INVALID_PARAMS, jsonrpc.HEADER_MISMATCH)
# Many servers answer 400, and not the 404 of the protocol, to a session that they do not know.
# Only their fixed phrases count: the call is then sent again, and a tool's own error may speak of a session too.
_NO_SESSION = re.compile(
    rb'(?:^|"|Bad Request: )(?:(?:no valid|invalid|invalid or missing|missing|unknown) (?:mcp-)?session(?:[ -]id)?'
    rb'(?: provided)?|session(?: id)? not found|server not initialized)\.?\s*(?:"|$)',
    re.IGNORECASE,
)
#: A stream is read no faster than this, so that a flood leaves other sessions their turn.
_LINES_A_SECOND = 50_000


class _Proxied(httpx2.AsyncBaseTransport):
    """httpx2's own connections, which obey the proxy variables."""

    def __init__(self) -> None:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=KEEP_SECONDS)
        self._client = httpx2.AsyncClient(verify=tls_context(), limits=limits)
        self._client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        request.extensions["timeout"] = httpx2.Timeout(None, connect=CONNECT_SECONDS).as_dict()
        return await self._client.send(request, stream=True)

    async def aclose(self) -> None:
        await self._client.aclose()


class HttpTransport:
    last_words = ""

    def __init__(self, target: Target, receive: Receiver) -> None:
        self.session_id = ""
        #: The revision that was agreed on.
        self.version = ""
        self.schemas: dict[str, Json] = {}
        self._url, self._receive = httpx2.URL(target.url), receive
        self._connections = _Proxied() if getproxies().keys() & {self._url.scheme, "all"} else Pool(tls_context())
        self._cookies: httpx2.Cookies | None = httpx2.Cookies()

    async def open(self) -> None:
        """Connections are made as they are needed."""

    def refuse_cookies(self) -> None:
        """For a transport that callers share: a cookie that one was given must not go with another's call."""
        self._cookies = None

    async def send(self, message: Json, target: Target) -> None:
        """For a request, it returns once the answer has been received and its stream has ended."""
        method, headers, events = message.get("method", ""), self._headers(target), EventParser()
        request_id = message.get("id") if method else None
        if method and self.version == jsonrpc.MODERN:
            headers |= routing_headers(method, message["params"], self.schemas)
        try:
            async with self._exchange("POST", headers, msgspec.json.encode(message)) as response:
                if response.status_code >= 300:
                    return self._take_refusal(response.status_code, await _body(response), method, request_id)
                if method == "initialize":
                    self.session_id = response.headers.get("mcp-session-id", "")
                if request_id is None:
                    return None
                if not _is_stream(response):
                    return self._take_answer(decode(await _body(response), Message), request_id)
                if await self._read_events(response, events, request_id):
                    return None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise Undelivered(_why_unreachable(error)) from None
        except (httpx2.HTTPError, OSError):
            raise Fault(jsonrpc.BROKE_OFF) from None
        return await self._resume(target, events, request_id)

    async def listen(self, target: Target, events: EventParser) -> bool:
        """Take what the upstream sends outside any request. False means that it offers no such stream."""
        with suppress(Fault, httpx2.HTTPError, OSError):
            async with self._exchange("GET", self._headers(target, events)) as response:
                if not _is_stream(response):
                    return response.status_code in (401, 409) or response.status_code >= 502
                await self._read_events(response, events, None)
        return True

    async def close(self, target: Target) -> None:
        if self.session_id:
            with suppress(Fault, httpx2.HTTPError, OSError):
                async with asyncio.timeout(COURTESY_SECONDS), self._exchange("DELETE", self._headers(target)):
                    pass
        await self._connections.aclose()

    def _headers(self, target: Target, events: EventParser | None = None) -> dict[str, str]:
        headers = {"user-agent": "samovar"} | {name.lower(): value for name, value in target.secrets} | _HEADERS
        if self.session_id:
            headers["mcp-session-id"] = self.session_id
        if self.version:
            headers["mcp-protocol-version"] = self.version
        if events and events.last_id:
            headers["last-event-id"] = events.last_id.decode("ascii", "ignore")
        return headers

    @asynccontextmanager
    async def _exchange(self, verb: str, headers: dict[str, str], body: bytes = b"") -> AsyncIterator[httpx2.Response]:
        url = self._url
        for _ in range(MAX_REDIRECTS):
            request = httpx2.Request(verb, url, headers=headers, content=body, cookies=self._cookies or None)
            response = await self._connections.handle_async_request(request)
            try:
                if self._cookies is not None and "set-cookie" in response.headers:
                    self._cookies.extract_cookies(response)
                if moved := _moved_within_origin(request, response):
                    url = moved
                    continue
                if response.headers.get("content-encoding", "identity") != "identity":
                    raise Fault("sent a compressed answer, though asked not to")
                yield response
                return
            finally:
                await response.aclose()
        raise Undelivered(f"redirected more than {MAX_REDIRECTS} times")

    def _take_answer(self, answer: Message, request_id: int) -> None:
        if answer.method or not (answer.id == request_id or answer.error):
            raise Fault(jsonrpc.GARBAGE)
        answer.id = request_id  # An error need not name its request.
        self._receive(answer, request_id)

    def _take_refusal(self, status: int, body: bytearray, method: str, request_id: int | None) -> None:
        said, answer = f"answered with HTTP {status}", Message("2.0")
        with suppress(Fault):
            answer = decode(body, Message)
        if status == 401:
            raise Unauthorized(said)
        code = answer.error.code if answer.error else None
        if method not in ("initialize", "server/discover") and code not in _ABOUT_THE_REQUEST:
            outdated = code == jsonrpc.UNSUPPORTED_VERSION or (self.session_id and _NO_SESSION.search(body))
            if (status == 404 and self.session_id) or (status == 400 and outdated):
                raise Forgotten(said)
        if request_id is None or code is None:
            raise Fault(said)
        self._take_answer(answer, request_id)

    async def _read_events(self, response: httpx2.Response, events: EventParser, request_id: int | None) -> bool:
        """Whether the answer came. The stream is read to its end, so that its connection can be used again."""
        answered = False
        events.restart()
        with suppress(httpx2.HTTPError, OSError):
            async with asyncio.timeout(None) as patience:
                async for chunk in response.aiter_raw():
                    for data in events.feed(chunk):
                        self._receive(message := decode(data, Message), request_id)
                        if request_id and message.id == request_id and not (message.method or answered):
                            answered = True
                            patience.reschedule(asyncio.get_running_loop().time() + COURTESY_SECONDS)
                        await asyncio.sleep(PAUSE_SECONDS if message.method else 0)
                    if (lines := chunk.count(b"\n") + chunk.count(b"\r")) > 100:
                        await asyncio.sleep(lines / _LINES_A_SECOND)
        return answered

    async def _resume(self, target: Target, events: EventParser, request_id: int) -> None:
        """An upstream that numbers its events may end a stream early, and give the rest on another."""
        with suppress(httpx2.HTTPError, OSError):
            while events.last_id:
                await asyncio.sleep(events.retry_seconds)
                async with self._exchange("GET", self._headers(target, events)) as response:
                    if not _is_stream(response):
                        break
                    if await self._read_events(response, events, request_id):
                        return
        raise Fault(jsonrpc.BROKE_OFF)


def _is_stream(response: httpx2.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").lower().startswith("text/event-stream")


def _moved_within_origin(request: httpx2.Request, response: httpx2.Response) -> httpx2.URL | None:
    if response.has_redirect_location and (response.status_code in (307, 308) or request.method == "GET"):
        with suppress(httpx2.InvalidURL):
            old, new = request.url, request.url.join(response.headers["location"])
            if (new.scheme, new.userinfo, new.netloc) == (old.scheme, b"", old.netloc):
                return new
    return None


async def _body(response: httpx2.Response) -> bytearray:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > jsonrpc.MAX_MESSAGE_BYTES:
            raise Fault(jsonrpc.TOO_LARGE)
    return body


def _why_unreachable(error: BaseException | None) -> str:
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return "has a certificate that is not trusted (see SAMOVAR_CA_BUNDLE)"
        error = error.__cause__ or error.__context__
    return "cannot be reached"
