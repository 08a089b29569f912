"""Every page and REST route of session search, tried by those whose rows these are not."""

import pytest
from rest_framework.test import APIClient

from memory_search import tasks
from memory_search.archive import sharing
from memory_search.archive.receive import receive
from memory_search.archive.transcripts import transcript_url
from memory_search.client.protocol import Push
from memory_search.models import Archive, Chunk, Forgotten, Session, Source, Widening
from memory_search.readers.logs import open_log
from memory_search.tests.logs import claude_log
from samovar.core.identity import caller_for_user

PAGES, RECALL, REST = "/admin/memory_search/session/", "/admin/memory_search/widening/", "/api/v1/memory/"


def rows():
    return [list(model.objects.order_by("pk").values()) for model in (Session, Chunk, Forgotten, Source, Widening)]


@pytest.fixture
def furnished(run, tenant, operator, member, project, logs, tmp_path):
    """What only its owner or an admin may see is marked "zebra", and what the tenant shares "tapir"."""
    run("sessions", "add", claude_log(logs / "zebra", "team", "word tapir").parent, "--share", "tenant")
    private = claude_log(tmp_path / "laptop", "private", "word zebra")
    receive(Push(list(open_log(private).batches({}))), by=caller_for_user(member("ann"), tenant))
    sharing.widen(project("acme/shop"), project("acme/vault"), by=operator)
    tasks.sweep()


@pytest.fixture(params=["member", "another tenant's admin", "a member who is an admin elsewhere"])
def outsider(request, furnished, member):
    """Signed in, with this tenant as their choice whether or not they may have it."""
    if "admin" in request.param:
        user = member("eve", role="admin", tenant="other")
    if "member" in request.param:
        user = member("eve")
    client = APIClient()
    client.force_login(user)
    session = client.session
    session["tenant"] = Source.objects.get().tenant_id
    session.save()
    client.is_member = "member" in request.param
    return client


def test_an_outsider_reads_only_what_is_shared_with_them(outsider):
    recall = Widening.objects.get().pk
    team, private = (transcript_url(Session.objects.get(native_id=name).pk) for name in ("team", "private"))
    of_sessions = [PAGES, f"{PAGES}search/?query=word", team]
    of_sessions += [f"{REST}{route}" for route in ("search/?query=word", "sessions/", "sessions/team/")]
    of_recall = [RECALL, f"{RECALL}add/", *(f"{RECALL}{recall}/{each}/" for each in ("change", "delete", "history"))]
    of_recall += [f"{REST}widenings/"]
    others = [private, f"{PAGES}index/", f"{PAGES}search/?query=word&session=private"]
    others += [f"{REST}{route}" for route in ("status/", "sources/", "sessions/private/")]
    texts = {path: outsider.get(path).text for path in [*of_sessions, *of_recall, *others]}
    assert [path for path in texts if "zebra" in texts[path]] == []
    assert [path for path in texts if "tapir" in texts[path]] == (of_sessions if outsider.is_member else [])
    assert [path for path in of_recall if "acme/" in texts[path]] == []


def test_an_outsider_changes_nothing(outsider, logs, tmp_path):
    recall, source, before = Widening.objects.get(), Source.objects.get(), rows()
    folder, elsewhere = claude_log(logs / "new", "new", "word").parent, tmp_path / "moved.db"
    for session in Session.objects.all():
        for action in ("share", "remove"):
            assert outsider.post(transcript_url(session.pk), {"action": action}, "multipart").status_code in (403, 404)
        route = f"{REST}sessions/{session.native_id}/"
        assert outsider.post(f"{route}share/", {"sharedWith": []}, "json").status_code in (403, 404)
        assert outsider.delete(route).status_code in (403, 404)
    everything = {"source": source.pk, "add-path": folder, "move-path": elsewhere, "project": recall.reaches_id}
    everything |= {"_selected_action": recall.pk, "post": "yes"}
    for path, action in [
        *((f"{PAGES}index/", action) for action in ("add", "move", "remove", "reindex")),
        *(
            (f"{RECALL}{page}", "delete_selected")
            for page in ("", "add/", f"{recall.pk}/change/", f"{recall.pk}/delete/")
        ),
    ]:
        for shown_in in ("", "default"):
            outsider.post(path, everything | {"action": action, "_tenant": shown_in}, "multipart")
    for route, path in (("sources/", folder), ("db-path/", elsewhere), ("widenings/", ""), ("reindex/", "")):
        outsider.post(f"{REST}{route}", {"path": str(path), "project": "acme/vault", "reaches": None}, "json")
    for route in (f"sources/{source.pk}/", f"widenings/{recall.pk}/"):
        assert outsider.delete(f"{REST}{route}").status_code in (403, 404)
    assert (rows(), Archive.objects.get(tenant=source.tenant_id).reindexed, elsewhere.exists()) == (before, 0, False)
