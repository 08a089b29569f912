import base64
import hashlib
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from django.core import serializers
from django.test import Client
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, RefreshToken

from capabilities.oauth import consents, registration, renewals
from capabilities.tests.conftest import Mcp
from samovar.core import scopes
from samovar.core.models import AuditEvent, Membership, Token, User

VERIFIER = "v" * 43
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).rstrip(b"=").decode()
CALLBACK = "http://127.0.0.1:9/callback"
RESOURCE = "http://testserver/mcp"


class Flow:
    """A client, and the browser of the user who connects it."""

    def __init__(self, user, **metadata):
        self.user, self.http, self.browser = user, Client(), Client()
        self.browser.force_login(user)
        self.registered = self.register(**metadata).json()

    def register(self, **metadata):
        usual = {"client_name": "<b>Editor</b>", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        return self.http.post("/oauth/register", usual | metadata, "application/json")

    def url(self, **changes):
        query = {
            "client_id": self.registered["client_id"],
            "redirect_uri": CALLBACK,
            "response_type": "code",
            "state": "s",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "resource": RESOURCE,
            **changes,
        }
        return "/oauth/authorize?" + urlencode({name: value for name, value in query.items() if value})

    def consent(self, form=None, **changes):
        tenant = self.user.memberships.first().tenant_id
        form = form or {"allow": "yes", "tenant": tenant, "scopes": changes.get("scope", "capability:*").split()}
        return dict(parse_qsl(urlsplit(self.browser.post(self.url(**changes), form)["Location"]).query))

    def post(self, path, **form):
        credentials = {key: self.registered[key] for key in ("client_id", "client_secret") if key in self.registered}
        return self.http.post(path, urlencode(credentials | form), "application/x-www-form-urlencoded")

    def exchange(self, code, **changes):
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": CALLBACK, "code_verifier": VERIFIER}
        return self.post("/oauth/token", **form | changes).json()

    def renew(self, tokens):
        return self.post("/oauth/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"]).json()

    def connect(self, **changes):
        return self.exchange(self.consent(**changes)["code"])

    def mcp(self, tokens):
        return Mcp(self.http, None, tokens["access_token"])

    def works(self, tokens):
        return self.mcp(tokens).send("ping").status_code == 200


@pytest.fixture
def flow(member, settings):
    settings.MCP_ENABLED = True
    return Flow(member("ann"))


def test_it_yields_the_caller_that_a_token_would(flow, mcp):
    tokens = flow.connect()
    by_token = mcp("capability:*", user=flow.user)
    caller = consents.caller_for_access_token(tokens["access_token"], RESOURCE)
    assert flow.mcp(tokens).names() == by_token.names()
    for field in ("tenant_id", "user_id", "scopes", "org", "is_member"):
        assert getattr(caller, field) == getattr(by_token.caller, field)
    stored = serializers.serialize("json", [*AccessToken.objects.all(), *RefreshToken.objects.all()])
    assert tokens["access_token"] not in stored and tokens["refresh_token"] not in stored


def test_the_consent_page_needs_a_sign_in_and_shows_the_name_as_text(flow):
    assert "login" in flow.http.get(flow.url())["Location"]
    page = flow.browser.get(flow.url(approval_prompt="auto"))
    assert "&lt;b&gt;Editor" in page.text and "http://127.0.0.1:9" in page.text
    assert page["X-Frame-Options"] == "DENY"
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(flow.user)
    assert strict.post(flow.url(), {"allow": "yes"}).status_code == 403
    assert not Token.objects.exists()


