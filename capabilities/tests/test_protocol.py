"""The three revisions on one endpoint, and what bad messages get."""

import base64
import io
import json
import logging
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capabilities.capabilities import ping
from capabilities.kernel.documents import MAX_BYTES
from capabilities.mcp import stdio
from capabilities.mcp.dispatcher import CALLS
from capabilities.models import CallRecord
from capabilities.tests.conftest import PREFIX
from samovar import wsgi
from samovar.core.lib.formatters import TextFormatter

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@pytest.fixture
def hub(mcp):
    return mcp("capability:*")


def test_mcp_is_off_by_default(client, db):
    for path in ("/mcp", "/oauth/token", "/oauth/register", "/.well-known/oauth-protected-resource/mcp"):
        assert client.post(path, PING, "application/json").status_code == 404


def test_another_protocol_stops_start_up(samovar):
    refused = samovar.run("serve", "--mcp", "--port", samovar.port, env={"SAMOVAR_MCP_PROTOCOL": "SSE"}, check=False)
    assert (refused.returncode, "the only protocol is STREAMABLE" in refused.stderr) == (1, True)


def test_a_session_is_kept_nowhere_and_there_is_no_sse_transport(hub):
    assert [hub.http.generic(method, "/mcp").status_code for method in ("GET", "DELETE")] == [405, 405]
    assert [hub.http.get(path).status_code for path in ("/sse", "/mcp/sse", "/mcp/message")] == [404] * 3
    reply = hub.post(PING, Mcp_Session_Id="stale")
    assert (reply.json()["result"], "Mcp-Session-Id" in reply) == ({}, False)
    notified = hub.post({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (notified.status_code, notified.content) == (202, b"")


@pytest.mark.parametrize(
    ("asked", "agreed"),
    [
        ("2025-06-18",) * 2,
        ("2025-11-25",) * 2,
        ("2024-11-05", "2025-11-25"),
        ("2026-07-28", "2025-11-25"),
        ({}, "2025-11-25"),
    ],
)
def test_initialize_negotiates_and_names_the_server(hub, settings, asked, agreed):
    settings.MCP_SERVER_NAME = "forge-ai-hub"
    result = hub.send("initialize", protocolVersion=asked).json()["result"]
    assert (result["protocolVersion"], result["serverInfo"]["name"]) == (agreed, "forge-ai-hub")


def test_a_call_carries_its_request_id_everywhere(hub, clock):
    answer = hub.call("capability.ping")
    data = answer["structuredContent"]
    request_id = CallRecord.objects.get().request_id
    assert data == {"status": "ok", "requestId": request_id, "serverTime": f"{clock.now:%FT%T}Z"}
    assert (json.loads(answer["content"][0]["text"]), answer["_meta"]["requestId"]) == (data, request_id)


def test_a_web_worker_names_each_request_and_logs_those_that_it_refuses(hub, rf, caplog, monkeypatch):
    monkeypatch.setattr("samovar.wsgi.close_old_connections", lambda: None)  # It would end the test's transaction.
    monkeypatch.setattr("capabilities.calllog.start_batching", lambda: None)
    caplog.set_level(logging.INFO, "samovar.request")
    caplog.handler.setFormatter(TextFormatter())

    def request_id(secret, given):
        headers, answered = {"Authorization": f"Bearer {secret}", "X-Request-ID": given}, {}
        request = rf.post("/mcp", PING, "application/json", headers=headers)
        wsgi.application(request.environ, lambda status, sent: answered.update(sent))
        return answered["X-Request-ID"]

    assert (request_id(hub.secret, "from-the-proxy"), caplog.text) == ("from-the-proxy", "")
    refused = request_id("smv_unknown", "not plain")
    assert re.search(rf"POST /mcp 401 \d+ ms requestId={refused}$", caplog.text) and len(refused) == 32


def test_an_error_has_nothing_for_a_clients_output_check(hub):
    answer = hub.call("capability.ping", extra=1)
    assert (answer["isError"], "structuredContent" in answer) == (True, False)
    assert answer["content"][0]["text"].startswith("INVALID_ARGUMENT: ")
    assert hub.call("nothing") == {
        "code": -32602,
        "message": "CAPABILITY_NOT_FOUND: There is no such tool.",
        "data": {"errorCode": "CAPABILITY_NOT_FOUND"},
    }


def test_modern_results_describe_themselves(hub):
    assert hub.modern("server/discover").json()["result"]["supportedVersions"] == [
        "2026-07-28",
        "2025-11-25",
        "2025-06-18",
    ]
    listed = hub.modern("tools/list").json()["result"]
    assert (listed["resultType"], listed["cacheScope"], listed["ttlMs"]) == ("complete", "private", 0)
    wrapped = f"=?base64?{base64.b64encode(b'capability.ping').decode()}?="
    called = hub.modern("tools/call", {"Mcp_Name": wrapped}, name="capability.ping").json()["result"]
    assert called["_meta"][f"{PREFIX}serverInfo"]["name"] == "samovar"


@pytest.mark.parametrize(
    ("method", "headers", "params", "answer"),
    [
        ("tools/list", {"Mcp_Method": None}, {}, (400, -32020)),
        ("tools/list", {"MCP_Protocol_Version": "2025-11-25"}, {}, (400, -32020)),
        ("tools/call", {"Mcp_Name": "other"}, {"name": "capability.ping"}, (400, -32020)),
        ("tools/list", {}, {"_meta": {}}, (400, -32602)),
        ("ping", {}, {}, (404, -32601)),
        ("initialize", {}, {}, (404, -32601)),
    ],
)
def test_modern_requests_keep_the_rules(hub, method, headers, params, answer):
    reply = hub.modern(method, headers, **params)
    assert (reply.status_code, reply.json()["error"]["code"]) == answer


def test_an_unknown_revision_is_refused(hub):
    reply = hub.post(PING, MCP_Protocol_Version="2030-01-01")
    assert (reply.status_code, reply.json()["error"]["data"]["requested"]) == (400, "2030-01-01")


def test_origin_and_host(hub, settings):
    settings.MCP_ALLOWED_ORIGINS = ["https://tools.example"]
    origins = {"http://testserver": 200, "https://tools.example": 200, "http://testserver:81": 403, "null": 403}
    assert {origin: hub.post(PING, Origin=origin).status_code for origin in origins} == origins
    assert hub.post(PING, Host="rebound.example", Origin="http://rebound.example").status_code in (400, 403)
    preflight = hub.http.options("/mcp", headers={"Origin": "https://tools.example"})
    assert (preflight.status_code, preflight["Access-Control-Allow-Origin"]) == (204, "https://tools.example")


def call_with(arguments):
    return b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"open","arguments":{"a":%s}}}' % arguments


