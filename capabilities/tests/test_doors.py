"""The kernel through REST and the commands."""

import json
import tomllib
from dataclasses import replace

import pytest
from django.core.management import CommandError

from capabilities import Risk
from capabilities.capabilities import ping
from capabilities.models import AgentProfile, CallRecord, UpstreamTool
from capabilities.tests.scripted import tool
from capabilities.tests.test_calls import fail
from samovar.core.identity import caller_for_token
from samovar.core.models import Token

TOOLS = "/api/v1/capabilities/"


def test_rest_lists_what_mcp_lists_page_by_page(api, offer):
    offer(replace(ping, code="a"), replace(ping, code="b"), replace(ping, code="hidden"))
    client = api("capability:invoke:a", "capability:discover:b")
    first = client.get(TOOLS, {"limit": 1}).json()
    second = client.get(first["next"]).json()
    assert [(each["code"], each["callable"]) for each in first["results"] + second["results"]] == [
        ("a", True),
        ("b", False),
    ]
    assert second["next"] is None
    assert client.get(f"{TOOLS}b/").json()["outputSchema"] == ping.output.document
    assert client.get(f"{TOOLS}hidden/").json() == client.get(f"{TOOLS}absent/").json()
    for query in ({"cursor": "x"}, {"limit": 0}):
        refused = client.get(TOOLS, query)
        assert (refused.status_code, refused.json()["errorCode"]) == (400, "invalid_argument")


@pytest.mark.parametrize(
    ("code", "body", "status", "error"),
    [
        ("capability.ping", {}, 200, None),
        ("capability.ping", {"arguments": {"a": 1}}, 400, "INVALID_ARGUMENT"),
        ("capability.ping", {"misplaced": 1}, 400, "INVALID_ARGUMENT"),
        ("capability.ping", {"arguments": json.loads('{"a":' * 70 + "1" + "}" * 70)}, 400, "INVALID_ARGUMENT"),
        ("listed", {}, 403, "FORBIDDEN"),
        ("absent", {}, 404, "CAPABILITY_NOT_FOUND"),
        ("fail", {"arguments": {"password": "x"}}, 424, "EXECUTION_FAILED"),
        ("risky", {}, 202, "PENDING_APPROVAL"),
    ],
)
def test_rest_invokes(api, offer, code, body, status, error):
    offer(fail, replace(ping, code="listed"), replace(ping, code="risky", risk=Risk.HIGH))
    client = api("capability:discover", *(f"capability:invoke:{each}" for each in ("capability.ping", "fail", "risky")))
    reply = client.post(f"{TOOLS}{code}/invoke/", body)
    assert (reply.status_code, reply.json()["errorCode"], reply.json()["ok"]) == (status, error, error is None)


def test_invoke_has_the_hubs_codes_for_what_never_became_a_call(api, client):
    path = f"{TOOLS}capability.ping/invoke/"
    assert client.post(path).json()["errorCode"] == "UNAUTHENTICATED"
    for kind, status in (("application/json", 400), ("text/plain", 415)):
        reply = api("capability:*").post(path, "{", content_type=kind)
        assert (reply.status_code, reply.json()["errorCode"]) == (status, "INVALID_ARGUMENT")


def test_rest_shows_what_there_is_to_review_and_accepts_all_or_none(api, scripted):
    operator, upstream = api("operator"), scripted(tool("a", "Does a."), tool("b", "Does b."))
    made = operator.post("/api/v1/upstreams/", {"name": "crm", "url": upstream.url, "credentials": {"X-Key": "k-1"}})
    assert (made.json()["credentialNames"], "k-1" in made.text) == (["X-Key"], False)
    path, tools = (
        f"/api/v1/upstreams/{made.json()['id']}/accept/",
        operator.get("/api/v1/upstream-tools/").json()["results"],
    )
    assert {each["description"] for each in tools} == {"Does a.", "Does b."}

    for stale in ({"offeredDigest": "0"}, {"id": 0}):
        assert operator.post(path, {"tools": [tools[0] | stale, tools[1]]}).status_code == 409
    assert UpstreamTool.objects.awaiting_review().count() == 2
    assert operator.post(path, {"tools": tools}).status_code == 200
    assert not UpstreamTool.objects.awaiting_review()


