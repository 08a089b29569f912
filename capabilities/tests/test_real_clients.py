"""One real server with two web workers, real upstreams behind it, and real clients in front."""

import asyncio
import json
import os
import re
import signal
import subprocess
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from fnmatch import fnmatch
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import pytest
from codex_cli_bin import bundled_codex_path
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth, BrowserAuth

from capabilities.kernel.documents import MAX_BYTES
from capabilities.tests.scripted import ScriptedUpstream
from capabilities.tests.scripted import tool as scripted_tool
from capabilities.tests.tokenproxy import adding_token
from tests.support import tools, upstreams
from tests.support.model import say, tool
from tests.support.waiting import until

PING = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "capability.ping"}}


@pytest.fixture(scope="module")
def hub(installing):
    with installing(SAMOVAR_CAPABILITY_PAGE_SIZE="10") as samovar, upstreams.over_http() as samovar.upstreams:
        samovar.start("--mcp", "--web-workers", "2", wait=False)
        samovar.rest = samovar.client(samovar.token("operator", "operator"))
        until(samovar.healthy)
        samovar.mcp_url = f"{samovar.url}/mcp"
        serve(samovar, "test", url=samovar.upstreams.sdk, credentials={"X-Key": "upstream-secret-1"}, timeout=280)
        yield samovar


def post(hub, path, **body):
    return hub.rest.post(f"/api/v1/{path}/", json=body).raise_for_status().json()


def serve(hub, name, **address):
    upstream = post(hub, "upstreams", name=name, **{"timeout": 120, **address})
    assert post(hub, f"upstreams/{upstream['id']}/enable")["enabled"]


def token(hub, *scopes, **options):
    return post(hub, "tokens", name=os.urandom(6).hex(), scopes=scopes, **options)["secret"]


def sdk(server, scenario, **options):
    async def run():
        async with Client(server, **options) as client:
            return await scenario(client)

    return asyncio.run(run())


async def names(client):
    pages = [await client.list_tools()]
    while pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
    return [each.name for page in pages for each in page.tools]


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_the_sdk_lists_and_calls_exactly_what_its_token_allows(hub, transport, mode, revision):
    secret = token(hub, "capability:invoke:capability.ping", "capability:discover:test.whoami")

    async def scenario(client):
        assert (client.protocol_version, await names(client)) == (revision, ["capability.ping", "test.whoami"])
        assert (await client.call_tool("capability.ping")).structured_content["status"] == "ok"
        assert (await client.call_tool("capability.ping", {"a": 1})).meta["errorCode"] == "INVALID_ARGUMENT"
        assert (await client.call_tool("test.whoami")).meta["errorCode"] == "FORBIDDEN"
        with pytest.raises(MCPError, match="CAPABILITY_NOT_FOUND"):
            await client.call_tool("test.simple_text")

    if transport == "http":
        sdk(hub.mcp_url, scenario, mode=mode, auth=BearerAuth(secret))
    else:
        environment = {**hub.env, "SAMOVAR_TOKEN": secret}
        sdk(StdioServerParameters(command=hub.executable, args=["mcp", "stdio"], env=environment), scenario, mode=mode)


@pytest.mark.needs("mcp-server-time")
def test_the_sdk_calls_real_upstreams_over_http_and_stdio(hub):
    serve(hub, "fast", url=hub.upstreams.fastmcp)
    serve(hub, "time", command=str(tools.find("mcp-server-time")))
    secret = token(hub, "capability:*")

    async def scenario(client):
        async def call(name, **arguments):
            result = await client.call_tool(name, arguments)
            return result.meta.get("errorCode") or result.structured_content or result.content[0].text

        assert await call("test.shipOrder", to={"postcode": "12345"}, express=None) == {"result": "1 to 12345"}
        assert await call("test.shipOrder", to={"postcode": "12345\n"}) == "INVALID_ARGUMENT"
        assert await call("fast.Add-Numbers", a=2) == {"result": 3}
        assert "Asia/Shanghai" in str(await call("time.get_current_time", timezone="Asia/Shanghai"))
        assert await call("time.get_current_time", timezone="Nowhere") == "EXECUTION_FAILED"
        listed = await names(client)
        assert len(listed) > 10 and listed == sorted(set(listed))
        return await call("test.whoami")

    remote = sdk(hub.mcp_url, scenario, auth=BearerAuth(secret))
    assert (remote["headers"]["x-key"], "authorization" in remote["headers"]) == ("upstream-secret-1", False)
    assert [each for each in (secret, "upstream-secret") if each in hub.log] == []


