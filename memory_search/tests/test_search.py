"""Search as people use it, and looking after the index."""

import pytest
from django.core.management import CommandError
from django.db import connection

from memory_search.archive.store import unpack_events
from memory_search.indexing import files, sync
from memory_search.models import Chunk, Session
from memory_search.readers import logs as reading
from memory_search.tests.logs import T0, append, claude, claude_log, codex_log

DAY = 86_400_000
SEARCH = "/api/v1/memory/search/"


@pytest.fixture
def added(run, logs, project):
    project("acme/shop")
    claude_log(logs, "older", "word asked", "word answered", cwd="/home/ann/my blog")
    codex_log(logs, "newer", "word later", remote="https://git.example.com/acme/shop.git", time=T0 + 2 * DAY)
    run("sessions", "add", logs)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "later answered asked"),
        ({"limit": 1}, "later"),
        ({"tool": "codex"}, "later"),
        ({"project": "ACME/shop"}, "later"),
        ({"project": "my blog"}, "answered asked"),
        ({"role": "assistant"}, "answered"),
        ({"session": "olde"}, "answered asked"),
        ({"since": "2026/5/29"}, "later"),
        ({"until": "2026-05-28"}, "answered asked"),
        ({"until": "2026-05-29T04:26:41+08:00"}, "asked"),
        ({"since": "1h"}, ""),
    ],
)
def test_filters_in_the_command_and_in_rest(added, run, api, filters, expected):
    options = [part for name, value in filters.items() for part in (f"--{name}", value)]
    printed = run.json("search", "word", *options)
    assert [hit["text"].split()[1] for hit in printed["hits"]] == expected.split()
    assert api("memory:read").get(SEARCH, {"query": "word", **filters}).json() == printed
    ranked = run.texts("words", "--mode", "ranked", *options)
    assert len(ranked) == len(expected.split())


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        ({"query": "x" * 2001}, "query_too_long"),
        ({"query": "x", "since": "01/02/2026"}, "invalid_date"),
        ({"query": "x", "mode": "fuzzy"}, "invalid_argument"),
        ({"query": "x", "session": "nope"}, "session_not_found"),
        ({}, "invalid_argument"),
    ],
)
def test_a_bad_question_names_its_fault(api, asked, code):
    assert api("memory:read").get(SEARCH, asked).json()["errorCode"] == code


def test_ranked_mode_needs_no_word_and_puts_the_best_session_first(run, logs):
    claude_log(
        logs, "fix", "Callbacks arrive twice", *[f"Fixed the duplicated payment callback, try {n}" for n in range(5)]
    )
    claude_log(logs, "zh", "支付回调重复了", "加上幂等键就修复了")
    claude_log(logs, "near", "How did we style the payment page?", time=T0 + DAY)
    run("sessions", "add", logs)
    question = "how did we fix the duplicate payment callback?"
    hits = run.hits(question, "--mode", "ranked")
    assert (run.hits(question), [hit["sessionId"] for hit in hits]) == ([], ["fix"] * 3 + ["near"])
    assert [hits[0]["text"][start:end] for start, end in hits[0]["spans"]] == [
        "Fixed",
        "duplicated",
        "payment",
        "callback",
    ]
    assert run.hits("重复的回调是怎么解决的", "--mode", "ranked")[0]["sessionId"] == "zh"


def test_the_conversation_around_a_hit_and_how_to_resume_it(run, api, logs, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 300)
    run("sessions", "add", claude_log(logs, "long", *(f"message {n}" for n in range(30)), cwd="/home/ann/my blog"))
    client = api("memory:read")
    for seq, before, after in [(0, 5, 2), (14, 7, 9), (29, 0, 5), (99, 4, 0), (12, 0, 0)]:
        page = client.get("/api/v1/memory/sessions/long/", {"seq": seq, "before": before, "after": after}).json()
        first, last = max(min(seq, 30) - before, 0), min(seq + after, 29)
        assert [event["text"] for event in page["events"]] == [f"message {n}" for n in range(first, last + 1)]
        assert (page["earlier"], page["later"]) == (first - 1 if first else None, last + 1 if last < 29 else None)
    shown = run("sessions", "show", "long", "--seq", 14, "--after", 1).out
    assert "cd '/home/ann/my blog' && claude --resume long" in shown
    assert ("message 15" in shown, "message 16" in shown) == (True, False)


def test_sessions_are_listed_latest_first(added, run, api):
    assert [line.split()[0] for line in run("sessions", "list").out.splitlines()] == ["SESSION", "newer", "older"]
    (listed,) = api("memory:read").get("/api/v1/memory/sessions/", {"tool": "codex"}).json()["results"]
    assert (listed["project"], listed["branch"], listed["sharedWith"]) == ("acme/shop", "main", [])