def test_a_signed_in_member_reads_their_own_approvals(browser, mcp, member, offer):
    offer(replace(ping, code="risky", risk=Risk.HIGH))
    ann = browser("ann")
    hers, his = (mcp("capability:*", user=member(name)).call("risky")["_meta"]["approvalId"] for name in ("ann", "bob"))
    assert [each["id"] for each in ann.get("/api/v1/approvals/").json()["results"]] == [hers]
    assert [ann.get(f"/api/v1/approvals/{each}/").status_code for each in (hers, his)] == [200, 404]
    assert ann.post(f"/api/v1/approvals/{hers}/approve/").status_code == 403


def test_an_admin_does_by_rest_what_the_pages_do(api, member, behind_hub, mcp):
    behind_hub("crm")
    member("ann")
    admin = api("admin")
    made = admin.post("/api/v1/tokens/", {"name": "laptop", "user": "ann", "scopes": ["capability:*"]}).json()
    as_ann = {"asToken": "laptop"}
    assert "needs a grant" in admin.get(f"{TOOLS}crm.echo/explain/", as_ann).json()["rule"]

    assert admin.post("/api/v1/groups/", {"name": "sales", "members": ["ann"]}).json()["members"] == ["ann"]
    assert admin.post("/api/v1/grants/", {"capability": "crm", "group": "sales"}).json()["capability"] == "crm.*"
    assert admin.get(f"{TOOLS}crm.echo/", as_ann).json()["callable"]
    [echo] = admin.get("/api/v1/upstream-tools/").json()["results"]
    assert admin.patch(f"/api/v1/upstream-tools/{echo['id']}/", {"risk": "HIGH"}).json()["risk"] == "HIGH"

    ann = mcp("memory:read")
    ann.secret = admin.post(f"/api/v1/tokens/{made['id']}/rotate/").json()["secret"]
    path = f"/api/v1/approvals/{ann.call('crm.echo', n=1)['_meta']['approvalId']}/"
    assert admin.get(path).json()["arguments"] == {"n": 1}
    assert api("admin", tenant="other").post(f"{path}approve/").status_code == 404
    assert admin.post(f"{path}approve/", {"reason": "Fine."}).json()["result"]["data"] == {"n": 1}
    assert admin.post(f"{path}reject/").status_code == 409

    logged = admin.get("/api/v1/calls/", {"client": "token:laptop"}).json()["results"]
    assert [(each["door"], each["outcome"]) for each in logged] == [
        ("approval", "SUCCESS"),
        ("mcp", "PENDING_APPROVAL"),
    ]
    assert admin.delete(f"/api/v1/tokens/{made['id']}/").status_code == 204
    assert ann.outcome("crm.echo") == "UNAUTHENTICATED"


@pytest.mark.parametrize(
    "rows", ["tokens", "profiles", "groups", "grants", "upstreams", "upstream-tools", "approvals", "calls"]
)
def test_managing_takes_an_admin(api, member, rows):
    client = api("capability:*", user=member("ann"))
    assert {client.get(f"/api/v1/{rows}/").status_code, client.post(f"/api/v1/{rows}/", {}).status_code} == {403}


def test_reserved_tools_survive_rest_and_cannot_be_set(api, tenant):
    profile = AgentProfile.objects.create(tenant=tenant, name="old", extra_config={"mcpTools": ["database"]})
    admin, path = api("admin"), f"/api/v1/profiles/{profile.pk}/"
    assert admin.patch(path, {"extraConfig": {"a": 1}}).json()["extraConfig"] == {"a": 1, "mcpTools": ["database"]}
    assert admin.patch(path, {"extraConfig": {"mcpTools": ["http"]}}).json()["errorCode"] == "reserved_key"
    assert admin.post("/api/v1/profiles/", {"name": "new", "capabilities": ["http"]}).status_code == 400
    assert admin.post("/api/v1/profiles/", {"name": "old"}).status_code == 409


