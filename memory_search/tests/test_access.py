"""One rule for search in both modes, transcripts, lists and memory.read, on every host."""

import os
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from django.core.management import CommandError
from django.utils import timezone

from capabilities.calls import invoke
from memory_search import tasks
from memory_search.archive import collect
from memory_search.archive.receive import receive
from memory_search.capabilities import OUTPUT_BUDGET
from memory_search.client.protocol import Push
from memory_search.indexing import files, sync
from memory_search.models import Session, Source
from memory_search.readers.logs import Cursor, open_log
from memory_search.search.local import LocalRemote
from memory_search.tests.logs import (
    T0,
    append,
    claude_log,
    codex,
    codex_log,
    codex_message,
    dsh_header,
    dsh_message,
    write,
)
from samovar.core.crosslinks import links_for
from samovar.core.errors import Forbidden, NotFound
from samovar.core.identity import Binding, Caller, caller_for_user
from samovar.core.models import AgentLog, User, Worker
from samovar.core.people import find_tenant

SESSIONS = ["bot-shop", "bot-vault", "bot-foreign", "folder", "laptop"]


def agent_of(project, task=99):
    rights = frozenset({"memory:read", "memory:write", "capability:*"})
    return Caller("task", project.tenant_id, project.tenant.slug, rights, binding=Binding(project.pk, 1, task))


@pytest.fixture
def bot_log(settings):
    def announce(project, thread, *texts, task=1, host=settings.HOST_ID):
        path = codex_log(settings.CODEX_HOME / "sessions", thread, *texts)
        url = f"https://git.example.com/{project.name}/issues/7"
        labels = {"repository": project.name, "number": 7, "taskId": task, "pullRequestUrl": f"{url}/pull"}
        about = {"thread_id": thread, "host": host, "path": path, "title": "Charged twice", "url": url}
        return AgentLog.objects.create(tenant=project.tenant, project=project, labels=labels, **about)

    return announce


@pytest.fixture
def world(run, tenant, member, project, bot_log, logs, tmp_path):
    shop, vault = project("acme/shop"), project("acme/vault")
    foreign = project("acme/shop", of=find_tenant("other", create=True))
    for each, thread in {shop: "bot-shop", vault: "bot-vault", foreign: "bot-foreign"}.items():
        bot_log(each, thread, f"payment in {thread}")
    remote = "git@git.example.com:acme/shop.git"
    run("sessions", "add", codex_log(logs, "folder", "payment in a folder", remote=remote), "--share", "tenant")
    people = {
        name: caller_for_user(member(name, role), tenant) for name, role in {"ann": "member", "bob": "admin"}.items()
    }
    laptop = codex_log(tmp_path / "laptop", "laptop", "payment on a laptop", remote=remote)
    receive(Push(list(open_log(laptop).batches({}))), by=people["ann"])
    tasks.sweep()
    return people | {"shop": agent_of(shop), "vault": agent_of(vault), "foreign": agent_of(foreign)}


def seen_by(caller):
    """What each door shows, which must be the same."""
    remote = LocalRemote(caller)

    def opens(name):
        try:
            return remote.transcript(name, {})
        except NotFound:
            return None

    doors = [
        *(
            {hit.session_id for hit in remote.search({"query": "payment", "mode": mode}).hits}
            for mode in ("literal", "ranked")
        ),
        {hit["sessionId"] for hit in invoke(caller, "memory.search", {"query": "payments"}).data["hits"]},
        {name for name in SESSIONS if invoke(caller, "memory.read", {"sessionId": name}).ok},
        set(filter(opens, SESSIONS)),
        {session.id for session in remote.sessions({"limit": 50})},
    ]
    assert all(door == doors[0] for door in doors), doors
    return doors[0]


def test_who_sees_what(world, operator):
    team = {"bot-shop", "bot-vault", "folder"}
    assert {name: seen_by(caller) for name, caller in world.items()} == {
        "ann": {"folder", "laptop"},
        "bob": team,
        "shop": {"bot-shop"},
        "vault": {"bot-vault"},
        "foreign": {"bot-foreign"},
    }
    assert seen_by(operator) == team


def test_an_owner_shares_with_people_or_with_a_repository_and_withdraws(world):
    ann = LocalRemote(world["ann"])
    for audiences, seeing in [(["tenant"], ["bob"]), (["repository"], ["shop"]), ([], [])]:
        ann.share("laptop", audiences, "")
        assert [name for name in ("bob", "shop", "vault", "foreign") if "laptop" in seen_by(world[name])] == seeing
    ann.share("laptop", ["repository"], "acme/vault")
    assert ["laptop" in seen_by(world[name]) for name in ("shop", "vault")] == [False, True]


