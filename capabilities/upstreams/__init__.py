"""Other MCP servers, behind the hub's policy, log and rate limit."""
