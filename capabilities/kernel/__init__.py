"""Definitions, schemas, registry, policy and cursors. Nothing here knows of MCP or of a table."""
