"""An MCP server with one tool, for the demo to put behind an approval."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


@server.tool()
def refund(order: int, cents: int) -> str:
    """Refund an order of the demo's shop. No money moves."""
    return f"Refunded {cents} cents of order {order}. This is a demo, so no money moved."


if __name__ == "__main__":
    server.run()
