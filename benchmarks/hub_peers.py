"""What benchmarks/hub.py runs beside Samovar: ``server PORT TOOLS``, ``upstream PORT`` or ``proxy|tuned PORT URL``."""

import asyncio
import logging
import sys
import uuid
from datetime import UTC, datetime

TOKEN = "a-static-token"


def fastmcp_options():
    from fastmcp.server.auth.providers.jwt import StaticTokenVerifier

    return {"auth": StaticTokenVerifier({TOKEN: {"client_id": "bench", "scopes": []}})}


def fastmcp_app(server):
    """In its fastest mode: no sessions, and plain JSON."""
    return server.http_app(stateless_http=True, json_response=True)


def server(tools):
    from fastmcp import FastMCP
    from pydantic import BaseModel

    class Pong(BaseModel):
        status: str
        requestId: str
        serverTime: datetime

    class Found(BaseModel):
        names: list[str]

    async def ping() -> Pong:
        """Check that the hub answers."""
        return Pong(status="ok", requestId=uuid.uuid4().hex, serverTime=datetime.now(UTC))

    async def find(query: str, limit: int = 10) -> Found:
        """Find things by their name."""
        return Found(names=[])

    peer = FastMCP("peer", **fastmcp_options())
    peer.tool(ping, name="capability.ping")
    for number in range(int(tools) - 1):
        peer.tool(find, name=f"bench.find_{number}")
    return fastmcp_app(peer)


def upstream():
    from mcp.server.mcpserver import MCPServer

    plain = MCPServer("upstream", log_level="CRITICAL")

    @plain.tool()
    async def add(a: int, b: int) -> int:
        """Add two numbers. It is not marked read-only, so Samovar audits each call."""
        return a + b

    return plain.streamable_http_app(stateless_http=True, json_response=True)


def proxy(url):
    from fastmcp.server import create_proxy

    return fastmcp_app(create_proxy(url, **fastmcp_options()))


async def main(kind, port, *arguments):
    import uvicorn

    if kind == "tuned":
        from fastmcp import Client

        logging.disable(logging.INFO)
        # By default the proxy opens a session for each request. Given a connected client, it shares that one.
        async with Client(*arguments) as connected:
            return await main("proxy", port, connected)
    app = {"server": server, "upstream": upstream, "proxy": proxy}[kind](*arguments)
    return await uvicorn.Server(uvicorn.Config(app, port=int(port), log_level="critical", access_log=False)).serve()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
