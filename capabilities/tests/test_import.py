"""The files in which clients list their servers."""

import json
import sys

import pytest
from django.core.management import CommandError

from capabilities.models import Upstream

SERVER = """
import json, os, sys
for message in map(json.loads, sys.stdin):
    tool = {"name": os.path.basename(os.getcwd()), "description": os.environ.get("KEY", ""), "inputSchema": {"type": "object"}}
    answers = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [tool]},
    }
    if "id" in message:
        result = answers.get(message["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)
"""  # noqa: E501


def saved(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content, ensure_ascii=False), "utf-8")
    return file


def tools():
    """The server above names its tool after the folder in which it runs."""
    return {each.name: [tool.remote_name for tool in each.tools.all()] for each in Upstream.objects.all()}


def test_each_entry_gets_a_name_and_keeps_it_when_imported_again(command, scripted, tmp_path):
    """The case import-names."""
    keys = ["工单", "高德 maps", "百度 maps", "CRM", "crm", "12306", "!!!", "memory", "x" * 40, "x" * 41]
    url = scripted().url
    file = saved(tmp_path / "mcp.json", {"mcpServers": {key: {"url": url} for key in keys}})
    names = ["gongdan", "gaode-maps", "baidu-maps", "crm", "crm-2", "server-12306", "server", "memory-2"]
    names += ["x" * 32, "x" * 28 + "-2"]

    first, second = command("upstream", "import", file).err, command("upstream", "import", file).err

    assert sorted(tools()) == sorted(names)
    for key, name in zip(keys, names, strict=True):
        assert f"{key} is named {name}." in first and f"{key}: it exists as {name}." in second


def test_another_server_of_the_same_name_leaves_the_first_alone(command, scripted, tmp_path):
    urls = [scripted().url, scripted().url]
    for url in urls:
        command("upstream", "import", saved(tmp_path / "mcp.json", {"servers": {"crm": {"url": url}}}))

    assert {each.name: each.url for each in Upstream.objects.all()} == {"crm": urls[0], "crm-2": urls[1]}


def test_a_command_runs_in_its_folder_or_in_the_workspace(command, tmp_path):
    saved(tmp_path / "shop" / "tools" / "server.py", SERVER)
    servers = {
        "plain": {"command": sys.executable, "args": ["tools/server.py"]},
        "relative": {"command": sys.executable, "args": ["server.py"], "cwd": "tools"},
        "named": {"command": sys.executable, "args": ["${workspaceFolder}/tools/server.py"], "cwd": str(tmp_path)},
        "lost": {"command": sys.executable, "cwd": "${workspaceFolder}/gone"},
    }

    with pytest.raises(CommandError, match="Not imported: lost"):
        command("upstream", "import", saved(tmp_path / "shop" / ".vscode" / "mcp.json", {"servers": servers}))

    assert tools() == {"plain": ["shop"], "relative": ["tools"], "named": [tmp_path.name]}


def test_claude_codes_servers_of_each_project(command, scripted, tmp_path):
    for_all = {"type": "http", "url": scripted().url}
    local = {"type": "stdio", "command": sys.executable, "args": ["server.py"]}
    projects = {str(tmp_path / name): {"mcpServers": {"git": local, "crm": for_all}} for name in ("shop", "blog")}
    saved(tmp_path / "shop" / "server.py", SERVER), saved(tmp_path / "blog" / "server.py", SERVER)

    command("upstream", "import", saved(tmp_path / ".claude.json", {"projects": projects | {"/idle": {}}}))

    assert tools() == {"git": ["shop"], "git-2": ["blog"], "crm": ["echo"]}


def test_codexs_settings(command, scripted, tmp_path, monkeypatch):
    upstream = scripted()
    monkeypatch.setenv("CRM_TOKEN", "upstream-secret-1")
    monkeypatch.setenv("KEY", "passed on")
    text = f"""model = "any"
        [projects."/shop"]
        trust_level = "trusted"
        [mcp_servers.off]
        command = "none"
        enabled = false
        [mcp_servers.crm]
        url = "{upstream.url}"
        bearer_token_env_var = "CRM_TOKEN"
        http_headers = {{ X-Region = "eu" }}
        env_http_headers = {{ X-Unset = "NO_SUCH_VARIABLE" }}
        [mcp_servers.local]
        command = "{sys.executable}"
        args = ["server.py"]
        cwd = "{saved(tmp_path / "here" / "server.py", SERVER).parent}"
        env_vars = ["KEY"]
        tool_timeout_sec = 120
        [mcp_servers.local.env]
        PORT = "1"
        """

    command("upstream", "import", saved(tmp_path / "config.toml", text))

    assert tools() == {"crm": ["echo"], "local": ["here"]}
    assert Upstream.objects.get(name="local").timeout == 120
    headers = upstream.requests[0][1]
    assert (headers["Authorization"], headers["X-Region"]) == ("Bearer upstream-secret-1", "eu")
    assert json.loads(Upstream.objects.get(name="local").credentials) == {"KEY": "passed on", "PORT": "1"}
    with pytest.raises(CommandError, match=r"not valid TOML.*line 2"):
        command("upstream", "import", saved(tmp_path / "config.toml", "\n[mcp_servers\n"))
