import json
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
from django.apps import apps
from django.core.management import CommandError
from django.db import connection
from django.test import Client
from django.utils import timezone
from mcp.shared.auth import OAuthClientInformationFull

from capabilities import calls
from capabilities.kernel.errors import NotStarted
from capabilities.models import Upstream, UpstreamAccount
from capabilities.tests.conftest import Mcp
from capabilities.tests.tracker import Tracker
from capabilities.upstreams import accounts
from capabilities.upstreams.target import Target
from samovar.core.identity import Binding, caller_for_token, caller_for_user
from samovar.core.management.base import operator_in
from samovar.core.models import AuditEvent, Token, User
from samovar.core.people import remove_member
from samovar.core.tokens import create_bound_token, create_token, rotate_token
from tests.support import upstreams
from tests.support.server import is_alive
from tests.support.waiting import until

PAGE = "/admin/t/default/capabilities/connections/"


class Person:
    """A member, with a browser and an MCP client."""

    def __init__(self, user):
        self.user, self.browser = user, Client()
        self.browser.force_login(user)
        self.by = caller_for_user(user, user.memberships.get().tenant)
        self.mcp = Mcp(Client(), *create_token(user.username, ["capability:*"], by=self.by, user=user))

    def press(self, **form):
        return self.browser.post("/admin/capabilities/connections/", {"key": Upstream.objects.get().account_key} | form)

    def give(self, value, name="X-Key", **form):
        return self.press(**{f"value-{name}": value}, **form)

    def start(self, **form):
        return self.press(**form)["Location"]

    def sign_in(self, tracker, name=None, **form):
        return self.browser.get(tracker.allow(self.start(**form), name or self.user.username), follow=True)

    def whoami(self):
        return self.mcp.call("crm.whoami")["structuredContent"]

    def page(self):
        return self.browser.get("/admin/capabilities/connections/").text


@pytest.fixture
def team(member, settings):
    settings.MCP_ENABLED = True
    roles = {"boss": "admin", "ann": "member", "bob": "member"}
    return SimpleNamespace(**{name: Person(member(name, role=role)) for name, role in roles.items()})


@pytest.fixture
def trackers(scripted):
    with ExitStack() as stack:

        def start(**options):
            stack.callback((tracker := Tracker(**options)).close)
            return tracker

        yield start


@pytest.fixture
def tracker(trackers, command, team):
    tracker = trackers()
    assert PAGE in command("upstream", "add", "crm", tracker.url, "--oauth").err
    team.boss.sign_in(tracker)
    command("upstream", "enable", "crm", "--everyone")
    return tracker


@pytest.fixture
def keyed(scripted, command, team, monkeypatch):
    """Asks each user for X-Key. It also has a key of its own, which no call may fall back to."""
    monkeypatch.setenv("X_KEY", "the-common-key")
    upstream = scripted()
    command("upstream", "add", "crm", upstream.url, "--header", "X-Key", "--personal", "X-Key")
    command("upstream", "enable", "crm", "--everyone")
    return upstream


def keys_seen(upstream):
    return [headers["X-Key"] for _, headers in upstream.received("tools/call")]


def refusal(client, name="crm.echo"):
    answer = client.call(name)
    assert answer["isError"]
    return answer["content"][0]["text"]


def stored():
    with connection.cursor() as cursor:
        tables = ("capabilities_upstream", "capabilities_upstreamaccount", "core_auditevent")
        return str([cursor.execute(f"SELECT * FROM {table}").fetchall() for table in tables])


def test_an_oauth_upstream_sees_each_user_under_their_own_token_also_after_a_refresh(tracker, team):
    assert PAGE in refusal(team.ann.mcp, "crm.whoami")
    assert "The account is connected" in team.ann.sign_in(tracker).text
    assert PAGE in refusal(team.bob.mcp, "crm.whoami")
    team.bob.sign_in(tracker)
    seen = [team.ann.whoami(), team.bob.whoami()]
    for _ in range(2):
        tracker.access.clear()
        seen += [team.ann.whoami(), team.bob.whoami()]
    assert [each["user"] for each in seen] == ["ann", "bob"] * 3
    assert (len({each["token"] for each in seen}), len(tracker.renewals)) == (6, 4)
    assert not any(secret in stored() + team.ann.page() for secret in [*tracker.access, *tracker.refresh])


def test_a_token_that_is_about_to_expire_is_renewed_first(tracker, team):
    before, account = team.boss.whoami(), UpstreamAccount.objects.get()
    account.credentials = json.dumps(json.loads(account.credentials) | {"expires_at": 1})
    account.save()
    assert team.boss.whoami()["token"] != before["token"]


