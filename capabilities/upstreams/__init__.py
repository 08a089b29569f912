"""Other MCP servers, behind the hub's policy, log and rate limit.

``client``, and what it imports, needs the MCP SDK. It is imported on first use, so that a process that never
reaches an upstream does not pay its memory.
"""
