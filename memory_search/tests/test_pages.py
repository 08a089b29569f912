import re
from html import unescape
from unittest.mock import Mock

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memory_search import tasks
from memory_search.archive import transcripts
from memory_search.archive.receive import receive
from memory_search.archive.transcripts import transcript_url
from memory_search.client.protocol import Push
from memory_search.events import USER, Batch, Event, hash_cursor
from memory_search.links import transcript
from memory_search.models import Session, Source, Widening
from memory_search.readers.logs import open_log
from memory_search.tests.logs import T0, claude_log, codex_log
from samovar.core import crosslinks
from samovar.core.identity import caller_for_user
from samovar.core.models import AgentLog, AuditEvent
from samovar.core.people import find_tenant

SEARCH, INDEX, LIST = (f"/admin/memory_search/session/{name}" for name in ("search/", "index/", ""))
RECALL = "/admin/memory_search/widening/"
MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def signed_in(client, member):
    def as_user(name, **options):
        client.force_login(member(name, **options))
        return client

    return as_user


def test_a_hit_opens_its_transcript_at_the_anchor_and_markup_stays_text(run, logs, signed_in):
    texts = [MARKUP, *(f"filler {n}" for n in range(300)), f"{MARKUP} 加上幂等键", *["filler"] * 100]
    run("sessions", "add", claude_log(logs, "long", *texts), "--share", "tenant")
    ann = signed_in("ann")
    found = ann.get(SEARCH, {"query": "幂等键"}).text
    assert ("<mark>幂等键</mark>" in found, "<img src=x" in found) == (True, False)
    link = unescape(re.search(r'class="m-hit[^"]*" href="([^"]+)"', found)[1])
    page = ann.get(link).text
    assert link.endswith("#e301")
    assert re.search(r'id="e301" class="m-event m-asked.*?<mark>幂等键</mark>', page, re.DOTALL)
    assert (page.count("<article"), "<img src=x" in page, 'rel="prev"' in page) == (101, False, True)
    assert "<img src=x" not in ann.get(LIST).text