@pytest.mark.django_db(transaction=True)
def test_callers_that_renew_at_once_spend_the_refresh_token_once(tracker, team, monkeypatch):
    waiting, caller = set(), team.boss.mcp.caller
    sleep = accounts.time.sleep
    clock = SimpleNamespace(monotonic=accounts.time.monotonic)
    clock.sleep = lambda seconds: (waiting.add(threading.get_ident()), sleep(seconds))
    monkeypatch.setattr(accounts, "time", clock)
    tracker.before_renewal = lambda: until(lambda: len(waiting) == 2, "the other callers to wait")
    account = UpstreamAccount.objects.get()
    account.credentials = json.dumps(json.loads(account.credentials) | {"expires_at": 1})
    account.save()

    def call(_):
        try:
            return calls.invoke(caller, "crm.whoami", {}).data["token"]
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(call, range(3)))) == len(tracker.renewals) == 1


def test_the_lease_of_a_process_that_died_runs_out(tracker, team):
    UpstreamAccount.objects.update(leased_until=timezone.now() - timedelta(seconds=1))
    tracker.access.clear()
    assert team.boss.whoami()["user"] == "boss"


def test_an_outage_keeps_the_connection_and_a_refused_renewal_ends_it(tracker, team):
    tracker.access.clear()
    tracker.before_renewal = lambda: 1 / 0
    assert "HTTP 500" in refusal(team.boss.mcp, "crm.whoami")
    tracker.before_renewal = lambda: None
    assert team.boss.whoami()["user"] == "boss"
    tracker.access.clear()
    tracker.refresh.clear()
    assert PAGE in refusal(team.boss.mcp, "crm.whoami")
    assert not UpstreamAccount.objects.exists()
    assert AuditEvent.objects.filter(action="upstream.connection_expired").exists()


def test_a_sign_in_that_is_refused_replayed_or_finished_by_another_connects_nothing(tracker, team):
    ann, bob = team.ann, team.bob

    def says(person, url):
        return person.browser.get(url, follow=True).text

    asked = dict(parse_qsl(urlsplit(ann.start()).query))
    assert "access_denied" in says(ann, f"{asked['redirect_uri']}?error=access_denied&state={asked['state']}")
    back = tracker.allow(ann.start(), "bob")
    assert "login" in Client().get(back)["Location"]
    assert "Another user started" in says(bob, back)
    assert "already used" in says(ann, back)
    assert "invalid_grant" in says(ann, tracker.allow(ann.start(), "ann").replace("code=", "code=x"))
    assert "not known" in says(ann, f"{asked['redirect_uri']}?code=x&state=%00")
    assert not UpstreamAccount.objects.exclude(user=team.boss.user).exists()

    assert "is connected" in says(ann, back := tracker.allow(ann.start(), "ann"))
    renewable = len(tracker.refresh)
    ann.press(disconnect="")
    assert len(tracker.refresh) == renewable - 1
    assert "already used" in says(ann, back)
    assert PAGE in refusal(ann.mcp, "crm.whoami")


def test_a_sign_in_does_not_outlast_the_address(tracker, trackers, team, command):
    back = tracker.allow(team.ann.start(), "ann")
    command("upstream", "set", "crm", trackers().url)
    assert "not known" in team.ann.browser.get(back, follow=True).text
    assert not UpstreamAccount.objects.exists()


def test_a_fixed_client_and_its_secret_stay_with_their_server(trackers, team, command, monkeypatch):
    tracker = trackers(registration=False)
    command("upstream", "add", "crm", tracker.url, "--oauth")
    team.boss.press()
    assert "give the upstream its client id" in team.boss.page()
    tracker.clients["hub"] = client = OAuthClientInformationFull(
        client_id="hub",
        scope="issues",
        redirect_uris=["http://testserver/oauth/callback/default/crm"],
        token_endpoint_auth_method="client_secret_post",
    )

    def set_secret(secret):
        monkeypatch.setenv("SAMOVAR_UPSTREAM_CLIENT_SECRET", secret)
        client.client_secret = secret
        command("upstream", "set", "crm", "--client-id", "hub", "--client-secret")

    set_secret("first-client-secret")
    team.boss.sign_in(tracker)
    command("upstream", "enable", "crm")
    set_secret("second-client-secret")
    tracker.access.clear()
    assert team.boss.whoami()["user"] == "boss"
    assert "client-secret" not in stored()
    Upstream.objects.update(issuer=f"http://{trackers().host}")
    team.boss.press()
    assert "not your client&#x27;s issuer" in team.boss.page()
    command("upstream", "set", "crm", f"{tracker.url}/")
    assert Upstream.objects.get().client_secret == ""