def test_a_user_can_say_no_or_give_less_but_not_more(flow, member):
    refused = flow.consent({"deny": "yes"})
    assert (refused["error"], refused["state"], refused["iss"]) == ("access_denied", "s", "http://testserver")
    own, other = flow.user.memberships.get().tenant_id, member("eve", tenant="other").memberships.get().tenant_id
    for form in ({"tenant": other, "scopes": "capability:*"}, {"tenant": own, "scopes": "admin"}):
        assert flow.browser.post(flow.url(), {"allow": "yes", **form}).status_code == 200
    assert not Token.objects.exists()
    given = flow.consent({"allow": "yes", "tenant": own, "scopes": "memory:read", "portable_names": "on"})
    assert flow.exchange(given["code"])["scope"] == "memory:read"


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge": ""}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": ""}, "invalid_request"),
        ({"code_challenge": "x" * 200}, "invalid_request"),
        ({"response_type": "token"}, "unauthorized_client"),
        ({"scope": "admin"}, "invalid_scope"),
        ({"scope": "operator"}, "invalid_scope"),
        ({"resource": "http://testserver"}, "invalid_target"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
    ],
)
def test_the_toolkits_open_defaults_are_closed(flow, changes, error):
    answer = flow.consent(**changes)
    assert (answer["error"], "code" in answer) == (error, False)


@pytest.mark.parametrize(
    "changes", [{"redirect_uri": "https://other.example/"}, {"client_id": "x"}, {"client_id": "\0"}]
)
def test_an_unregistered_address_gets_no_redirect(flow, changes):
    assert flow.browser.get(flow.url(**changes)).status_code == 400


def test_a_code_needs_its_verifier_and_works_once(flow):
    code = flow.consent()["code"]
    assert flow.exchange(code, code_verifier="w" * 43)["error"] == "invalid_grant"
    assert flow.exchange(code, resource="https://other.example/mcp")["error"] == "invalid_target"
    assert flow.works(flow.exchange(code))
    assert flow.exchange(code)["error"] == "invalid_grant"
    for grant in ("password", "client_credentials", "urn:ietf:params:oauth:grant-type:device_code"):
        assert flow.post("/oauth/token", grant_type=grant).json()["error"] == "unsupported_grant_type"


@pytest.mark.parametrize("audience", [[], ["http://testserver"], ["https://other.example/mcp"], [f"{RESOURCE}/more"]])
def test_a_token_for_another_audience_is_refused(flow, audience):
    tokens = flow.connect(resource="")
    assert flow.works(tokens)
    AccessToken.objects.update(resource=audience)
    assert not flow.works(tokens)