def test_the_sdks_own_oauth_flow_from_a_401_to_a_tool_call(hub):
    password = {"DJANGO_SUPERUSER_PASSWORD": "a long password"}
    hub.run("createsuperuser", "--noinput", "--username", "ann", "--email", "ann@example.com", env=password)

    async def person_in_a_browser(url):
        async with httpx2.AsyncClient(follow_redirects=True, timeout=60) as browser:

            async def submit(page, **fields):
                hidden = dict(re.findall(r'name="(csrfmiddlewaretoken)" value="([^"]+)"', page.text))
                return await browser.post(page.url, data=hidden | fields)

            consent = await submit(await browser.get(url), username="ann", password="a long password")
            assert "Let “Test editor” use Samovar as ann?" in consent.text
            await submit(consent, allow="yes", tenant="1", scopes="capability:*")

    async def scenario(client):
        return (await client.call_tool("test.simple_text")).content[0].text

    assert "simple text" in sdk(hub.mcp_url, scenario, auth=BrowserAuth("Test editor", open_url=person_in_a_browser))
    [consent] = [each for each in hub.rest.get("/api/v1/tokens/").json()["results"] if each["oauthClient"]]
    assert (consent["user"], consent["scopes"]) == ("ann", ["capability:*"])


def test_codex_lists_and_calls_with_the_configuration_that_we_print(hub, model, tmp_path):
    scopes = ["capability:invoke:capability.ping", "capability:invoke:test.simple_text"]
    issued = post(hub, "tokens", name="codex", scopes=scopes)
    environment = {"PATH": os.environ["PATH"], "CODEX_HOME": str(tmp_path), "SAMOVAR_TOKEN": issued["secret"]}
    environment |= model.configure(tmp_path)
    with (tmp_path / "config.toml").open("a") as config:
        unattended = 'required = true\nstartup_timeout_sec = 120\ndefault_tools_approval_mode = "approve"'
        config.write(f"\n{issued['snippets'][0]['text']}\n{unattended}\n")
    model.on("Try", tool("capability.ping", server="samovar"), tool("test.simple_text", server="samovar"), say("Fine."))

    command = [bundled_codex_path(), "exec", "--skip-git-repo-check", "Try the tools."]
    done = subprocess.run(command, env=environment, cwd=tmp_path, input="", capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    last = model.asked("Try")[-1]
    assert [name for name in last.namespaced if name.startswith(("capability", "test"))] == [
        "capability_ping",
        "test_simple_text",
    ]
    assert '"status":"ok"' in last.outputs[0] and "simple text" in last.outputs[1]


def node(program, *arguments, cwd):
    environment = {"PATH": f"{tools.find('node').parent}:{os.environ['PATH']}", "HOME": str(cwd)}
    return subprocess.run([tools.find(program), *arguments], env=environment, cwd=cwd, capture_output=True, text=True)


@pytest.mark.needs("node", "mcp-inspector")
def test_the_inspector_lists_and_calls(hub, tmp_path):
    header = f"Authorization: Bearer {token(hub, 'capability:invoke:capability.ping')}"

    def inspect(era, *arguments):
        connect = ["--cli", hub.mcp_url, "--transport", "http", "--header", header, "--protocol-era", era]
        done = node("mcp-inspector", *connect, "--method", *arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert [each["name"] for each in inspect("legacy", "tools/list", "--strict")["tools"]] == ["capability.ping"]
    assert inspect("modern", "tools/call", "--tool-name", "capability.ping")["structuredContent"]["status"] == "ok"


CONTENT = [
    f"tools-call-{kind}" for kind in ("simple-text", "image", "audio", "embedded-resource", "mixed-content", "error")
]
LEGACY = [
    "server-initialize",
    "ping",
    "tools-list",
    "prompts-list",
    "resources-list",
    "tools-call-with-progress",
    *CONTENT,
]
SINCE_2025_11 = ["json-schema-2020-12", "dns-rebinding-protection"]
APPLICABLE = {
    "2025-06-18": LEGACY,
    "2025-11-25": [*LEGACY, *SINCE_2025_11],
    "2026-07-28": [
        *("server-stateless", "tools-list", *CONTENT, *SINCE_2025_11),
        *("caching", "http-header-validation", "server-sse-multiple-streams"),
    ],
}


@pytest.fixture(scope="module")
def with_every_keyword(hub):
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"address": {"$ref": "#/$defs/address"}},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    }
    upstream = ScriptedUpstream(scripted_tool("schema_2020_12_tool", inputSchema=schema))
    serve(hub, "json", url=upstream.url)
    yield
    upstream.close()


