"""The audit trail and the call log lead to people, and a control says whether it changed anything."""

import re
from dataclasses import replace
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone
from playwright.sync_api import expect

from capabilities import calllog, calls
from capabilities.access.actions import grant
from capabilities.models import AgentProfile, Approval, CallRecord, Grant, Group, Upstream
from capabilities.upstreams import actions
from gitea_agent.intake.admission import settle
from gitea_agent.models import Delivery
from memory_search.models import Session, Source
from samovar.core import people, tokens
from samovar.core.audit import audit
from samovar.core.errors import Conflict
from samovar.core.identity import caller_for_token, caller_for_user
from samovar.core.models import AuditEvent, Membership, Token, User
from samovar.core.storage import search
from tests.console.browser import chromium, fill, follow, press, sees, tab
from tests.console.forms import form_of
from tests.console.world import MARKUP

TRAIL, LOG = "/admin/core/auditevent/", "/admin/capabilities/callrecord/"


def laptop_of(user, by, name="laptop"):
    """A token that has made one call."""
    token, secret = tokens.create_token(name, ["capability:*"], user=user, by=by)
    assert calls.invoke(caller_for_token(secret), "capability.ping", {}, door="rest").ok
    return token


def found(client, path, **query):
    return list(client.get(path, query).context["cl"].result_list)


def results(client, path, **query):
    return client.get(f"/api/v1/{path}/", query).json()["results"]


def test_a_later_token_of_the_same_name_gets_none_of_the_calls(member, operator, as_root):
    earlier = laptop_of(member("ann"), operator)
    tokens.revoke_token("laptop", by=operator)
    later = laptop_of(member("wei"), operator)

    assert f"?token={later.pk}" in as_root.get(f"/admin/core/token/{later.pk}/change/").text
    assert [call.username for call in found(as_root, LOG, token=later.pk)] == ["wei"]
    assert [call.token_id for call in found(as_root, LOG, q="ann")] == [earlier.pk]
    assert [call.username for call in found(as_root, LOG, q="laptop")] == ["wei", "ann"]
    assert found(as_root, LOG, token="x") == found(as_root, LOG, q="nobody") == []
    [row] = results(as_root, "calls", tokenId=earlier.pk)
    assert (row["username"], row["tokenName"], row["outcomeText"]) == ("ann", "laptop", "succeeded")
    assert "has been removed or revoked" in as_root.get(row["links"]["token"], follow=True).text
    assert as_root.get(row["links"]["target"]).status_code == 200


def test_a_tokens_name_is_unique_for_each_user(member, operator):
    ann, wei = member("ann"), member("wei")
    made = [tokens.create_token("laptop", ["memory:read"], user=user, by=operator)[0] for user in (ann, wei, None)]
    for user in (ann, None):
        with pytest.raises(Conflict, match="exists"):
            tokens.create_token("laptop", ["memory:read"], user=user, by=operator)

    with pytest.raises(Conflict, match="ann/laptop, wei/laptop, /laptop"):
        tokens.revoke_token("laptop", by=operator)
    assert [tokens.find_token(name, by=operator) for name in ("ann/laptop", "wei/laptop", "/laptop")] == made
    assert tokens.find_token("laptop", by=caller_for_user(wei, made[0].tenant)) == made[1]


def test_a_row_keeps_the_names_of_its_time_and_is_found_by_each(member, operator, api, as_root, monkeypatch):
    ann, wei = member("ann", role="admin"), member("wei")
    script = api("admin", user=ann)
    assert script.put(f"/api/v1/members/{wei.memberships.get().pk}/", {"role": "admin"}).status_code == 200
    User.objects.filter(pk=ann.pk).update(username="anna")
    tokens.revoke_token(script.token, by=operator)
    monkeypatch.setattr(search, "NEWEST", 1)

    [row] = results(as_root, "audit", username="ann")
    assert (row["tokenName"], row["targetName"]) == (script.token.name, "wei")
    assert (row["action"], row["actionText"]) == ("member.role_set", "set a member's role")
    assert row["changes"] == [{"field": "role", "old": "member", "new": "admin"}]
    assert as_root.get(row["links"]["user"]).url.endswith(f"/membership/{ann.memberships.get().pk}/change/")
    for term in ("ann", "anna", "wei", script.token.name, f"token:{script.token.pk}", "Set a member's role"):
        assert row["id"] in [event.pk for event in found(as_root, TRAIL, q=term)], term
        assert row in results(as_root, "audit", q=term), term


