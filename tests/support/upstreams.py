"""Real MCP servers to put behind the hub.

python -m tests.support.upstreams sdk|fastmcp         serves that one on stdio
python -m tests.support.upstreams SDK_PORT FAST_PORT  serves both over HTTP, on loopback
"""

import asyncio
import base64
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="


def command(kind):
    return [sys.executable, "-P", __file__, kind]


@contextmanager
def over_http():
    from tests.support.waiting import free_port, until

    ports = [free_port(), free_port()]
    process = subprocess.Popen([sys.executable, "-P", __file__, *map(str, ports)])

    def listening():
        assert process.poll() is None, "the upstreams ended"
        with suppress(OSError):
            return [socket.create_connection(("127.0.0.1", port)).close() for port in ports]

    try:
        until(listening, "the upstreams")
        yield SimpleNamespace(sdk=f"http://127.0.0.1:{ports[0]}/mcp", fastmcp=f"http://127.0.0.1:{ports[1]}/mcp")
    finally:
        process.kill()
        process.wait()


def on_the_sdk():
    import mcp_types as types
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from pydantic import BaseModel, Field

    server = MCPServer("sdk", log_level="CRITICAL")

    class Address(BaseModel):
        postcode: Annotated[str, Field(pattern=r"^[0-9]{5}$")]

    @server.tool(name="shipOrder")
    def ship_order(to: Address, express: bool | None = None, copies: int = 1) -> str:
        """Uses $ref, anyOf, pattern and default."""
        return f"{copies} to {to.postcode}"

    @server.tool()
    def whoami(ctx: Context) -> dict[str, object]:
        """What this server can see of its caller."""
        request = ctx.request_context.request
        seen = {"headers": dict(request.headers), "port": request.client.port} if request else {}
        return {"pid": os.getpid(), "environment": dict(os.environ), **seen}

    @server.tool()
    async def append(path: str, then_wait: float = 0) -> str:
        """An effect that can be counted."""
        with Path(path).open("a") as file:
            file.write("ran\n")
        await asyncio.sleep(then_wait)
        return "done"

    # What the conformance suite calls. Behind an upstream named "test", these have the portable names that it wants.
    text = types.TextContent(type="text", text="This is a simple text response for testing.")
    image = types.ImageContent(type="image", data=PIXEL, mime_type="image/png")
    audio = types.AudioContent(type="audio", data=base64.b64encode(b"RIFF\0\0\0\0WAVE").decode(), mime_type="audio/wav")
    inner = types.TextResourceContents(uri="test://embedded-resource", mime_type="text/plain", text="Embedded.")
    resource = types.EmbeddedResource(type="resource", resource=inner)
    contents = {
        "simple_text": [text],
        "image_content": [image],
        "audio_content": [audio],
        "embedded_resource": [resource],
        "multiple_content_types": [text, image, resource],
    }

    def returning(blocks):
        return lambda: blocks

    for name, blocks in contents.items():
        server.add_tool(returning(blocks), name, description="Returns fixed content.")

    @server.tool()
    async def tool_with_progress(ctx: Context) -> str:
        """Reports three steps."""
        for step in (0, 50, 100):
            await ctx.report_progress(step, 100)
        return "done"

    @server.tool()
    def error_handling():
        """Always fails."""
        raise ToolError("This tool intentionally returns an error for testing")

    return server


def on_fastmcp():
    from fastmcp import FastMCP

    server = FastMCP("fast")

    @server.tool(name="Add-Numbers", annotations={"readOnlyHint": True})
    def add(a: int, b: int = 1) -> int:
        """Add two numbers."""
        return a + b

    return server


async def serve_both(sdk_port, fastmcp_port):
    import uvicorn

    apps = {sdk_port: on_the_sdk().streamable_http_app(), fastmcp_port: on_fastmcp().http_app()}
    servers = [uvicorn.Server(uvicorn.Config(app, port=int(port), log_level="critical")) for port, app in apps.items()]
    await asyncio.gather(*(server.serve() for server in servers))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["sdk"]:
            on_the_sdk().run()
        case ["fastmcp"]:
            on_fastmcp().run(show_banner=False)
        case ports:
            asyncio.run(serve_both(*ports))