def test_an_address_found_by_discovery_must_be_an_allowed_host(trackers, team, command, settings):
    elsewhere = trackers()
    command("upstream", "add", "crm", trackers(issuer=f"http://{elsewhere.host}").url, "--oauth")
    team.boss.press()
    assert f"not allowed upstreams at {elsewhere.host}" in team.boss.page()
    assert elsewhere.paths == []
    settings.UPSTREAM_ALLOWED_HOSTS = [elsewhere.host]
    assert team.boss.start().startswith(f"http://{elsewhere.host}/authorize?")


def test_each_user_sends_their_own_header_and_nobody_falls_back(keyed, team):
    team.ann.give("anns-own-key", **{"value-X-Other": "not asked for"})
    assert (team.ann.mcp.outcome("crm.echo"), PAGE in refusal(team.bob.mcp)) == ("SUCCESS", True)
    for bad in ("", "two\nlines", "x" * 10_001):
        team.bob.give(bad)
        assert PAGE in refusal(team.bob.mcp)
    team.bob.give("bobs-own-key")
    team.bob.mcp.call("crm.echo")
    team.ann.press(disconnect="")
    assert (PAGE in refusal(team.ann.mcp), team.bob.mcp.outcome("crm.echo")) == (True, "SUCCESS")
    assert keys_seen(keyed) == ["anns-own-key", "bobs-own-key", "bobs-own-key"]
    assert not any("X-Other" in headers for _, headers in keyed.requests)
    assert "own-key" not in stored() + team.bob.page()
    keyed.faults["tools/call"] = "unauthorized"
    assert "no longer accepts" in refusal(team.bob.mcp)


def test_an_admin_connects_one_account_for_the_bot_and_userless_tokens(keyed, team, mcp):
    service, tenant_id = mcp("capability:*"), team.boss.by.tenant_id
    options = {"tenant_id": tenant_id, "binding": Binding(1, 1, 1), "expires_at": None}
    bot = caller_for_token(create_bound_token("task", [], **options)[1])
    team.ann.give("anns-own-key", for_services="")
    team.boss.give("the-bosses-key")
    assert "An admin can connect" in refusal(service)
    team.boss.give("the-service-key", for_services="")
    team.ann.press(disconnect="", for_services="")
    assert (service.outcome("crm.echo"), keys_seen(keyed)) == ("SUCCESS", ["the-service-key"])
    assert accounts.with_credentials(Target.of(Upstream.objects.get()), bot, lambda sent: dict(sent.secrets)) == {
        "X-Key": "the-service-key"
    }
    assert PAGE in refusal(team.ann.mcp)


def test_an_admin_cannot_reach_a_members_account_by_making_a_token(keyed, team):
    team.ann.give("anns-own-key")

    def client(token_and_secret):
        return Mcp(Client(), *token_and_secret)

    made = client(create_token("made", ["capability:*"], by=team.boss.by, user=team.ann.user))
    for lent in (made, client(rotate_token("ann", by=team.boss.by))):
        assert "An admin made this token" in refusal(lent)
    assert keys_seen(keyed) == []
    by_operator = create_token("cli", ["capability:*"], by=operator_in("default"), user=team.ann.user)
    for own in (rotate_token("made", by=team.ann.by), by_operator):
        assert client(own).outcome("crm.echo") == "SUCCESS"


def test_an_upgrade_finds_the_tokens_that_admins_made_for_others(team):
    root = caller_for_user(User.objects.create_superuser("root"), team.ann.user.memberships.get().tenant)
    for name, by in {"by-admin": team.boss.by, "by-root": root, "by-command": operator_in("default")}.items():
        create_token(name, ["capability:*"], by=by, user=team.ann.user)
    create_token("userless", ["capability:*"], by=team.boss.by)
    Token.objects.update(delegated=False)
    migration = import_module("samovar.core.migrations.0010_find_delegated_tokens")
    migration.find_delegated(apps, SimpleNamespace(connection=connection))
    assert Token.objects.get(delegated=True).name == "by-admin"


def test_the_catalogue_is_never_read_with_a_members_account(keyed, team, command):
    def reader():
        command("upstream", "refresh", "crm")
        return keyed.received("tools/list")[-1][1]["X-Key"]

    team.ann.give("anns-own-key")
    assert reader() == "the-common-key"
    team.boss.give("the-bosses-key")
    assert reader() == "the-bosses-key"
    team.boss.give("the-service-key", for_services="")
    assert reader() == "the-service-key"