def test_secrets_are_masked_before_anything_is_stored(run, logs):
    secret, commit = "ghp_" + "aB3" * 12, "9fceb02d0ae598e95dc970b74767f19372d61af8"
    run("sessions", "add", claude_log(logs, "a", f"use {secret} for {commit}"))
    assert run.texts(commit) == [f"use [masked] for {commit}"]
    session = Session.objects.get()
    stored = [session.title, reading.Cursor.unpack(bytes(session.cursor)), unpack_events(Chunk.objects.get().data)]
    assert secret not in repr(stored)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("alone", [False, True])
def test_remove_really_forgets(run, logs, settings, monkeypatch, alone):
    log = claude_log(logs, "private", "zzyzxqplanted word")
    monkeypatch.setattr("memory_search.fts.sqlite._MERGED_PAGES", 1)
    if not alone:  # so many that FTS5 has no reason of its own to merge
        claude_log(logs, "other", *(f"word {n} {n * 7919} {n * 104729}" for n in range(1500)))
    run("sessions", "add", logs)
    paths = [*(settings.HOME / "memory").iterdir()]
    if connection.vendor == "sqlite":
        paths += type(logs)(connection.settings_dict["NAME"]).parent.glob("test.db*")
    assert sum(b"zzyzxqplanted" in file.read_bytes() for file in paths) >= 1
    run("sessions", "remove", "private")
    assert [file.name for file in paths if file.exists() and b"zyzxqplanted" in file.read_bytes()] == []
    append(log, [claude("zzyzxqplanted again")])
    run("sessions", "reindex")
    assert (run.hits("zzyzxqplanted"), run.status()["complete"]) == ([], True)
    run("sessions", "add", log)
    assert len(run.hits("zzyzxqplanted")) == 2


def test_removing_a_folder_forgets_its_sessions_and_keeps_its_files(added, run, logs):
    assert "2 sessions" in run("sessions", "remove", logs).err
    assert (run.hits("word"), Chunk.objects.count(), len(list(logs.iterdir()))) == ([], 0, 2)
    with pytest.raises(CommandError, match="was not added"):
        run("sessions", "remove", logs)


def test_what_the_budget_hides_is_said_and_can_be_had_back(added, run, settings):
    settings.MEMORY_INDEX_BYTES = 150
    assert "left the index" in run("sessions", "reindex").err
    result = run.json("search", "word")
    assert (len(result["hits"]), result["coverageSince"], run.status()["complete"]) == (1, T0 + 1001, False)
    settings.MEMORY_INDEX_BYTES = 0
    run("sessions", "reindex")
    assert (len(run.hits("word")), run.status()["complete"]) == (3, True)


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"junk" * 9000)])
def test_a_lost_index_is_built_again_from_the_archive(added, run, logs, tenant, damage):
    for log in logs.iterdir():
        log.unlink()
    files.close_idle()
    damage(files.find_path(tenant.pk))
    assert len(run.hits("word")) == 3


def test_an_index_that_cannot_be_opened_is_kept_in_memory(added, run, api, tenant):
    files.close_idle()
    files.find_path(tenant.pk).unlink()
    files.find_path(tenant.pk).mkdir()
    assert len(api("memory:read").get(SEARCH, {"query": "word"}).json()["hits"]) == 3
    assert run.status()["degraded"]
    with pytest.raises(CommandError, match="sessions"):
        run("doctor", "sessions")
    files.find_path(tenant.pk).rmdir()
    assert (len(run.hits("word")), run.status()["degraded"]) == (3, False)


def test_only_the_operator_moves_the_index_and_nothing_is_lost(added, run, api, tmp_path, tenant):
    route, target, taken = "/api/v1/memory/db-path/", tmp_path / "disk" / "index.db", tmp_path / "taken"
    admin, operator = api("admin"), api("operator")
    taken.write_text("mine")
    assert admin.post(route, {"path": str(target)}).status_code == 403
    assert admin.get("/api/v1/memory/status/").json()["dbPath"] is None
    for path, status in {taken: 409, taken / "below": 400, "relative.db": 400}.items():
        assert operator.post(route, {"path": str(path)}).status_code == status
    moved = operator.post(route, {"path": str(target)}).json()
    assert (moved["dbPath"], moved["indexedDocs"], taken.read_text()) == (str(target), 3, "mine")
    assert (files.default_path(tenant.pk).exists(), sync.lag(tenant.pk)) == (False, 0)
    run("sessions", "move-index")
    assert (len(run.hits("word")), target.exists()) == (3, False)


def test_routes_ask_for_their_scopes(api, logs):
    claude_log(logs, "a", "word")
    reader, admin, operator = api("memory:read"), api("admin"), api("operator")
    assert api("memory:write").get(SEARCH, {"query": "x"}).status_code == 403
    assert [each.post("/api/v1/memory/sources/", {"path": str(logs)}).status_code for each in (admin, operator)] == [
        403,
        201,
    ]
    assert [each.post("/api/v1/memory/reindex/").status_code for each in (reader, admin)] == [403, 202]
    assert [len(each.get("/api/v1/memory/status/").json()["sources"]) for each in (reader, admin)] == [0, 1]
