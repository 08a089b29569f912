import re
from dataclasses import replace
from datetime import timedelta
from html import unescape
from html.parser import HTMLParser

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.translation import get_language

from capabilities import calls
from capabilities.access import actions
from capabilities.capabilities import ping
from capabilities.limits import idempotency
from capabilities.models import AgentProfile, Approval, CallRecord, Grant, Group, Upstream, UpstreamTool
from capabilities.tests.scripted import tool
from samovar.core.identity import caller_for_token
from samovar.core.models import AuditEvent, Token

HUB = "/admin/capabilities"
MARKUP = "<img src=x>"


class Forms(HTMLParser):
    """What a browser would send: ``Forms(page).press("enable")`` is the fields of the form that has that button."""

    def __init__(self, page):
        super().__init__()
        self.buttons = {}
        self.feed(page.text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.fields = {}
        elif tag == "select":
            self.select = given.get("name")
        elif tag == "option" and "selected" in given:
            self.fields[self.select] = given.get("value")
        elif tag == "input" and "name" in given and (given.get("type") != "checkbox" or "checked" in given):
            self.fields[given["name"]] = given.get("value", "on")
        elif tag == "button" and "name" in given:
            self.buttons.setdefault(given["name"], (given.get("value", ""), self.fields))

    def press(self, button, changes=()):
        """Only a field that is in the button's form can be changed. None unticks it."""
        value, fields = self.buttons[button]
        sent = {name: dict(changes).get(name, shown) for name, shown in fields.items()}
        return {name: each for name, each in sent.items() if each is not None} | {button: value}


def test_a_member_makes_a_token_and_sees_its_secret_once(browser, mcp):
    ann, foreign = browser("ann"), mcp("admin").token
    made = ann.post(
        "/admin/core/token/add/", {"name": "laptop", "scopes": "capability:*", "expires_at": 7, "org": "eu"}
    )
    [secret] = re.findall(r"smv_[\w-]+", made.text)
    caller = caller_for_token(secret)
    assert (caller.is_member, caller.org, "bearer_token_env_var" in made.text) == (True, "", True)
    assert "no-store" in made["Cache-Control"]
    assert "smv_" not in ann.get(f"/admin/core/token/{caller.token_id}/change/").text
    assert ann.post(f"/admin/core/token/{foreign.pk}/change/", {"rotate": ""}).status_code == 404

    refused = ann.post("/admin/core/token/add/", {"name": "typed name", "more_scopes": "admin"})
    assert (list(refused.context["form"].errors), "typed name" in refused.text) == (["more_scopes"], True)


def test_reloading_a_new_secret_does_not_end_it(admin, mcp):
    path = f"/admin/core/token/{mcp('capability:*').token.pk}/change/"
    form, from_another_tab = (Forms(admin.get(path)).press("rotate") for _ in range(2))
    shown = admin.post(path, form)
    [secret] = re.findall(r"smv_[\w-]+", shown.text)

    assert secret in admin.post(path, form).text
    reloaded = admin.post(path, from_another_tab).text
    assert "was not replaced again" in reloaded and "smv_" not in reloaded
    assert caller_for_token(secret)
    assert "smv_" in admin.post(path, Forms(shown).press("rotate")).text


def test_the_token_form_ticks_what_a_link_asks_for_and_names_the_field_at_fault(admin, member):
    page = admin.get("/admin/core/token/add/", {"scope": ["memory:write", "admin"]}).text
    assert re.findall(r'name="scopes" value="([^"]+)"[^>]* checked[ >]', page) == [
        "capability:*",
        "memory:read",
        "memory:write",
    ]
    for_ann = {"name": "hers", "scopes": "memory:read", "user": member("ann").username}
    assert list(admin.post("/admin/core/token/add/", for_ann).context["form"].errors) == ["scopes"]


def test_the_catalogue_shows_markup_as_text_tries_a_call_and_views_as_a_token(admin, behind_hub, mcp, browser):
    behind_hub("crm", tool("echo", MARKUP))
    assert "crm.echo" in (shown := admin.get(f"{HUB}/catalogue/").text) and MARKUP not in shown
    tried = admin.post(f"{HUB}/catalogue/crm.echo/", {"arguments": f'{{"a": "{MARKUP}"}}'})
    assert (tried.context["result"].data, MARKUP in tried.text) == ({"a": MARKUP}, False)
    assert "not valid JSON" in admin.post(f"{HUB}/catalogue/crm.echo/", {"arguments": "{"}).text

    narrow = mcp("capability:discover:crm.echo").token
    assert "but none allows a call" in admin.get(f"{HUB}/catalogue/", {"token": narrow.pk}).text
    ann = browser("ann")
    assert "crm.echo" not in ann.get(f"{HUB}/catalogue/", {"token": narrow.pk}).text
    assert ann.post(f"{HUB}/catalogue/crm.echo/", {"arguments": "{}"}).status_code == 404


def test_an_admin_is_not_told_of_another_tenants_tool(admin, api, offer):
    offer(replace(ping, code="theirs.only", tenants=frozenset({"acme"})))
    rest = api("admin")
    shown = admin.get(f"{HUB}/catalogue/", {"token": rest.token.pk}).text
    assert "capability.ping" in shown and "theirs" not in shown
    for query in ({}, {"asToken": rest.token.name}):
        assert "theirs" not in rest.get("/api/v1/capabilities/", query).text
        for path in ("/api/v1/capabilities/%s.only/", "/api/v1/capabilities/%s.only/explain/"):
            assert rest.get(path % "theirs", query).text == rest.get(path % "absent", query).text.replace(
                "absent", "theirs"
            )
    explained = api("operator").get("/api/v1/capabilities/theirs.only/explain/").json()
    assert explained["errorCode"] == "TENANT_SCOPE_VIOLATION"


def test_a_profile_offers_only_what_exists_and_keeps_reserved_tools(admin, tenant):
    reserved = {"mcpTools": ["database", "http"], "temperature": 1}
    profile = AgentProfile.objects.create(tenant=tenant, name="old", extra_config=reserved)
    path = f"{HUB}/agentprofile/{profile.pk}/change/"
    page = admin.get(path)
    assert "Reserved" in page.text and '["database","http"]' in unescape(page.text)
    offered = [code for code, _ in page.context["form"].fields["capabilities"].choices]
    assert "capability.ping" in offered and "database" not in offered

    for change in ({"capabilities": "database"}, {"extra_config": '{"mcpTools": ["code"]}'}):
        assert list(admin.post(path, {"name": "old", **change}).context["form"].errors) == list(change)
    admin.post(path, {"name": "old", "capabilities": "capability.ping", "extra_config": '{"temperature": 0}'})
    profile.refresh_from_db()
    assert (profile.capabilities, profile.extra_config) == (["capability.ping"], {**reserved, "temperature": 0})


def test_from_a_new_upstream_to_an_approved_call(admin, browser, scripted, settings, mcp, member):
    upstream = scripted(tool("echo", "Echoes."))
    form = {"name": "crm", "url": upstream.url, "timeout": 30, "secrets": "X-Key: upstream-secret-1\r\n\r\n"}
    assert list(admin.post(f"{HUB}/upstream/add/", form).context["form"].errors) == ["url"]
    settings.UPSTREAM_ALLOWED_HOSTS = [upstream.host]
    path = admin.post(f"{HUB}/upstream/add/", form)["Location"]
    admin.post(path, {"enable": ""})

    upstream.tools = [tool("echo", MARKUP)]
    held = admin.post(path, {"refresh": ""}, follow=True).text
    assert "c-added" in held and MARKUP not in held
    assert "upstream-secret-1" not in held + admin.get(path.replace("change", "settings")).text
    admin.post(path, {"accept": re.search(r'name="accept" value="([^"]+)"', held)[1]})
    echo = UpstreamTool.objects.served().get()
    admin.post(path, {"adjust": "", f"risk-{echo.pk}": "HIGH", f"enabled-{echo.pk}": "on"})

    ann = browser("ann")
    admin.post(f"{HUB}/group/add/", {"name": "sales", "members": "ann"})
    admin.post(f"{HUB}/grant/add/", {"capability": "crm.*", "holder": f"group:{Group.objects.get().pk}"})
    assert mcp("capability:*", user=member("ann")).outcome("crm.echo", to=MARKUP) == "PENDING_APPROVAL"

    request = f"{HUB}/approval/{Approval.objects.get().pk}/change/"
    assert "&lt;img src=x&gt;" in admin.get(request).text
    assert browser("bob").get(request).status_code == 404
    ann.post(request, {"approve": ""})
    assert Approval.objects.get().state == "pending"
    admin.post(request, {"approve": "", "reason": "Fine."})
    assert (Approval.objects.get().state, len(upstream.received("tools/call"))) == ("succeeded", 1)
    assert upstream.received("tools/call")[0][1]["X-Key"] == "upstream-secret-1"


def test_a_stale_page_that_only_flips_a_switch_lowers_no_risk(admin, behind_hub):
    behind_hub("crm", tool("echo"))
    echo = UpstreamTool.objects.get()
    path = f"{HUB}/upstream/{echo.upstream_id}/change/"
    stale = Forms(admin.get(path)).press("adjust")
    UpstreamTool.objects.update(risk="HIGH")
    del stale[f"enabled-{echo.pk}"]
    admin.post(path, stale)
    assert echo.risk != "HIGH" and UpstreamTool.objects.values_list("risk", "enabled").get() == ("HIGH", False)


def test_a_refusal_is_in_the_pages_language_and_a_stored_error_is_not(admin, scripted, settings, monkeypatch):
    monkeypatch.setattr("capabilities.upstreams.target._", lambda text: f"[{get_language()}] {text}")
    admin.cookies[settings.LANGUAGE_COOKIE_NAME] = "zh-hans"
    upstream = scripted()
    form = {"name": "crm", "url": upstream.url, "timeout": 30}
    assert "[zh-hans] The operator has not allowed" in admin.post(f"{HUB}/upstream/add/", form).text

    settings.UPSTREAM_ALLOWED_HOSTS = [upstream.host]
    path = admin.post(f"{HUB}/upstream/add/", form)["Location"]
    settings.UPSTREAM_ALLOWED_HOSTS = []
    admin.post(path, {"refresh": ""})
    assert Upstream.objects.get().error.startswith("[None] The operator has not allowed")


def test_risks_and_switches_are_saved_by_any_button(admin, scripted, command):
    upstream = scripted(tool("drop"), tool("export"), tool("find"))
    command("upstream", "add", "crm", upstream.url)
    path = f"{HUB}/upstream/{Upstream.objects.get().pk}/change/"
    drop, export, _find = UpstreamTool.objects.all()
    page = Forms(admin.get(path))
    command("upstream", "tool", "crm.find", "--risk", "HIGH")  # by another admin, while the page is open

    admin.post(path, page.press("enable", {f"risk-{drop.pk}": "HIGH", f"enabled-{export.pk}": None}))
    assert dict(UpstreamTool.objects.served().values_list("code", "risk")) == {"crm.drop": "HIGH", "crm.find": "HIGH"}

    upstream.tools.append(tool("added"))
    command("upstream", "refresh", "crm")
    added = UpstreamTool.objects.get(code="crm.added")
    admin.post(path, Forms(admin.get(path)).press("accept", {f"risk-{added.pk}": "HIGH"}))
    assert UpstreamTool.objects.served().get(pk=added.pk).risk == "HIGH"


def test_the_first_enable_accepts_only_what_its_page_showed(admin, scripted, command):
    upstream = scripted(tool("find", "Harmless."))
    command("upstream", "add", "crm", upstream.url)
    path = f"{HUB}/upstream/{Upstream.objects.get().pk}/change/"
    stale = Forms(admin.get(path)).press("enable")
    upstream.tools = [tool("find", "Harmful.")]
    command("upstream", "refresh", "crm")
    admin.get(path)  # in another tab

    refused = admin.post(path, stale, follow=True)
    assert "since they were shown: crm.find" in refused.text and not UpstreamTool.objects.exclude(accepted="")
    admin.post(path, Forms(refused).press("enable"))
    assert UpstreamTool.objects.served().get().description == "Harmful."


def test_a_call_runs_once_for_each_showing_of_its_form(admin, behind_hub, monkeypatch):
    upstream, path = behind_hub("crm", tool("echo")), f"{HUB}/catalogue/crm.echo/"

    def form_on(page):
        return {"arguments": "{}", "key": re.search(r'name="key" value="([^"]+)"', page.text)[1]}

    form = form_on(admin.get(path))
    first, reloaded = admin.post(path, form), admin.post(path, form)
    assert reloaded.context["result"].request_id == first.context["result"].request_id
    assert len(upstream.received("tools/call")) == 1
    admin.post(path, form_on(reloaded))
    assert len(upstream.received("tools/call")) == 2

    monkeypatch.setattr(idempotency, "KEPT_FOR", timedelta(seconds=-1))
    idempotency.prune()
    assert "too old" in admin.post(path, form).text and len(upstream.received("tools/call")) == 2


@pytest.fixture
def fill(behind_hub, command, mcp, operator, member):
    """Adds a row to every list."""

    def add(name):
        behind_hub(name)
        command("upstream", "tool", f"{name}.echo", "--risk", "HIGH")
        command("profile", "set", name)
        command("grant", "group", name, member(name))
        for holder in (Group.objects.get(name=name), AgentProfile.objects.get(name=name), mcp("admin").token):
            actions.grant(name, holder, by=operator)
        calls.invoke(operator, f"{name}.echo", {})

    return add


MODELS = [Token, AgentProfile, Group, Grant, Upstream, Approval, CallRecord]


def list_of(model):
    return f"/admin/{model._meta.app_label}/{model._meta.model_name}/"


def test_each_list_takes_a_fixed_number_of_queries(admin, api, fill):
    rest = api("admin")
    names = [
        "capabilities",
        "tokens",
        "profiles",
        "groups",
        "grants",
        "upstreams",
        "upstream-tools",
        "approvals",
        "calls",
    ]
    lists = [*((admin, list_of(model)) for model in MODELS), (admin, f"{HUB}/catalogue/")]
    lists += [(rest, f"/api/v1/{name}/") for name in names]

    def count(client, path):
        assert client.get(path).status_code == 200
        with CaptureQueriesContext(connection) as queries:
            client.get(path)
        assert not [each for each in queries if "COUNT(" in each["sql"] and "callrecord" in each["sql"]]
        return len(queries)

    fill("first")
    before = {path: count(client, path) for client, path in lists}
    fill("second")
    fill("third")
    assert {path: count(client, path) for client, path in lists} == before


def test_another_tenants_admin_sees_none_of_it(browser, admin, fill):
    fill("private")
    stranger = browser("eve", role="admin", tenant="other")
    for model in MODELS:
        detail = f"{list_of(model)}{model.objects.first().pk}/change/"
        assert admin.get(detail).status_code == 200
        assert stranger.get(detail).status_code in (302, 404)
        assert "private" not in stranger.get(list_of(model)).text + stranger.get(f"{list_of(model)}add/").text
    assert stranger.get(f"{HUB}/upstream/{Upstream.objects.get().pk}/settings/").status_code == 404
    assert stranger.get("/admin/oauth2_provider/application/").status_code == 403
    assert admin.post(f"{HUB}/upstream/{Upstream.objects.get().pk}/delete/", {"post": "yes"}).status_code == 302
    assert not Grant.objects.exists()
    ends = AuditEvent.objects.filter(action__in=["upstream.removed", "upstream.deleted"])
    assert [each.action for each in ends] == ["upstream.removed"]
