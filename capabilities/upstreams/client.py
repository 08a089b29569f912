"""What the hub asks of an upstream: its catalogue, and a request in a caller's session. Both raise only ``Refusal``."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec

from capabilities.kernel import documents
from capabilities.kernel.definitions import NO_CHANNEL, Channel
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, NotStarted, Refusal, Rejected
from capabilities.kernel.execution import lanes
from capabilities.limits.idempotency import owner_of
from capabilities.upstreams import jsonrpc
from capabilities.upstreams.connection import Connection
from capabilities.upstreams.jsonrpc import ErrorAnswer, Fault, Overdue, decode
from capabilities.upstreams.sessions import link, losses
from capabilities.upstreams.sessions.frames import Failure, Request
from capabilities.upstreams.sessions.registry import failure_of
from capabilities.upstreams.target import Target
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller
from samovar.core.lib.outages import DATABASE_OUTAGES

MAX_ERROR_LENGTH = 4000
SESSION_LOST = "samovar/sessionLost"

_REFUSALS: dict[str, tuple[type[Refusal], ErrorCode]] = {
    "Fault": (Refusal, ErrorCode.EXECUTION_FAILED),
    "Overdue": (Refusal, ErrorCode.TIMEOUT),
    "Undelivered": (NotStarted, ErrorCode.EXECUTION_FAILED),
    "Forgotten": (NotStarted, ErrorCode.EXECUTION_FAILED),
    "NotReady": (NotStarted, ErrorCode.TIMEOUT),
    "Unauthorized": (Rejected, ErrorCode.EXECUTION_FAILED),
}


class UpstreamError(Refusal):
    """The upstream answered with a JSON-RPC error, which ``error`` has in its own words."""

    def __init__(self, message: str, error: Json) -> None:
        super().__init__(message, ErrorCode.EXECUTION_FAILED)
        self.error = error


class Catalogue(msgspec.Struct):
    capabilities: Json = {}
    instructions: str = ""
    tools: list[Json] = []
    prompts: list[Json] = []
    resources: list[Json] = []
    templates: list[Json] = []
    #: Why a list could not be read, by its key in MCP.
    unread: dict[str, str] = {}


def request(target: Target, caller: Caller, method: str, params: Json, channel: Channel = NO_CHANNEL) -> Json:
    """Only ``params`` go out: nothing of the caller, and least of all its token."""
    try:
        target.check_allowed()
    except SamovarError:
        raise NotStarted(f"The operator does not allow the address of the upstream {target.name}.") from None
    owner, lost = owner_of(caller), ""
    # An admin can replace a member's secret, and must not get their session with it.
    holder = owner if caller.binding else f"{owner}/{caller.edition}"
    try:
        frame = Request(target, holder, method, params, bool(channel.on_progress), bool(channel.on_elicitation))
        reply = link.exchange(frame, channel)
        # A rejected request may be sent again with renewed credentials, and then it is that one which tells.
        rejected = reply.failure and reply.failure.kind == jsonrpc.Unauthorized.__name__
        if not rejected and method != "completion/complete":
            with suppress(*DATABASE_OUTAGES):  # The call has run, so its result must arrive. The next one tells.
                lost = losses.notice(target, owner, reply)
        if reply.failure:
            raise _refusal(target, reply.failure, lost)
        result = _checked(decode(reply.result, Json))
    except Fault as fault:
        raise _refusal(target, failure_of(fault), lost) from None
    if result.get("isError"):
        result = _scrubbed(target, result)
    if lost:
        result.setdefault("_meta", {})[SESSION_LOST] = lost
    return result


def read_catalogue(target: Target) -> Catalogue:
    """All that the upstream offers, as it was sent, over a connection of its own."""
    target.check_allowed()
    leave = lanes.enter("catalogues")  # An admin's refresh holds a web thread too.
    try:
        connection = Connection(target)
        try:
            return asyncio.run(_read(connection))
        except Fault as fault:
            words = f"Its last words: {connection.last_words}" if connection.last_words else ""
            raise _refusal(target, failure_of(fault), words) from None
    finally:
        leave()


def end_sessions(upstream_id: int, account: str | None = None) -> None:
    """Close them on this machine, with the calls that run in them. On others they are closed when they are idle."""
    link.end(upstream_id, account)


async def _read(connection: Connection) -> Catalogue:
    unread: dict[str, str] = {}

    async def read(kind: str, method: str, key: str) -> list[Json]:
        # Some servers have tools without saying so, and many have resources without templates.
        try:
            async with asyncio.timeout(connection.target.timeout):
                return await connection.read_list(method, key)
        except TimeoutError:
            raise Overdue(f"did not answer within {connection.target.timeout} s") from None
        except ErrorAnswer as answer:
            promised = kind == "tools" and connection.offers(kind) is not None
            if promised or answer.error["code"] != jsonrpc.METHOD_NOT_FOUND:
                raise
            return []

    async def read_extra(kind: str, method: str, key: str) -> list[Json]:
        """Such a list that fails costs no other."""
        try:
            return [] if connection.offers(kind) is None else await read(kind, method, key)
        except Fault as fault:
            unread[key] = _refusal(connection.target, failure_of(fault), "").message
            return []

    try:
        await connection.open()
        capabilities, instructions = (connection.greeting.get(key) for key in ("capabilities", "instructions"))
        return Catalogue(
            capabilities if isinstance(capabilities, dict) else {},
            instructions if isinstance(instructions, str) else "",
            await read("tools", "tools/list", "tools"),
            await read_extra("prompts", "prompts/list", "prompts"),
            await read_extra("resources", "resources/list", "resources"),
            await read_extra("resources", "resources/templates/list", "resourceTemplates"),
            unread,
        )
    finally:
        await connection.close()


def _checked(result: Json) -> Json:
    """The little of a result that the hub itself reads must have its shape."""
    if result.get("_meta") is None:
        result.pop("_meta", None)
    meta, blocks = result.get("_meta", {}), result.get("content", [])
    if not (isinstance(meta, dict) and isinstance(blocks, list) and all(map(_is_block, blocks))):
        raise Fault(jsonrpc.GARBAGE)
    meta.pop(SESSION_LOST, None)
    return result


def _is_block(block: Any) -> bool:
    if not (isinstance(block, dict) and isinstance(block.get("type"), str)):
        return False
    return block["type"] != "text" or isinstance(block.get("text"), str)


def _refusal(target: Target, failure: Failure, postscript: str) -> Refusal:
    error = failure.error and _scrubbed(target, failure.error)
    text = f"refused the request: {error['message']}" if error else failure.text
    if error and error.get("data") is not None:
        text += f" {documents.dumps(error['data'])}"
    message = f"The upstream {target.name} {text[:MAX_ERROR_LENGTH].rstrip('.')}. {postscript}".rstrip()
    if error:
        return UpstreamError(message, error)
    kind, code = _REFUSALS[failure.kind]
    return kind(message, code)


def _scrubbed(target: Target, value: Any, depth: int = 64) -> Any:
    if isinstance(value, str):
        return target.scrub(value)
    if isinstance(value, list):
        return [_scrubbed(target, item, depth - 1) for item in value if depth]
    if isinstance(value, dict):
        kept = ("type", "mimeType", "data", "blob") if "mimeType" in value else ("type",)
        return {k: v if k in kept else _scrubbed(target, v, depth - 1) for k, v in value.items() if depth}
    return value