@pytest.mark.needs("node", "conformance")
@pytest.mark.parametrize("revision", APPLICABLE)
def test_conformance(hub, with_every_keyword, revision, tmp_path):
    """The whole suite runs. Whatever does not pass must be named in the docs as not applying."""
    secret = token(hub, "capability:invoke:test.*", "capability:invoke:json.*", portableNames=True)
    with adding_token(hub.port, secret) as url:
        options = ["--url", url, "--suite", "all", "--spec-version", revision, "--timeout", "120000", "-o", "results"]
        node("conformance", "server", *options, cwd=tmp_path)
    checks = defaultdict(list)
    for file in tmp_path.glob("results/*/checks.json"):
        checks[re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1]] += json.loads(file.read_text())
    section = (
        Path("docs/how-to/mcp-clients.md").read_text().partition("### What does not apply")[2].partition("\n## ")[0]
    )
    excused = re.findall(r"`([a-z0-9*-]+)`", "".join(row.split("|")[1] for row in section.splitlines() if "|" in row))

    def is_excused(name):
        return any(fnmatch(name, pattern) for pattern in excused)

    for scenario in APPLICABLE[revision]:
        assert not is_excused(scenario)
        assert any(check["status"] == "SUCCESS" for check in checks[scenario]), scenario
    failed = [(scenario, each) for scenario in checks for each in checks[scenario] if each["status"] == "FAILURE"]
    assert [pair for pair in failed if not is_excused(pair[0]) and not is_excused(pair[1]["id"])] == []


def test_a_chunked_body_is_read_up_to_the_limit(hub):
    headers = {"Authorization": f"Bearer {token(hub, 'capability:*')}", "Content-Type": "application/json"}
    body = json.dumps(PING).encode()
    assert (
        httpx2.post(hub.mcp_url, content=iter([body[:9], body[9:]]), headers=headers, timeout=120).json()["result"][
            "isError"
        ]
        is False
    )
    with closing(HTTPConnection("127.0.0.1", hub.port)) as raw:
        with suppress(OSError):  # The refusal may come before the last of it is sent.
            raw.request("POST", "/mcp", iter([b" " * MAX_BYTES, body]), headers)
        assert raw.getresponse().status == 413


def test_a_chunked_call_over_rest_keeps_its_arguments(hub):
    chunks, headers = iter([b'{"arguments": ', b'{"a": 1}}']), {"Content-Type": "application/json"}
    reply = hub.rest.post("/api/v1/capabilities/capability.ping/invoke/", content=chunks, headers=headers)
    assert reply.json()["errorCode"] == "INVALID_ARGUMENT"