def test_a_transcript_costs_the_same_in_a_session_of_50_000_events(tenant, member, signed_in, monkeypatch):
    ann, costs = signed_in("ann"), []
    monkeypatch.setattr(transcripts, "unpack_events", unpack := Mock(wraps=transcripts.unpack_events))
    for length in (500, 50_000):
        batches, cursor = [], b""
        for start in range(0, length, 250):
            events = [Event(seq, USER, T0 + seq, f"event {seq}. " + "x" * 150) for seq in range(start, start + 250)]
            follows, cursor = hash_cursor(cursor), b"%d" % start
            batches.append(Batch("codex", str(length), follows, cursor, events=events, last_seq=events[-1].seq))
        receive(Push(batches), by=caller_for_user(member("ann"), tenant))
        page = transcript_url(Session.objects.get(event_count=length).pk)
        ann.get(page)
        for seq in (0, length // 2, length - 1):
            unpack.reset_mock()
            with CaptureQueriesContext(connection) as queries:
                text = ann.get(page, {"seq": seq}).text
            assert f"event {seq}." in text.partition(f'id="e{seq}" class="m-event m-asked')[2].partition("</article")[0]
            costs.append((len(queries), unpack.call_count, text.count("<article")))
    assert costs[:3] == costs[3:]
    assert [chunks for _, chunks, _ in costs[3:]] == [1, 2, 1]


def test_the_script_gets_the_results_alone_and_faults_are_named(run, logs, signed_in):
    run("sessions", "add", claude_log(logs, "a", "the callbacks were fixed"), "--share", "tenant")
    ann = signed_in("ann")

    def results(**asked):
        return ann.get(SEARCH, asked, headers={"X-Results-Only": "1"}).text

    assert "mode=ranked" in results(query="fix the zebra")
    ranked = results(query="fix the callback", mode="ranked")
    assert ("<mark>callbacks</mark>" in ranked, "<html" in ranked) == (True, False)
    assert "From: Enter a date" in results(query="x", since="1/2/26")
    assert "There is no session" in results(query="x", session="nope")


def test_pages_follow_the_one_rule_and_an_owner_shares_and_forgets(tenant, logs, signed_in, member):
    batches = list(open_log(claude_log(logs, "mine", "my own thought")).batches({}))
    receive(Push(batches), by=caller_for_user(member("ann"), tenant))
    page = transcript_url(Session.objects.get().pk)

    def sees(client):
        shown = ["thought" in client.get(url).text for url in (LIST, f"{SEARCH}?query=own")]
        return {*shown, client.get(page).status_code == 200}

    assert sees(signed_in("bob", role="admin")) == {False}
    assert sees(signed_in("ann")) == {True}
    refused = signed_in("ann").post(page, {"action": "share", "audiences": ["repository"]})
    assert "no connected repository" in refused.context["form"].errors["repository"][0]
    signed_in("ann").post(page, {"action": "share", "audiences": ["tenant"]})
    assert (sees(signed_in("cy")), sees(signed_in("eve", role="admin", tenant="other"))) == ({True}, {False})
    signed_in("cy").post(page, {"action": "remove"})
    assert Session.objects.exists()
    signed_in("ann").post(page, {"action": "remove"})
    assert not Session.objects.exists()


def test_the_bots_transcript_links_to_its_task_and_issue(tenant, project, settings, signed_in, monkeypatch):
    path, url = codex_log(settings.CODEX_HOME, "t1", "hello"), "https://git.example.com/acme/shop/issues/7"
    about = {"thread_id": "t1", "host": settings.HOST_ID, "path": path, "url": url}
    AgentLog.objects.create(tenant=tenant, project=project("acme/shop"), **about)
    tasks.sweep()
    task = [lambda thread, caller: [crosslinks.Link("task", "Task 5", f"/tasks/{thread}")]]
    monkeypatch.setitem(crosslinks._PROVIDERS, "thread", [transcript, *task])
    page = signed_in("ann", role="admin").get(transcript_url(Session.objects.get().pk)).text
    assert ('<a href="/tasks/t1">Task 5</a>' in page, f'href="{url}"' in page) == (True, True)


def test_the_operator_adds_a_folder_and_an_admin_reindexes(logs, signed_in, admin_user, client):
    add = {"action": "add", "add-path": logs}
    client.force_login(admin_user)
    refused = client.post(INDEX, add).text
    assert ("no session logs" in refused, f'value="{logs}"' in refused) == (True, True)
    claude_log(logs, "a", "word")
    assert signed_in("bob", role="admin").post(INDEX, add).status_code == 403
    client.force_login(admin_user)
    assert "Waiting to be read" in client.post(INDEX, add, follow=True).text
    tasks.sweep()
    assert (">Complete<" in client.get(INDEX).text, str(logs) in signed_in("ann").get(INDEX).text) == (True, False)
    reindexed = [signed_in(name, role=name).post(INDEX, {"action": "reindex"}) for name in ("member", "admin")]
    assert [response.status_code for response in reindexed] == [403, 302]
    client.force_login(admin_user)
    client.post(INDEX, {"action": "remove", "source": Source.objects.get().pk})
    assert not Session.objects.exists()


def test_a_transcript_chooses_its_tenant_and_a_form_stays_in_its_own(run, logs, admin_client):
    run("sessions", "add", claude_log(logs, "a", "word"), "--tenant", "other")
    shown_first = admin_client.get(INDEX).text
    transcript = admin_client.get(transcript_url(Session.objects.get().pk)).text
    assert "<mark>word</mark>" in admin_client.get(SEARCH, {"query": "word", "session": "claude-code:a"}).text
    for text, tenant in ((shown_first, "default"), (transcript, "other"), (admin_client.get(INDEX).text, "other")):
        acting = [form for form in text.split("<form")[1:] if 'name="action"' in form.partition("</form>")[0]]
        assert {f'name="_tenant" value="{tenant}"' in form for form in acting} == {True}
    admin_client.post(INDEX, {"action": "reindex", "_tenant": "default"})
    assert AuditEvent.objects.get(action="memory.reindexed").tenant.slug == "default"


def test_recall_is_widened_within_one_tenant_and_audited_as_over_rest(project, admin_client):
    shop, vault = project("acme/shop"), project("acme/vault")
    foreign = project("x/y", find_tenant("other", create=True))
    for reaches in (foreign, shop):
        refused = admin_client.post(f"{RECALL}add/", {"project": shop.pk, "reaches": reaches.pk})
        assert (list(refused.context["form"].errors), "x/y" in refused.text) == (["reaches"], False)
    for reaches in (vault.pk, vault.pk, "", ""):
        admin_client.post(f"{RECALL}add/", {"project": shop.pk, "reaches": reaches})
    first, second = Widening.objects.order_by("pk")
    assert (str(first), str(second)) == ("acme/shop → acme/vault", "acme/shop → default")
    assert admin_client.get(f"{RECALL}{first.pk}/change/").status_code == 200
    admin_client.post(f"{RECALL}{first.pk}/delete/", {"post": "yes"})
    admin_client.post(RECALL, {"action": "delete_selected", "_selected_action": second.pk, "post": "yes"})
    audited = AuditEvent.objects.filter(target__startswith="widening:").order_by("pk").values_list("action", flat=True)
    assert (list(audited), Widening.objects.count()) == (["memory.widened"] * 2 + ["memory.narrowed"] * 2, 0)


def test_pages_take_a_fixed_number_of_queries(run, logs, signed_in, project):
    project("acme/shop")
    ann, counts = signed_in("ann"), []
    for sessions in (2, 12):
        for n in range(sessions):
            codex_log(logs, f"t{n}", "word", remote="https://git.example.com/acme/shop")
        run("sessions", "add", logs)
        with CaptureQueriesContext(connection) as queries:
            assert [ann.get(url).status_code for url in (LIST, f"{SEARCH}?query=word", INDEX)] == [200] * 3
        counts.append(len(queries))
    assert counts[0] == counts[1]