def test_an_access_token_is_for_mcp_alone(flow):
    secret = flow.connect()["access_token"]
    assert flow.http.get("/api/v1/capabilities/", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
    assert flow.http.post(f"/mcp?access_token={secret}", {}, "application/json").status_code == 401


def test_it_never_has_more_rights_than_its_user_has_now(flow, member, behind_hub):
    behind_hub("crm")
    member("ann", role="admin")
    tokens = flow.connect()
    assert consents.caller_for_access_token(tokens["access_token"], RESOURCE).scopes == {scopes.ALL_CAPABILITIES}
    assert flow.mcp(tokens).outcome("crm.echo") == "SUCCESS"
    member("ann", role="member")
    assert flow.mcp(tokens).outcome("crm.echo") == "CAPABILITY_NOT_FOUND"
    Membership.objects.all().delete()
    assert (flow.works(tokens), flow.renew(tokens)["error"]) == (False, "invalid_grant")


def test_too_little_scope_asks_for_more(flow):
    reply = flow.mcp(flow.connect(scope="capability:discover")).send("tools/call", name="capability.ping")
    assert reply.status_code == 403
    assert 'error="insufficient_scope"' in reply["WWW-Authenticate"]
    assert 'scope="capability:discover capability:invoke:capability.ping"' in reply["WWW-Authenticate"]


def test_an_expired_token_is_renewed_and_a_reused_renewal_ends_the_family(flow):
    first = flow.connect()
    AccessToken.objects.update(expires=timezone.now())
    assert not flow.works(first)
    assert flow.works(second := flow.renew(first))
    RefreshToken.objects.exclude(revoked=None).update(revoked=timezone.now() - renewals.REUSE_WITHIN)
    assert flow.renew(first)["error"] == "invalid_grant"
    assert (flow.works(second), flow.renew(second)["error"]) == (False, "invalid_grant")


def test_two_processes_that_renew_with_one_token_both_stay_signed_in(flow):
    shared = flow.connect()
    one, other = flow.renew(shared), flow.renew(shared)
    assert flow.works(one) and other == one | {"expires_in": other["expires_in"]}
    assert 0 < other["expires_in"] <= one["expires_in"]
    newest = flow.renew(one)
    assert flow.works(newest) and flow.renew(shared)["refresh_token"] == newest["refresh_token"]
    stored = serializers.serialize("json", [*AccessToken.objects.all(), *RefreshToken.objects.all()])
    assert newest["access_token"] not in stored and newest["refresh_token"] not in stored


def test_a_repeated_renewal_serves_no_other_client_and_revives_nothing(flow):
    first = flow.connect()
    second = flow.renew(first)
    assert Flow(flow.user).renew(first)["error"] == "invalid_grant"
    flow.post("/oauth/revoke", token=second["refresh_token"])
    assert [flow.renew(each)["error"] for each in (first, second)] == ["invalid_grant"] * 2


def test_the_client_revokes(flow):
    tokens = flow.connect()
    assert flow.post("/oauth/revoke", token=tokens["refresh_token"]).status_code == 200
    assert not flow.works(tokens)
    Token.objects.update(created_at=timezone.now() - timedelta(hours=2))
    consents.prune()
    assert Token.objects.get().revoked_at


def test_the_user_revokes_and_a_new_consent_revives_nothing(flow):
    tokens = flow.connect()
    flow.browser.post(f"/admin/core/token/{Token.objects.get().pk}/change/", {"revoke": ""})
    assert (flow.works(tokens), flow.renew(tokens)["error"]) == (False, "invalid_grant")
    assert flow.works(flow.connect())
    assert not flow.works(tokens)


def test_a_confidential_client_needs_its_secret(flow):
    confidential = Flow(flow.user, token_endpoint_auth_method="client_secret_post")
    code = confidential.consent()["code"]
    stored = Application.objects.get(client_id=confidential.registered["client_id"]).client_secret
    for wrong in ("", "wrong", stored):
        assert confidential.exchange(code, client_secret=wrong)["error"] == "invalid_client"
    assert confidential.works(confidential.exchange(code))


@pytest.mark.parametrize(
    "metadata",
    [
        *({"redirect_uris": [uri]} for uri in ("http://other.example/", "javascript:alert(1)", "https://a.example/#x")),
        *({"redirect_uris": uris} for uris in ([], "x", ["https://a.example/ http://other.example/"], ["https://["])),
        {"grant_types": ["password"]},
        {"client_name": "x" * 20_000},
    ],
)
def test_registration_refuses(flow, metadata):
    assert flow.register(**metadata).status_code == 400


def test_registration_cannot_fill_the_database_and_can_be_closed(flow, monkeypatch, settings, command):
    monkeypatch.setattr(registration, "MAX_UNUSED", 2)
    tokens = flow.connect()
    assert {flow.register(redirect_uris=["cursor://editor/callback"]).status_code for _ in range(4)} == {201}
    assert (Application.objects.count(), flow.works(tokens)) == (3, True)
    settings.OAUTH_REGISTRATION = False
    assert flow.register().status_code == 403
    assert "registration_endpoint" not in flow.http.get("/.well-known/oauth-authorization-server").json()
    assert "clientSecret" in command("mcp", "register", "Portal", "https://portal.example/back", "--secret").out


@pytest.mark.parametrize("door", ["rest", "console"])
def test_the_operator_deletes_a_client_and_so_ends_its_access(flow, api, client, door):
    tokens, operator = flow.connect(), api("operator")
    [listed] = operator.get("/api/v1/oauth-clients/").json()["results"]
    assert (listed["clientId"], listed["redirectUris"]) == (flow.registered["client_id"], [CALLBACK])
    path = f"/api/v1/oauth-clients/{listed['id']}/"
    assert (api("admin").delete(path).status_code, flow.works(tokens)) == (403, True)

    if door == "rest":
        operator.delete(path)
    else:
        client.force_login(User.objects.create_superuser("root"))
        client.post(f"/admin/oauth2_provider/application/{listed['id']}/delete/", {"post": "yes"})
    assert not flow.works(tokens) and not consents.live_consents(listed["clientId"], flow.user.pk)
    assert AuditEvent.objects.get(action="client.deleted").detail == {"clientId": listed["clientId"]}