def test_credentials_do_not_follow_to_a_new_address_nor_go_back_to_the_old(keyed, scripted, team, command):
    team.ann.give("for-the-old-address")
    old, elsewhere = Upstream.objects.get(), scripted()
    command("upstream", "set", "crm", "--timeout", "20")
    assert team.ann.mcp.outcome("crm.echo") == "SUCCESS"
    command("upstream", "set", "crm", elsewhere.url)
    team.ann.give("typed-on-an-old-page", key=old.account_key)
    assert PAGE in refusal(team.ann.mcp) and not UpstreamAccount.objects.exists()
    team.ann.give("for-the-new-address")
    with pytest.raises(NotStarted):
        accounts.with_credentials(Target.of(old), team.ann.by, pytest.fail)
    team.ann.mcp.call("crm.echo")
    assert {headers["X-Key"] for _, headers in elsewhere.requests} == {None, "for-the-new-address"}


def test_a_command_gets_each_users_variable_until_the_membership_ends(scripted, team, command):
    command("upstream", "add", "crm", "--command", shlex.join(upstreams.command("sdk")), "--personal", "API_KEY")
    command("upstream", "enable", "crm", "--everyone")
    team.ann.give("anns-own-key", "API_KEY", **{"value-PYTHONSTARTUP": "x"})
    team.bob.give("bobs-own-key", "API_KEY")
    ann, bob = team.ann.whoami(), team.bob.whoami()
    assert [each["environment"]["API_KEY"] for each in (ann, bob)] == ["anns-own-key", "bobs-own-key"]
    assert "PYTHONSTARTUP" not in ann["environment"]
    process = psutil.Process(ann["pid"])
    remove_member(team.ann.user, by=team.boss.by)
    assert UpstreamAccount.objects.get().user == team.bob.user
    until(lambda: not is_alive(process), "her process to end")
    assert team.bob.whoami()["pid"] == bob["pid"]


def test_only_the_operator_names_variables_and_none_that_chooses_code(scripted, command, api):
    for name in ("LD_PRELOAD", "NODE_OPTIONS", "PYTHONPATH", "PATH", "BASH_ENV", "npm_config_registry", "A=B"):
        with pytest.raises(CommandError, match=r"could choose the code|letters, digits"):
            command("upstream", "add", "crm", "--command", "true", "--personal", name)
    command("upstream", "add", "crm", scripted().url, "--personal", "LD_PRELOAD")
    command("upstream", "set", "crm", "--command", "true")
    path = f"/api/v1/upstreams/{Upstream.objects.get().pk}/"
    assert api("admin").patch(path, {"personalNames": ["API_KEY"]}, "json").status_code == 403
    assert Upstream.objects.get().personal_names == []
    with pytest.raises(CommandError, match="goes with a URL"):
        command("upstream", "set", "crm", "--oauth")


def test_the_page_shows_a_member_only_what_they_were_granted(scripted, command, team, member):
    command("upstream", "add", "zebra", scripted().url, "--personal", "X-Key")
    command("upstream", "enable", "zebra")
    stranger = Person(member("eve", tenant="other", role="admin"))
    for person in (team.ann, stranger):
        person.give("a-key")
        assert "zebra" not in person.page()
    assert "zebra" in team.boss.page() and not UpstreamAccount.objects.exists()
    command("grant", "add", "zebra", "--token", "ann")
    assert "zebra" in team.ann.page() and "userless" not in team.ann.page()


@pytest.mark.parametrize("door", ["rest", "console"])
def test_rest_and_the_console_set_it_up_too(door, scripted, team, api, settings):
    upstream, rest = scripted(), api("admin")
    settings.UPSTREAM_ALLOWED_HOSTS = [upstream.host]
    client = {"oauth": True, "client_id": "hub", "client_secret": "the-client-secret", "oauth_scopes": "a b"}
    if door == "rest":
        body = {"name": "crm", "url": upstream.url, "personalNames": ["X-Key"]}
        path = f"/api/v1/upstreams/{rest.post('/api/v1/upstreams/', body, 'json').json()['id']}/"
        assert Upstream.objects.get().personal_names == ["X-Key"]
        body = {"oauth": True, "clientId": "hub", "clientSecret": "the-client-secret", "oauthScopes": "a b"}
        shown = rest.patch(path, body, "json").text
    else:
        form = {"name": "crm", "url": upstream.url, "timeout": 30, "personal_names": "X-Key"}
        team.boss.browser.post("/admin/capabilities/upstream/add/", form)
        assert Upstream.objects.get().personal_names == ["X-Key"]
        path = f"/admin/capabilities/upstream/{Upstream.objects.get().pk}/settings/"
        team.boss.browser.post(path, form | client)
        shown = team.boss.browser.get(path).text
    assert Upstream.objects.values("personal_names", *client).get() == {"personal_names": [], **client}
    assert "a b" in shown and "the-client-secret" not in shown