def test_more_hung_calls_than_web_threads_starve_nothing(hub):
    with closing(ScriptedUpstream()) as hung, hub.client(token(hub, "capability:*")) as client:
        serve(hub, "hung", url=hung.url, timeout=280)
        hung.faults["tools/call"] = "hang"

        def call(name):
            return client.post("/mcp", json={**PING, "params": {"name": name}}, timeout=280).json()["result"]

        with ThreadPoolExecutor(80) as threads:
            try:
                flood = [threads.submit(call, "hung.echo") for _ in range(80)]
                until(lambda: len(hung.received("tools/call")) + sum(each.done() for each in flood) == 80, "the flood")
                assert {each.result()["_meta"]["errorCode"] for each in flood if each.done()} == {"TIMEOUT"}
                assert (hub.healthy(within=15), call("test.simple_text")["isError"]) == (True, False)
                assert sum(not each.done() for each in flood) >= 16
            finally:
                hung.released.set()


def test_the_rate_limit_and_the_log_hold_across_web_workers(hub):
    issued = post(hub, "tokens", name="limited", scopes=["capability:*"], rate=10)
    headers = {"Authorization": f"Bearer {issued['secret']}", "Connection": "close"}
    with httpx2.Client(headers=headers, timeout=60) as client, ThreadPoolExecutor(8) as threads:
        statuses = Counter(threads.map(lambda _: client.post(hub.mcp_url, json=PING).status_code, range(40)))
    assert statuses == {200: 10, 429: 30}
    logged = {"client": "token:limited", "outcome": "SUCCESS"}
    until(lambda: len(hub.rest.get("/api/v1/calls/", params=logged).json()["results"]) == 10, "the log's batch")


def test_a_cursor_goes_on_in_another_process(hub):
    secret = token(hub, "capability:*")
    first = hub.client(secret).get("/api/v1/capabilities/", params={"limit": 1}).json()
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": dict(httpx2.URL(first["next"]).params)}
    rest = json.loads(hub.run("mcp", "stdio", input=json.dumps(request), env={"SAMOVAR_TOKEN": secret}).stdout)
    listed = [first["results"][0]["name"], *(each["name"] for each in rest["result"]["tools"])]
    assert listed[:2] == ["capability.approval.get", "capability.ping"]


def test_a_kill_between_approval_and_effect_never_gives_two_runs(hub, tmp_path):
    serve(hub, "risky", url=hub.upstreams.sdk, timeout=280)
    listed = hub.rest.get("/api/v1/upstream-tools/", params={"upstream": "risky"}).json()["results"]
    [append] = [each["id"] for each in listed if each["remoteName"] == "append"]
    hub.rest.patch(f"/api/v1/upstream-tools/{append}/", json={"risk": "HIGH"}).raise_for_status()
    asker = hub.client(token(hub, "capability:invoke:risky.append"))

    def call(name, **arguments):
        return asker.post(f"/api/v1/capabilities/{name}/invoke/", json={"arguments": arguments}).json()

    before, during = tmp_path / "before", tmp_path / "during"
    first = call("risky.append", path=str(before))["approvalId"]
    second = call("risky.append", path=str(during), then_wait=280)["approvalId"]

    dying = f"""
import os
from django.core.management import call_command
from capabilities import verdicts
verdicts.run = lambda approval: os.kill(os.getpid(), 9)
call_command("approval", "approve", {first!r})
"""
    assert hub.run("shell", "-c", dying, check=False).returncode == -signal.SIGKILL
    with subprocess.Popen([hub.executable, "approval", "approve", second], env=hub.env) as approver:
        try:
            until(lambda: during.exists() and during.read_text(), "the effect")
        finally:
            approver.kill()
    assert hub.rest.post(f"/api/v1/approvals/{second}/approve/").status_code == 409

    # The server's own sweep may get there first. This one spares the wait for it.
    sweeping = """
import time
from datetime import timedelta
from capabilities import verdicts
from capabilities.kernel import clock
later = clock.now() + timedelta(minutes=40)
verdicts.sweep()
while verdicts.Approval.objects.filter(state="running").count() > 1:
    time.sleep(0.1)
with clock.using(lambda: later):
    verdicts.sweep()
    verdicts.sweep()
"""
    hub.run("shell", "-c", sweeping)
    states = [call("capability.approval.get", approvalId=each)["data"]["state"] for each in (first, second)]
    assert (states, before.read_text(), during.read_text()) == (["succeeded", "interrupted"], "ran\n", "ran\n")
