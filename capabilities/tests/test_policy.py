"""Who sees and calls what: identity, scopes, grants, profiles and paging."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from capabilities import Risk, calls, catalogue
from capabilities.capabilities import ping
from capabilities.kernel.errors import Refusal
from capabilities.kernel.registry import registry
from capabilities.models import AgentProfile, CallRecord, Grant
from capabilities.tests.offering import offering
from capabilities.tests.scripted import tool
from samovar.core import scopes
from samovar.core.errors import Forbidden
from samovar.core.identity import Binding, Caller, caller_for_token, caller_for_user
from samovar.core.models import Membership, Token
from samovar.core.tokens import create_bound_token, create_token, rotate_token


def like_ping(code, **options):
    return replace(ping, code=code, **options)


@pytest.mark.parametrize(
    "authorization", [None, "Bearer", "Bearer smv_unknown", "Bearer smv_oauth_unknown", "Basic dTpw"]
)
def test_without_a_verified_token_headers_make_no_caller(mcp, authorization):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "capability.ping"}}
    reply = mcp("admin").post(body, Authorization=authorization, X_Tenant_Id="1", X_User_Id="1")
    assert (reply.status_code, reply.json()["error"]["data"]) == (401, {"errorCode": "UNAUTHENTICATED"})
    assert "resource_metadata=" in reply["WWW-Authenticate"]
    assert not CallRecord.objects.exists()


def test_a_session_cookie_is_no_token(mcp, member):
    client = mcp("admin")
    client.http.force_login(member("ann", role="admin"))
    assert client.post({"jsonrpc": "2.0", "id": 1, "method": "ping"}, Authorization=None).status_code == 401


@pytest.mark.parametrize("forged", ["tenantId", "userId", "activeOrgId", "machineClientId"])
def test_identity_in_arguments_is_refused(mcp, forged):
    assert mcp("capability:*").outcome("capability.ping", **{forged: 2}) == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    ("limit", "logged"),
    [
        ({"tenants": {"acme"}}, "TENANT_SCOPE_VIOLATION"),
        ({"orgs": {"eu"}}, "ORG_SCOPE_VIOLATION"),
        ({"scopes": {"memory:read"}}, "FORBIDDEN"),
    ],
)
def test_what_is_not_for_a_caller_looks_like_what_does_not_exist(mcp, offer, limit, logged):
    offer(like_ping("limited", **limit))
    inside, outside = mcp("capability:*", "memory:read", tenant="acme", org="eu"), mcp("capability:*", org="us")
    assert ("limited" in inside.names(), inside.outcome("limited")) == (True, "SUCCESS")
    assert "limited" not in outside.names()
    assert outside.call("limited") == outside.call("no.such.tool")
    assert list(CallRecord.objects.order_by("pk").values_list("outcome", "hidden"))[1:] == [
        ("CAPABILITY_NOT_FOUND", f"limited: {logged}"),
        ("CAPABILITY_NOT_FOUND", ""),
    ]


@pytest.mark.parametrize(
    ("scope", "listed", "outcome"),
    [
        ("capability:invoke:capability.ping", ["capability.ping"], "SUCCESS"),
        ("capability:discover:capability.ping", ["capability.ping"], "FORBIDDEN"),
        ("capability:invoke:capability.*", ["capability.approval.get", "capability.ping"], "SUCCESS"),
        ("capability:invoke:capability", [], "CAPABILITY_NOT_FOUND"),
        ("memory:read", [], "CAPABILITY_NOT_FOUND"),
    ],
)
def test_scopes(mcp, scope, listed, outcome):
    client = mcp(scope)
    assert (client.names(), client.outcome("capability.ping")) == (listed, outcome)


def test_portable_names_are_a_tokens_choice(mcp):
    client = mcp("capability:invoke:capability.ping", portable_names=True)
    assert (client.names(), client.outcome("capability_ping")) == (["capability_ping"], "SUCCESS")


def test_expiry_rotation_and_revocation_have_effect_on_the_next_call(mcp, command):
    client = mcp("capability:*", expires_at=timezone.now() + timedelta(hours=1))
    assert client.outcome("capability.ping") == "SUCCESS"
    Token.objects.update(expires_at=timezone.now())
    assert client.outcome("capability.ping") == "UNAUTHENTICATED"

    renewed = command("token", "rotate", client.token.name, "--expires", "1d").out.strip()
    assert client.outcome("capability.ping") == "UNAUTHENTICATED"
    client.secret = renewed
    assert client.outcome("capability.ping") == "SUCCESS"

    command("token", "revoke", client.token.name)
    assert client.outcome("capability.ping") == "UNAUTHENTICATED"


def test_a_token_never_has_more_than_its_user_has_now(mcp, member):
    client = mcp("admin", user=member("ann", role="admin"))
    member("ann", role="member")
    assert client.caller.scopes == scopes.MEMBER
    Membership.objects.all().delete()
    assert client.outcome("capability.ping") == "UNAUTHENTICATED"


def test_nobody_mints_or_rotates_their_way_up(mcp, member, tenant):
    ann = member("ann")
    signed_in = caller_for_user(ann, tenant)
    _, secret = create_token("own", ["capability:*"], by=signed_in, user=ann)
    for by, more in [(signed_in, {"org": "eu"}), (signed_in, {"rate": 10**6}), (caller_for_token(secret), {})]:
        with pytest.raises(Forbidden):
            create_token("more", ["capability:*"], by=by, user=ann, **more)
    with pytest.raises(Forbidden):
        rotate_token(mcp("operator").token.name, by=mcp("admin").caller)


class TestGrants:
    @pytest.fixture(autouse=True)
    def crm(self, behind_hub):
        behind_hub("crm", tool("read"), tool("write"))

    def explain(self, command, client):
        return command("capabilities", "explain", "crm.read", "--token", client.token.name).out

    def test_to_a_token_until_it_expires(self, mcp, command, clock):
        client = mcp("memory:write")
        assert "denied: no scope or grant covers it" in self.explain(command, client)
        command("grant", "add", "crm.read", "--token", client.token.name, "--expires", "1h")
        assert (client.names(), client.outcome("crm.read")) == (["crm.read"], "SUCCESS")
        assert f"gives crm.read to token {client.token.name}, until" in self.explain(command, client)
        clock.advance(hours=2)
        assert (client.names(), client.outcome("crm.read")) == ([], "CAPABILITY_NOT_FOUND")
        assert "but expired at" in self.explain(command, client)

    def test_to_a_group_within_the_scopes_of_its_members_tokens(self, mcp, member, command):
        ann, bob = member("ann"), member("bob")
        wide, narrow, other = (
            mcp("capability:*", user=ann),
            mcp("memory:write", user=ann),
            mcp("capability:*", user=bob),
        )
        assert "a member needs a grant" in self.explain(command, wide)
        command("grant", "group", "sales", "ann")
        command("grant", "add", "crm", "--group", "sales")
        assert [each.outcome("crm.write") for each in (wide, narrow, other)] == [
            "SUCCESS",
            *["CAPABILITY_NOT_FOUND"] * 2,
        ]
        assert "gives crm.* to group sales" in self.explain(command, wide)

        command("grant", "remove", Grant.objects.get().pk)
        assert wide.outcome("crm.write") == "CAPABILITY_NOT_FOUND"
        command("upstream", "enable", "crm", "--everyone")
        assert other.outcome("crm.write") == "SUCCESS"
        command("upstream", "remove", "crm")
        assert not Grant.objects.exists()

    def test_a_task_gets_what_its_profile_allows_now(self, command, tenant, offer):
        offer(
            like_ping("recall", scopes={"memory:read"}),
            like_ping("reply", bound=True),
            like_ping("boss", scopes={"admin"}),
        )
        command("profile", "set", "triage", "--effort", "HIGH", "--allow", "recall", "boss")
        binding = Binding(1, 1, 1, AgentProfile.objects.get().pk)
        expiry = timezone.now() + timedelta(hours=1)
        _, secret = create_bound_token(
            "t", ["capability:invoke:reply"], tenant_id=tenant.pk, binding=binding, expires_at=expiry
        )

        def seen():
            return [each.code for each in catalogue.visible_to(caller_for_token(secret))]

        assert seen() == ["recall", "reply"]
        command("grant", "add", "crm.read", "--profile", "triage")
        command("profile", "set", "triage", "--allow")
        assert seen() == ["crm.read", "reply"]
        assert calls.invoke(caller_for_token(secret), "crm_read", {}).ok
        assert "to profile triage" in command("capabilities", "explain", "crm.read", "--profile", "triage").out
        assert "reply" not in command("capabilities", "list").out.split()

    def test_only_what_exists_can_be_granted(self, command, member):
        with pytest.raises(CommandError, match="no tool named 'database"):
            command("profile", "set", "triage", "--allow", "database.query")
        with pytest.raises(CommandError, match="no tool named"):
            command("grant", "add", "crm.drop", "--everyone")
        with pytest.raises(CommandError, match="no member named"):
            command("grant", "group", "sales", member("eve", tenant="other"))


def test_a_cursor_is_for_one_caller_and_one_list(mcp, offer, settings):
    settings.CAPABILITY_PAGE_SIZE = 1
    offer(like_ping("a"), like_ping("b"))
    client, twin = mcp("capability:*"), mcp("capability:*")
    first = client.send("tools/list").json()["result"]
    cursor = first["nextCursor"]
    assert first == client.send("tools/list").json()["result"]
    assert [each["name"] for each in client.send("tools/list", cursor=cursor).json()["result"]["tools"]] == ["b"]

    def refused(who, cursor):
        return who.send("tools/list", cursor=cursor).json()["error"]["code"] == -32602

    assert all(refused(client, bad) for bad in ("", "x", cursor[:-1], f"x{cursor}", 7, "é:é"))
    assert refused(twin, cursor)
    offer(like_ping("z"))
    assert refused(client, cursor)


CODES = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(".".join)
LIMITS = st.fixed_dictionaries(
    {},
    optional={
        "tenants": st.sampled_from([{"default"}, {"other"}]),
        "orgs": st.just({"eu"}),
        "scopes": st.just({"memory:read"}),
        "bound": st.just(True),
        "restricted": st.just(True),
        "risk": st.just(Risk.HIGH),
    },
)
SCOPES = st.frozensets(
    st.sampled_from(["capability:*", "capability:discover", "capability:invoke", "memory:read", "admin"])
    | st.builds(
        "capability:{}:{}{}".format, st.sampled_from(["discover", "invoke"]), CODES, st.sampled_from(["", ".*"])
    ),
    max_size=5,
)


@given(
    tools=st.dictionaries(CODES, LIMITS, max_size=15),
    held=SCOPES,
    org=st.sampled_from(["", "eu"]),
    flags=st.fixed_dictionaries({"is_member": st.booleans(), "portable_names": st.booleans()}),
    binding=st.sampled_from([None, Binding(1, 1, 1)]),
    size=st.integers(1, 8),
)
def test_listing_and_calling_agree_and_paging_neither_repeats_nor_omits(tenant, tools, held, org, flags, binding, size):
    caller = Caller("test", tenant.pk, tenant.slug, held, org=org, binding=binding, **flags)
    with offering(*(like_ping(code, **limits) for code, limits in tools.items())):
        pages = [catalogue.page_for(caller, None, size)]
        while pages[-1].next_cursor:
            pages.append(catalogue.page_for(caller, pages[-1].next_cursor, size))
        listed = [each.name_for(caller) for page in pages for each in page.definitions]
        # The one argument is refused after the policy has spoken, so nothing runs.
        outcomes = {each: calls.invoke(caller, each.name_for(caller), {"?": 0}).error_code for each in registry}
        callable_ = {each for each, decision in catalogue.decisions_for(caller) if decision.invoke}

        assert listed == [each.name_for(caller) for each, code in outcomes.items() if code != "CAPABILITY_NOT_FOUND"]
        assert callable_ == {each for each, code in outcomes.items() if code == "INVALID_ARGUMENT"}
        assert all(len(page.definitions) == size for page in pages[:-1])
        if len(pages) > 1:
            with pytest.raises(Refusal):
                catalogue.page_for(replace(caller, org="us"), pages[0].next_cursor, size)


@given(first=SCOPES, second=SCOPES, wanted=SCOPES)
def test_the_rights_within_two_sets_are_those_that_both_give(first, second, wanted):
    both = scopes.within(first, second)
    for scope in wanted | first | second:
        assert scopes.covers(both, scope) == (scopes.covers(first, scope) and scopes.covers(second, scope))