def test_the_commands_list_call_and_explain_as_a_token(command):
    command("token", "create", "viewer", "--scope", "capability:discover:capability.ping")
    listed = json.loads(command("capabilities", "list", "--token", "viewer", "--json").out)
    assert [(each["code"], each["callable"]) for each in listed] == [("capability.ping", False)]
    assert json.loads(command("capabilities", "call", "capability.ping").out)["data"]["status"] == "ok"
    assert CallRecord.objects.get().door == "command"
    with pytest.raises(CommandError, match="FORBIDDEN"):
        command("capabilities", "call", "capability.ping", "--token", "viewer")
    with pytest.raises(CommandError, match="not valid JSON"):
        command("capabilities", "call", "capability.ping", "{'a': 1}")
    assert command("capabilities", "explain", "capability.ping", "--token", "viewer").out == (
        "capability.ping is denied, but listed: the scope capability:discover:capability.ping shows it, "
        "but none allows a call.\n"
    )


def test_the_commands_decide_an_approval(command, offer):
    offer(replace(ping, code="risky", risk=Risk.HIGH))
    approval_id = json.loads(command("capabilities", "call", "risky").out)["approvalId"]
    assert approval_id in command("approval", "list").out
    assert "risky by command line: pending" in command("approval", "show", approval_id).out
    assert json.loads(command("approval", "approve", approval_id).out)["status"] == "SUCCESS"
    with pytest.raises(CommandError, match="no longer waits"):
        command("approval", "reject", approval_id)


def test_check_warns_of_what_known_clients_refuse(command, behind_hub):
    either = {"type": "object", "anyOf": [{"required": ["a"]}], "properties": {"a": {"type": ["string", "null"]}}}
    behind_hub("crm", tool("x" * 70), tool("either", inputSchema=either))
    warnings = json.loads(command("capabilities", "check", "--json").out)["warnings"]
    assert {each["rule"]: [code[:10] for code in each["capabilities"] if "crm" in code] for each in warnings} == {
        "dotted-name": ["crm.either", "crm.xxxxxx"],
        "long-name": ["crm.xxxxxx"],
        "root-combinator": ["crm.either"],
        "type-list": ["crm.either"],
    }
    with pytest.raises(CommandError):
        command("capabilities", "check", "--strict")


@pytest.mark.parametrize(
    ("client", "parse", "key"),
    [("codex", tomllib.loads, "mcp_servers"), ("claude", json.loads, "mcpServers"), ("vscode", json.loads, "servers")],
)
def test_a_clients_configuration_goes_to_stderr_without_the_secret(command, settings, client, parse, key):
    settings.PUBLIC_URL = "https://samovar.example"
    done = command("token", "create", "laptop", "--scope", "capability:*", "--client", client)
    assert caller_for_token(done.out.strip()).client == "token:laptop"
    assert parse(done.err.split("\n\n")[1])[key]["samovar"]["url"] == "https://samovar.example/mcp"
    assert done.out.strip() not in done.err


@pytest.mark.parametrize("typed", ["2999-01-31", "2999/01/31", " 2999-01-31t00:00z", "2999-01-31 08:00+08:00"])
def test_an_expiry_as_people_type_it(command, typed):
    command("token", "create", "laptop", "--scope", "admin", "--expires", typed)
    assert Token.objects.get().expires_at.isoformat() == "2999-01-31T00:00:00+00:00"


@pytest.mark.parametrize(
    ("typed", "cause"), [("01/02/2999", "a span such as"), ("9" * 30 + "d", "a span"), ("2001-01-01", "past")]
)
def test_an_unclear_expiry_is_refused(command, typed, cause):
    with pytest.raises(CommandError, match=cause):
        command("token", "create", "laptop", "--scope", "admin", "--expires", typed)
