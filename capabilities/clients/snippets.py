"""What to put in an MCP client's configuration. No snippet holds the token: such files end up in repositories."""

import json
import shlex
from typing import NamedTuple

from django.conf import settings

from samovar.core.web.address import public_url

CLIENTS = ("codex", "claude", "vscode")


class Snippet(NamedTuple):
    client: str
    file: str
    text: str


def mcp_url() -> str:
    return f"{public_url()}/mcp"


def trial_command() -> str:
    """A first call that needs no client."""
    ping = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "capability.ping"}}
    headers = '-H "Authorization: Bearer $SAMOVAR_TOKEN" -H "Content-Type: application/json"'
    return f"curl {shlex.quote(mcp_url())} {headers} -d {shlex.quote(json.dumps(ping))}"


def snippet_for(client: str) -> Snippet:
    name, url = settings.MCP_SERVER_NAME, mcp_url()
    if client == "codex":
        key = name if name.replace("-", "_").isidentifier() and name.isascii() else json.dumps(name)
        text = f'[mcp_servers.{key}]\nurl = {json.dumps(url)}\nbearer_token_env_var = "SAMOVAR_TOKEN"'
        return Snippet("Codex", "~/.codex/config.toml", text)

    def server(token: str) -> dict[str, object]:
        return {name: {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}}

    if client == "claude":
        return Snippet("Claude Code", ".mcp.json", json.dumps({"mcpServers": server("${SAMOVAR_TOKEN}")}, indent=2))
    prompt = {"type": "promptString", "id": "samovar-token", "description": "Samovar token", "password": True}
    configuration = {"inputs": [prompt], "servers": server("${input:samovar-token}")}
    return Snippet("VS Code", ".vscode/mcp.json", json.dumps(configuration, indent=2))
