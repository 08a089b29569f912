"""What particular MCP clients need."""