BAD_MESSAGES = {
    "malformed": (call_with(b"private"), 400, -32700),
    "blank": (b" ", 400, -32700),
    "nan": (call_with(b"NaN"), 400, -32700),
    "infinity": (call_with(b"1e999"), 400, -32700),
    "not utf-8": (call_with(b'"private\xff"'), 400, -32700),
    "lone surrogate": (call_with(rb'"private\ud800"'), 400, -32700),
    "deep": (call_with(b"[" * 70 + b"]" * 70), 400, -32700),
    "very deep": (call_with(b"[" * 10**6 + b"]" * 10**6), 400, -32700),
    "long number": (call_with(b"9" * 10**6), 400, -32700),
    "oversized": (call_with(b'"%s"' % (b"x" * MAX_BYTES)), 413, -32600),
    "batch": (b"[%s]" % call_with(b"1"), 400, -32600),
    "null id": (call_with(b"1").replace(b'"id":1', b'"id":null'), 400, -32600),
    "true id": (call_with(b"1").replace(b'"id":1', b'"id":true'), 400, -32600),
    "version 1": (call_with(b"1").replace(b"2.0", b"1.0"), 400, -32600),
    "list of params": (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["private"]}', 400, -32602),
}


@pytest.mark.parametrize("case", BAD_MESSAGES)
def test_a_bad_message_gets_the_protocols_error_and_reaches_no_executor(hub, offer, caplog, case):
    caplog.set_level(logging.DEBUG)
    ran = []
    offer(
        replace(
            ping, code="open", input=type(ping.input)({"type": "object"}), executor=lambda *given: ran.append(given)
        )
    )
    body, status, code = BAD_MESSAGES[case]
    reply = hub.post(body)
    assert (reply.status_code, reply.json()["error"]["code"], ran) == (status, code, [])
    assert "private" not in reply.text + caplog.text
    hub.post(call_with(b"1"))
    assert len(ran) == 1


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.just("capability.ping"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@given(
    method=st.sampled_from(["initialize", "tools/list", "server/discover", "prompts/list", *CALLS]),
    params=st.dictionaries(
        st.sampled_from(["name", "arguments", "cursor", "_meta", "protocolVersion", "uri", "ref", "capabilities"]), JSON
    ),
)
def test_no_request_is_an_internal_error(hub, method, params):
    reply = hub.send(method, **params)
    assert reply.status_code in (200, 400)
    assert "INTERNAL_ERROR" not in reply.text


@pytest.mark.django_db(transaction=True)
def test_stdio_survives_bad_lines_and_checks_its_token_each_time(hub, command):
    class Input(io.BytesIO):
        def readline(self, limit):
            line = super().readline(limit)
            if b"last" in line:
                command("token", "revoke", hub.token.name)
            return line

    lines = [b"{", b"", b"x" * (MAX_BYTES + 9), json.dumps(PING).encode(), json.dumps({**PING, "id": "last"}).encode()]
    stdio.serve(hub.secret, Input(b"\r\n".join(lines)), output := io.BytesIO())
    replies = map(json.loads, output.getvalue().splitlines())
    assert [(each["id"], each.get("error", {}).get("code")) for each in replies] == [
        *((None, -32700), (None, -32600), (1, None), ("last", 401))
    ]