@pytest.mark.parametrize(("name", "session"), [("bob", "laptop"), ("ann", "folder"), ("shop", "bot-shop")])
def test_nobody_shares_what_is_not_theirs(world, name, session):
    with pytest.raises(Forbidden):
        LocalRemote(world[name]).share(session, ["tenant"], "")


def test_an_admin_may_remove_any_session_and_a_member_their_own(world):
    with pytest.raises(Forbidden):
        LocalRemote(world["ann"]).remove("folder")
    LocalRemote(world["bob"]).remove("laptop")
    assert "laptop" not in seen_by(world["ann"])


def test_an_admin_widens_recall_one_way_and_never_to_a_laptop(world, run, api):
    route, asked = "/api/v1/memory/widenings/", {"project": "acme/vault", "reaches": "acme/shop"}
    assert [api(scope).post(route, asked).status_code for scope in ("memory:write", "admin")] == [403, 201]
    assert (seen_by(world["vault"]), seen_by(world["shop"])) == ({"bot-vault", "bot-shop"}, {"bot-shop"})
    run("sessions", "widen", "acme/vault", "tenant")
    assert seen_by(world["vault"]) == {"bot-vault", "bot-shop", "folder"}
    run("sessions", "widen", "acme/vault", "none")
    assert seen_by(world["vault"]) == {"bot-vault"}


def test_a_repository_that_is_connected_later_gets_its_sessions(run, logs, project):
    codex_log(logs, "folder", "payment", remote="https://git.example.com/acme/shop")
    run("sessions", "add", logs, "--share", "tenant,repository")
    assert seen_by(agent_of(project("acme/shop"))) == {"folder"}


def test_others_matches_never_crowd_out_or_reorder_ones_own(run, logs, project, bot_log):
    shop = project("acme/shop")
    bot_log(shop, "bot-shop", "payment retry", "payment")
    tasks.sweep()
    before = [LocalRemote(agent_of(shop)).search({"query": "payment", "mode": mode}) for mode in ("literal", "ranked")]
    claude_log(logs, "noisy", *["payment"] * 2500, time=T0 + 10**9)
    for tenant in ("default", "other"):
        run("sessions", "add", logs, "--tenant", tenant)
    assert [
        LocalRemote(agent_of(shop)).search({"query": "payment", "mode": m}) for m in ("literal", "ranked")
    ] == before
    assert ([len(result.hits) for result in before], run.hits("retry", "--tenant", "other")) == ([2, 2], [])


def test_the_bots_turns_are_indexed_and_tied_to_their_issue(project, bot_log, operator, logs):
    shop = project("acme/shop")
    log = bot_log(shop, "thread-1", "the callback fires twice", "<samovar_context>twice as a pointer", task=5)
    bot_log(shop, "thread-2", "twice, on another machine", host="elsewhere")
    append(type(logs)(log.path), [codex_message("<samovar_context>twice more</samovar_context>")])
    tasks.sweep()
    append(type(logs)(log.path), [codex_message("An idempotency key stops it.", "assistant")])
    log.labels["pullRequestUrl"] = "https://git.example.com/acme/shop/pulls/8"
    log.save()
    tasks.sweep()
    (hit,) = invoke(agent_of(shop), "memory.search", {"query": "idempotent?  idempotency"}).data["hits"]
    assert (hit["title"], hit["url"], hit["pullRequestUrl"]) == ("Charged twice", log.url, log.labels["pullRequestUrl"])
    assert len(invoke(agent_of(shop), "memory.search", {"query": "twice", "role": "user"}).data["hits"]) == 1
    assert invoke(agent_of(shop, task=5), "memory.search", {"query": "twice"}).data["hits"] == []
    assert [link.kind for link in links_for("thread", "thread-1", operator)] == ["transcript"]
    assert links_for("thread", "thread-1", agent_of(project("acme/vault"))) == []