def test_the_trail_names_a_task_and_a_sender_and_keeps_routine_for_a_search(world, as_admin):
    delivery = Delivery.objects.filter(tenant=world.tenant).first()
    delivery.sender = "passer-by"
    settle(delivery, Delivery.Outcome.IGNORED, Delivery.Reason.NOT_FOR_THE_BOT)
    agent = replace(world.by, client="token:task-77-0f3a", user_id=None, username="")
    audit(calllog.INVOKED, world.tenant, by=agent, capability="gitea.reply", taskId=77)

    plain = as_admin.get(TRAIL).text
    assert "task 77</a>" in plain and "task-77-0f3a" not in plain and "passer-by" not in plain
    assert "(passer-by)" in as_admin.get(TRAIL, {"q": "passer-by"}).text


def test_a_search_is_paged_to_its_end(member, operator, as_root):
    ann = member("ann")
    by = caller_for_user(ann, ann.memberships.get().tenant)
    for number in range(60):
        tokens.create_token(f"t{number}", ["memory:read"], user=ann, by=by)
    everything = list(AuditEvent.objects.order_by("-pk").values_list("pk", flat=True))

    assert [event.pk for page in (1, 2, 3) for event in found(as_root, TRAIL, q="ann", p=page)] == everything
    pages = [as_root.get("/api/v1/audit/?q=ann&limit=25").json()]
    while pages[-1]["next"]:
        pages.append(as_root.get(pages[-1]["next"]).json())
    assert [row["id"] for page in pages for row in page["results"]] == everything
    assert as_root.get(pages[-1]["previous"]).json()["results"] == pages[-2]["results"]


def test_every_row_opens_and_its_links_stay_in_the_tenant(world, as_admin, member):
    stranger = member("zebra", tenant="other")
    one_of_each = {event.action: event for event in AuditEvent.objects.filter(tenant=world.tenant)}
    links = set()
    for event in one_of_each.values():
        shown = as_admin.get(f"{TRAIL}{event.pk}/change/").text
        assert "{&#x27;" not in shown and "{&quot;" not in shown, event.action
        links.update(re.findall(r'href="([^"]*\?open=[^"]*)"', shown))

    assert len(links) > 5 and all(as_admin.get(link).status_code == 302 for link in links)
    for label in (f"user:{stranger.pk}", f"membership:{stranger.memberships.get().pk}"):
        assert "zebra" not in as_admin.get(TRAIL, {"open": label}, follow=True).text
    assert as_admin.get(TRAIL, {"open": "nothing:1"}).status_code == 404
    as_admin.force_login(world.member)
    assert as_admin.get(TRAIL, {"open": f"user:{world.admin.pk}"}).status_code == 403


def test_a_secret_that_changes_is_recorded_without_its_value(world, as_admin):
    upstream = world.rows[Upstream]
    actions.prepare(upstream, url=f"{world.server.url}/hunter2", secrets={"X-Key": "hunter3"}, by=world.by)
    actions.save(upstream, by=world.by)

    [row] = results(as_admin, "audit", action="upstream.changed")
    assert {"url", "credentials"} == {change["field"] for change in row["changes"] if change.get("hidden")}
    assert "hunter" not in str(row)


def test_rows_from_before_the_upgrade_find_their_people(member, operator, tenant):
    expected = []
    for name in ("ann", "wei"):
        token = laptop_of(member(name), operator)
        AuditEvent.objects.create(tenant=tenant, action="capability.invoked", actor="token:laptop")
        tokens.revoke_token(token, by=operator)
        expected.append((name, token.pk))
    CallRecord.objects.update(username="", token_id=None)

    for name in (
        "samovar.core.migrations.0014_find_people_in_the_trail",
        "capabilities.migrations.0011_find_people_in_the_log",
    ):
        import_module(name).find_people(apps, connection.schema_editor())

    for rows in (CallRecord.objects.all(), AuditEvent.objects.filter(actor="token:laptop")):
        assert list(rows.order_by("pk").values_list("username", "token_id")) == expected


def test_what_changes_nothing_says_so_and_is_not_audited(world, as_root):
    def at(row):
        return f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/change/"

    def unchanged(path, field, **more):
        return path, form_of(as_root.get(path), field) | more

    upstream, session, source = (world.rows[model] for model in (Upstream, Session, Source))
    as_root.post(*unchanged(at(session), "audiences", action="share"))  # From now on it does not follow its folder.
    as_root.post(*unchanged(at(world.rows[AgentProfile]), "name"))
    index, recorded = "/admin/memory_search/session/index/", AuditEvent.objects.count()
    holder = f"group:{world.rows[Group].pk}"
    for path, form in [
        unchanged(at(world.rows[Membership]), "role"),
        unchanged(at(world.member), "username"),
        unchanged(at(world.rows[Group]), "name"),
        unchanged(at(world.rows[AgentProfile]), "name"),
        unchanged(at(session), "audiences", action="share"),
        ("/admin/capabilities/grant/add/", {"capability": world.tool.code, "holder": holder}),
        (at(upstream), {"enable": ""}),
        (at(upstream), {"adjust": ""}),
        (at(upstream), {"accept": f"{world.tool.pk}:{world.tool.offered_digest}"}),
        (index, {"action": "share", "source": source.pk}),
        (index, {"action": "add", "add-path": source.path}),
        (index, {"action": "move"}),
        ("/admin/memory_search/widening/add/", {"project": world.project.pk}),
    ]:
        said = [str(message) for message in as_root.post(path, form, follow=True).context["messages"]]
        assert said == ["Nothing was changed: it was so already."], (path, form)
    assert AuditEvent.objects.count() == recorded


