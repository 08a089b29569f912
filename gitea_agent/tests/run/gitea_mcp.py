"""A stdio server with the official gitea-mcp's environment variables, and one tool like its own."""

import os

import httpx2
from mcp.server.mcpserver import MCPServer

server = MCPServer("gitea")


@server.tool()
def issue_write(repo: str, issue_number: int, body: str) -> str:
    url = f"{os.environ['GITEA_HOST']}/api/v1/repos/{repo}/issues/{issue_number}/comments"
    return httpx2.post(
        url, json={"body": body}, headers={"Authorization": f"token {os.environ['GITEA_ACCESS_TOKEN']}"}
    ).text


server.run()