def test_recall_stays_within_its_budget_and_needs_its_scope(run, logs, operator):
    for n in range(12):
        claude_log(logs, f"session-{n}", *[f"{'payment ' * 3000}{n} {m}" for m in range(4)], "short")
    run("sessions", "add", logs)
    found = invoke(operator, "memory.search", {"query": "payment", "limit": 30}).data
    assert (len(found["hits"]), "untrusted" in found["notice"]) == (30, True)
    assert sum(len(hit["snippet"] + hit["title"]) for hit in found["hits"]) <= OUTPUT_BUDGET
    events = invoke(operator, "memory.read", {"sessionId": "session-3"}).data["events"]
    assert OUTPUT_BUDGET - 10 < sum(len(event["text"]) for event in events) <= OUTPUT_BUDGET
    assert [event["textTruncated"] for event in events] == [True] * 4 + [False]
    assert not invoke(replace(operator, scopes=frozenset({"capability:*"})), "memory.search", {"query": "payment"}).ok


def test_a_host_that_lags_says_so_and_shows_nothing_that_was_withdrawn(world, run, settings, tmp_path, monkeypatch):
    first = settings.HOME, settings.HOST_ID
    LocalRemote(world["ann"]).share("laptop", ["tenant"], "")
    settings.HOME, settings.HOST_ID = tmp_path / "second", "second"
    with monkeypatch.context() as frozen:
        frozen.setattr(sync, "catch_up", lambda *arguments, **options: False)
        assert LocalRemote(world["bob"]).search({"query": "payment"}).catching_up
        assert (run.status()["sessionsBehind"], run.status()["complete"]) == (4, False)
    tasks.sweep()
    assert seen_by(world["bob"]) == {"bot-shop", "bot-vault", "folder", "laptop"}
    assert [problem["kind"] for problem in run.status()["problems"]] == ["unfollowed"]

    second, (settings.HOME, settings.HOST_ID) = (settings.HOME, settings.HOST_ID), first
    LocalRemote(world["ann"]).share("laptop", [], "")
    run("sessions", "remove", "bot-vault")
    settings.HOME, settings.HOST_ID = second
    monkeypatch.setattr(sync, "catch_up", lambda *arguments, **options: False)
    assert seen_by(world["bob"]) == {"bot-shop", "folder"}


def test_a_log_folder_is_read_only_by_the_machine_that_has_it(run, logs, settings):
    run("sessions", "add", claude_log(logs, "one", "word").parent)
    claude_log(logs, "two", "word")
    here, settings.HOST_ID = settings.HOST_ID, "second"
    assert len(run.hits("word")) == 1
    settings.HOST_ID = here
    assert len(run.hits("word")) == 2


def test_the_operator_reads_a_pushed_session_only_as_its_owner(world, run):
    with pytest.raises(CommandError, match="no session"):
        run("sessions", "show", "laptop")
    assert run.texts("laptop", "--user", "ann") == ["payment on a laptop"]


def test_a_log_that_was_announced_long_ago_or_never_written(run, project, bot_log):
    shop = project("acme/shop")
    bot_log(shop, "bot-shop", "payment")
    AgentLog.objects.update(updated_at="2020-01-01T00:00Z")
    bot_log(shop, "unwritten").path.unlink()
    tasks.tidy(), tasks.sweep()
    assert (seen_by(agent_of(shop)), run.status()["complete"]) == ({"bot-shop"}, True)


def test_a_bots_unread_log_waits_only_while_its_host_lives(run, project, bot_log, settings):
    here, settings.HOST_ID = settings.HOST_ID, "retired"
    bot_log(project("acme/shop"), "bot-shop", "payment", host="retired")
    collect.scan()
    settings.HOST_ID = here
    Worker.objects.create(host="retired", queue="local", seen_at=timezone.now().replace(year=2096))
    assert run("sessions", "status").out.startswith("Still indexing")
    Worker.objects.update(seen_at="2020-01-01T00:00Z")
    assert run("sessions", "status").out.startswith("Complete")


def test_a_sweep_archives_the_last_turn_though_its_worker_is_stopping(project, bot_log, monkeypatch):
    bot_log(project("acme/shop"), "bot-shop", "payment", "fixed")
    (stopping := threading.Event()).set()
    for module in (collect, sync, tasks):
        monkeypatch.setattr(module, "stopping", stopping)
    tasks.sweep()
    assert Session.objects.get().event_count == 2


def test_a_deleted_tenant_leaves_no_index(run, logs):
    run("sessions", "add", claude_log(logs, "a", "word"), "--tenant", "other")
    file = files.find_path(find_tenant("other").pk)
    tasks.tidy()
    assert file.exists()
    find_tenant("other").delete()
    tasks.tidy()
    assert not file.exists()


def claude_child(folder, name, parent):
    return claude_log(folder, f"agent-{name}", f"word {name}", isSidechain=True, sessionId=parent)