def test_a_call_that_waits_for_approval_is_not_charted_as_succeeded(world, as_admin):
    assert list(CallRecord.objects.values_list("outcome", flat=True)) == ["PENDING_APPROVAL"]
    [chart] = [each for each in as_admin.get("/api/v1/overview/").json()["charts"] if each["key"] == "calls"]
    assert {each["name"]: sum(each["byDay"].values()) for each in chart["series"]} == {
        "succeeded": 0,
        "failed": 0,
        "sent for approval": 1,
    }


@pytest.mark.needs("chromium")
def test_an_admin_finds_who_did_it_in_plain_words_and_their_own_zone(live_server, world, client, member):
    member("ann", tenant="other")
    expired = laptop_of(world.member, world.by, name=MARKUP)
    grant(world.tool.code, expired, by=world.by)
    Token.objects.filter(pk=expired.pk).update(expires_at=timezone.now() - timedelta(days=1))
    laptop_of(left := member("lee"), world.by)
    people.change_user(left, {"is_active": False}, by=world.by)
    script = caller_for_token(tokens.create_token("script", ["admin"], user=world.admin, by=world.by)[1])
    actions.adjust(world.tool, risk="LOW", by=script)
    calls.invoke(script, "capability.absent", {}, door="rest")
    called_at = CallRecord.objects.latest("pk").created_at + timedelta(hours=8)
    upstream, approval, given = world.rows[Upstream], world.rows[Approval], Grant.objects.latest("pk")
    client.force_login(world.admin)
    cookie = {"name": "samovar_session", "value": client.session.session_key, "url": live_server.url}

    def row(text):
        return page.locator("#result_list tbody tr", has_text=text).first

    with chromium() as browser, tab(browser, live_server.url, timezone_id="Asia/Shanghai") as page:
        page.context.add_cookies([cookie])
        page.goto(TRAIL)
        fill(page, q="script")
        page.keyboard.press("Enter")
        page.wait_for_url(re.compile("q=script"))
        words = "ann.*script.*set a tool's risk.*upstream.tool_adjusted.*ci.deploy.*Risk: high risk → low risk"
        expect(row("ci.deploy")).to_contain_text(re.compile(words, re.S))
        follow(page, "ann", "#result_list")
        page.locator("[name=role]").select_option("member")
        press(page, "Save")
        sees(page, "ann is the last admin of default")
        follow(page, "No, go back")
        expect(page.locator("[name=role]")).to_have_value("admin")

        page.goto(LOG)
        expect(row("script")).to_contain_text(f"{called_at:%F %T} CST")
        expect(row("script")).to_contain_text("no such tool CAPABILITY_NOT_FOUND")
        expect(row("wei")).to_contain_text(MARKUP)
        page.goto("/admin/memory_search/session/search/?query=rounded")
        expect(page.locator(".m-hit time").first).to_contain_text("CST")

        page.goto("/admin/core/token/")
        expect(row("wei")).to_contain_text("expired")
        expect(row("lee")).to_contain_text("its user is switched off")
        page.goto("/admin/core/membership/")
        expect(row("lee")).to_contain_text("switched off")
        page.goto(f"/admin/capabilities/grant/{given.pk}/change/")
        sees(page, "(wei, expired)")
        page.goto(f"/admin/capabilities/approval/{approval.pk}/change/")
        expect(page.locator("#arguments")).to_contain_text(re.compile(r'branch\s*"main"'))

        page.goto("/admin/capabilities/group/add/")
        fill(page, name="two words")
        press(page, "Save")
        sees(page, "Use only letters, digits, - and _.")

        stale = page.context.new_page()
        for each in (page, stale):
            each.goto(f"/admin/capabilities/upstream/{upstream.pk}/change/")
        press(page, "Disable")
        sees(page, "Its tools are no longer served.")
        press(stale, "Disable")
        sees(stale, "Nothing was changed")
        assert stale.goto("/admin/t/other/core/membership/").status == 403
        sees(stale, "Your role does not allow this.", "body")
