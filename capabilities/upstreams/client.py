"""The two things that the hub asks of an upstream: its tools, and a call. Both raise only ``Refusal``."""

import time
from typing import Any

import msgspec
from mcp import Client

from capabilities.kernel import documents
from capabilities.kernel.definitions import Content
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.kernel.execution import lanes
from capabilities.upstreams.connection import MAX_ERROR_LENGTH, Connection, SessionLost, connection_to
from capabilities.upstreams.target import Target
from capabilities.upstreams.transports import GARBAGE, Fault

MAX_TOOLS = 1000
MAX_PAGES = 1000
MAX_CATALOGUE_BYTES = 16 * 2**20


def call_tool(target: Target, name: str, arguments: Json) -> Content:
    """Only the arguments go out: nothing of the caller, and least of all its token."""
    deadline = time.monotonic() + target.timeout

    def send() -> Any:
        with connection_to(target) as connection:
            return connection.request(lambda client: client.call_tool(name, arguments), deadline)

    try:
        result = send()
    except SessionLost:
        result = send()
    blocks = [block.model_dump(by_alias=True, mode="json", exclude_none=True) for block in result.content]
    if result.is_error:
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text")[:MAX_ERROR_LENGTH]
        raise Refusal(target.scrub(text) or "The tool failed, and gave no reason.", ErrorCode.EXECUTION_FAILED)
    data = result.structured_content
    return Content(blocks, data if isinstance(data, dict) else None)


def read_tools(target: Target) -> list[Json]:
    """The whole catalogue as it was sent, over a connection of its own."""
    tools: list[Json] = []

    async def collect(message: Any, send: Any) -> Json:
        # The SDK would refuse a whole page for one malformed tool, so it is shown none.
        result: Json = await send(message)
        if message.method != "tools/list":
            return result
        page = result.get("tools")
        if not isinstance(page, list) or not all(isinstance(tool, dict) for tool in page):
            raise Fault(GARBAGE)
        tools.extend(page)
        return {**result, "tools": []}

    async def read(client: Client) -> None:
        cursor, size = None, 0
        for _ in range(MAX_PAGES):
            known = len(tools)
            cursor = (await client.list_tools(cursor=cursor)).next_cursor
            size += len(msgspec.json.encode(tools[known:]))
            if len(tools) > MAX_TOOLS or size > MAX_CATALOGUE_BYTES:
                raise Fault(f"lists more than the limit of {MAX_TOOLS} tools or {MAX_CATALOGUE_BYTES // 2**20} MiB")
            if not cursor:
                return
        raise Fault(f"lists its tools on more than the limit of {MAX_PAGES} pages")

    target.check_allowed()
    leave = lanes.enter("catalogues")  # An admin's refresh holds a web thread too.
    connection = Connection(target, middleware=[collect])
    try:
        connection.request(read, time.monotonic() + target.timeout)
    except Refusal as refusal:
        words = f" Its last words: {connection.last_words}" if connection.last_words else ""
        raise Refusal(refusal.message + words, refusal.code) from None
    finally:
        leave()
        connection.close()
        connection.wait_closed()
    return msgspec.json.decode(documents.dumps(tools))  # NaN, which the SDK lets through, becomes null.
