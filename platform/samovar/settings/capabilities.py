"""The capability hub."""

from samovar.settings import env

MCP_ENABLED = env.flag("SAMOVAR_MCP_ENABLED", False, "Serve `/mcp`. `serve --mcp` sets it.")