def codex_child(folder, name, parent, fork=False):
    spawned = {"source": {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}}
    meta = codex("session_meta", id=name, cwd="/shop", forked_from_id=parent, **({} if fork else spawned))
    return write(folder / f"{name}.jsonl", [meta, codex_message(f"word {name}")])


def dsh_child(folder, name, parent, fork=False):
    header = dsh_header(name) | {"parentSession": parent} | ({} if fork else {"origin": "subagent"})
    return write(folder / name / "session.jsonl", [header, dsh_message(0, f"word {name}")])


@pytest.mark.parametrize("child", [claude_child, codex_child, dsh_child])
def test_sharing_and_removal_reach_every_subagent_and_no_fork(run, logs, member, child):
    member("ann")
    if child is claude_child:
        claude_log(logs, "main", "word main"), claude_log(logs, "fork", "word fork")
    else:
        child(logs, "main", "", fork=True), child(logs, "fork", "main", fork=True)
    prefix = "agent-" * (child is claude_child)

    def seen(*arguments):
        return {text.removeprefix("word ") for text in run.texts("word", *arguments)}

    child(logs, "early", "main"), child(logs, "deep", f"{prefix}early")
    run("sessions", "add", logs, "--share", "tenant")
    run("sessions", "share", "main", "none")
    assert seen("--user", "ann") == {"fork"}
    child(logs, "deeper", f"{prefix}late")
    seen()  # it is read before the subagent that started it
    child(logs, "late", "main")
    assert (seen("--user", "ann"), len(seen())) == ({"fork"}, 6)
    run("sessions", "add", logs, "--share", "none")
    run("sessions", "share", "main", "tenant")
    child(logs, "later", "main")
    assert seen("--user", "ann") == {"main", "early", "deep", "late", "deeper", "later"}
    run("sessions", "remove", "main")
    child(logs, "last", "main"), child(logs, "lowest", f"{prefix}last")
    assert (seen(), Session.objects.count()) == ({"fork"}, 1)


def test_a_child_that_an_earlier_release_archived_is_withdrawn_with_its_parent_and_never_deleted(run, logs, member):
    member("ann")
    codex_child(logs, "main", "", fork=True), codex_child(logs, "helper", "main")
    run("sessions", "add", logs, "--share", "tenant")
    cursor = Cursor.unpack(bytes(Session.objects.get(native_id="helper").cursor))
    Path(os.fsdecode(cursor.path)).unlink()
    cursor.first_record = 0
    Session.objects.filter(native_id="helper").update(part_of="", cursor=cursor.pack())
    run("sessions", "share", "main", "tenant")

    run("sessions", "remove", "main")

    assert (run.texts("word", "--user", "ann"), run.texts("word")) == ([], ["word helper"])


def test_nested_sources_share_alike(run, logs):
    log = claude_log(logs / "secret", "diary", "word")
    run("sessions", "add", log.parent)
    with pytest.raises(CommandError, match="cannot have a sharing of its own"):
        run("sessions", "add", logs, "--share", "tenant")
    run("sessions", "remove", "diary")
    for arguments in (("add", log), ("add", logs), ("remove", log)):
        run("sessions", *arguments)
        assert [each.shared_with_tenant for each in Session.objects.all()] == [False]
    with pytest.raises(CommandError, match="cannot have a sharing of its own"):
        run("sessions", "add", log.parent, "--share", "tenant")
    run("sessions", "add", logs, "--share", "tenant")
    assert [each.shared_with_tenant for each in (*Source.objects.all(), *Session.objects.all())] == [True] * 3


def test_a_folder_is_the_admins_until_it_is_shared_at_any_door(run, logs, member, api, client):
    member("ann")
    assert "Not shared" in run("sessions", "add", claude_log(logs, "one", "word").parent).err
    assert (run.texts("word"), run.texts("word", "--user", "ann")) == (["word"], [])
    added = api("operator").post("/api/v1/memory/sources/", {"path": str(logs), "sharedWith": ["tenant"]}, "json")
    assert (added.json()["sharedWith"], run.texts("word", "--user", "ann")) == (["tenant"], ["word"])
    client.force_login(User.objects.create(username="root", is_superuser=True))
    for action, texts in {"withdraw": [], "share": ["word"]}.items():
        client.post("/admin/memory_search/session/index/", {"action": action, "source": added.json()["id"]})
        assert run.texts("word", "--user", "ann") == texts
