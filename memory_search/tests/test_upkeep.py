"""An upgrade, masking again and giving space back, on real homes and both databases."""

import json
import random
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import apsw
import psycopg
import pytest
import zstandard

from memory_search import tasks
from memory_search.archive import remasking
from memory_search.indexing.files import find_path
from memory_search.models import Session
from memory_search.readers import logs as reading
from memory_search.tests.logs import T0, append, claude, claude_log
from tests.support.server import Installation
from tests.support.waiting import until

SECRET = "zq8hunter2zq"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.needs("postgres"))])
def home(request, samovar):
    """An installation on either database, which can tell the bytes that it takes on disk."""
    if request.param == "postgresql":
        url = samovar.env["SAMOVAR_DATABASE_URL"] = request.getfixturevalue("migrated_postgresql")()

    def query(sql):
        if request.param == "postgresql":
            with psycopg.connect(url, autocommit=True) as database:
                cursor = database.execute(sql)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(samovar.home / "samovar.db", isolation_level=None)) as database:
            return database.execute(sql).fetchall()

    def archive_bytes():
        if request.param == "postgresql":
            return query("SELECT pg_total_relation_size('memory_search_chunk')")[0][0]
        return sum(file.stat().st_size for file in samovar.home.glob("samovar.db*"))

    samovar.query, samovar.archive_bytes = query, archive_bytes
    samovar.index_bytes = lambda: sum(file.stat().st_size for file in samovar.home.glob("memory/index-*.db*"))
    return samovar


def noise(dice, messages):
    return [" ".join(dice.randbytes(6).hex() for _ in range(300)) for _ in range(messages)]


def test_removing_sessions_gives_their_space_back(home, logs):
    dice = random.Random(1)
    home.run("sessions", "add", claude_log(logs / "kept", "kept", "word").parent)
    empty = home.archive_bytes(), home.index_bytes()
    for name in ("one", "two"):
        claude_log(logs / "bulk", name, *noise(dice, 400))
    home.run("sessions", "add", logs / "bulk")

    def grown():
        return home.archive_bytes() - empty[0], home.index_bytes() - empty[1]

    full = grown()
    assert min(full) > 10**6
    for what, share in {"one": 0.65, logs / "bulk": 0.1}.items():
        home.run("sessions", "remove", what)
        assert [now < before * share for now, before in zip(grown(), full, strict=True)] == [True, True], grown()
    assert "«word»" in home.run("search", "word").stdout


def test_files_from_before_they_could_shrink_do_so_too(samovar, logs):
    samovar.run("sessions", "add", claude_log(logs, "one", *noise(random.Random(1), 400)))
    files = [samovar.home / "samovar.db", *samovar.home.glob("memory/index-*.db")]
    for file in files:
        with closing(apsw.Connection(str(file))) as database:
            database.execute("PRAGMA auto_vacuum = NONE; VACUUM")
    before = [file.stat().st_size for file in files]
    samovar.run("sessions", "remove", "one")
    assert [file.stat().st_size < size - 500_000 for file, size in zip(files, before, strict=True)] == [True, True]


def test_text_that_a_reader_kept_in_the_database_is_erased_afterwards(samovar, logs):
    samovar.run("sessions", "add", claude_log(logs, "one", "word"))
    file = samovar.home / "samovar.db"
    with closing(sqlite3.connect(file, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        [(text,)] = reader.execute("SELECT data FROM memory_search_chunk").fetchall()
        samovar.run("sessions", "remove", "one")
        reader.execute("COMMIT")
        assert reader.execute("SELECT freed FROM memory_search_archive").fetchall() == [(len(text),)]
        samovar.start()
        until(lambda: reader.execute("SELECT freed FROM memory_search_archive").fetchall() == [(0,)], "erasing")
        assert [each.name for each in samovar.home.glob("samovar.db*") if text in each.read_bytes()] == []


def test_text_that_a_reader_kept_in_the_index_is_erased_afterwards(run, tenant, logs):
    run("sessions", "add", claude_log(logs, "one", SECRET))
    file = find_path(tenant.pk)
    with closing(apsw.Connection(str(file))) as reader:
        reader.wal_checkpoint()
        with reader:
            assert reader.execute("SELECT count(*) FROM docs").get == 1
            run("sessions", "remove", "one")
            run("sessions", "add", claude_log(logs, "two", "word"))
            assert (run.texts(SECRET), run.texts("word")) == ([], ["word"])
        run("search", "word")
        assert [each.name for each in file.parent.glob("index-*") if SECRET.encode() in each.read_bytes()] == []


WITHOUT_MASKING = """
import sys, runpy
import samovar.core.masking as masking
masking.mask = lambda text: text
sys.argv[0] = "samovar"
runpy.run_module("samovar", run_name="__main__")
"""


def test_what_older_rules_missed_is_masked_again_and_leaves_no_copy(home, logs):
    log = claude_log(logs, "leaky", f"connect to postgres://app:{SECRET}@db/shop", "word")
    subprocess.run([sys.executable, "-c", WITHOUT_MASKING, "sessions", "add", log], env=home.env, check=True)

    def copies():
        stored = home.query("SELECT data FROM memory_search_chunk UNION ALL SELECT cursor FROM memory_search_session")
        return [bytes(data) for (data,) in stored if SECRET.encode() in zstandard.decompress(data)]

    def on_disk(needles):
        names = set()
        for file in home.home.rglob("*"):
            with suppress(FileNotFoundError):  # a message in the broker's folder, which a worker has just taken
                if file.is_file() and any(needle in file.read_bytes() for needle in needles):
                    names.add(file.name)
        return names

    clear = [*copies(), SECRET.encode(), b"hunter"]
    assert (len(clear), "index-1.db" in on_disk(clear)) == (4, True)
    table = "SELECT pg_relation_filenode('memory_search_chunk')" if "SAMOVAR_DATABASE_URL" in home.env else "SELECT 1"
    old_file = home.query(table)
    home.query("UPDATE memory_search_archive SET masked = 1")
    home.start()
    until(lambda: home.query("SELECT erasures, freed FROM memory_search_archive") == [(1, 0)], "masking again")
    until(lambda: not on_disk(clear), "the index to be erased", every=0.3)
    (hit,) = json.loads(home.run("search", "connect", "--json").stdout)["hits"]
    assert [hit["text"], hit["sessionTitle"]] == ["connect to postgres://app:[masked]@db/shop"] * 2
    assert (copies(), home.query(table) != old_file) == ([], "pg_" in table)


def test_masking_again_goes_on_where_it_stopped_while_the_log_grows(run, logs, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 1)
    monkeypatch.setattr(remasking, "_BYTES_AT_ONCE", 1)
    for name in ("one", "two"):
        claude_log(logs, name, *[f"word {n} zebra" for n in range(3)])
    run("sessions", "add", logs)
    masked = []
    monkeypatch.setattr(remasking, "mask", lambda text: masked.append(text) or text.replace("zebra", "[masked]"))
    monkeypatch.setattr(remasking, "masking_revision", lambda: 1000)
    assert remasking.mask_again(0) and remasking.mask_again(0)
    append(logs / "one.jsonl", [claude("word late", time=T0 + 9000)])
    tasks.collect.scan(), tasks.collect.read_logs(10)
    assert (len(run.hits("word")), run.hits("zebra")) == (7, [])
    assert [masked.count(f"word {n} zebra") for n in (1, 2)] == [2, 2]
    assert {session.title for session in Session.objects.all()} == {"word 0 [masked]"}
    masked.clear()
    assert (remasking.mask_again(10), masked) == (False, [])


RELEASED = """
import json, sys
import django
django.setup()
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from samovar.core.identity import digest_of

executor = MigrationExecutor(connection)
state = executor.migrate([("memory_search", "0002_remove_logfile_recognised"), ("core", "0006_audit_indexes")])
rows = lambda name: state.apps.get_model(name).objects
tenant = rows("core.Tenant").get()
rows("memory_search.Archive").create(tenant=tenant)
rows("core.Token").create(tenant=tenant, name="ci", digest=digest_of("smv_ci"), scopes=["memory:read"])
sources = {}
for name, keeper, source, shared, chosen, parent in json.loads(sys.argv[1]):
    fields = lambda shared: {"shared_with_tenant": "tenant" in shared, "shared_with_project": "repository" in shared}
    if source is not None and source not in sources:
        sources[source] = rows("memory_search.Source").create(tenant=tenant, host="old", path=source, **fields(source))
    rows("memory_search.Session").create(
        tenant=tenant, tool="codex", native_id=name, keeper=keeper, source=sources.get(source), chosen=chosen,
        parent=parent, **fields(shared),
    )
"""
#: Its id, keeper, folder (named for its sharing), sharing, whether that was chosen, and parent. Then who sees it now.
BEFORE_AND_AFTER = [
    (("bot", "bot", None, "tenant,repository", False, ""), "admin ci", "readers,repository"),
    (("bot-opened", "bot", None, "tenant", True, ""), "admin ci member", "tenant"),
    (("bot-closed", "bot", None, "repository", True, ""), "", "repository"),
    (("folder", "source", "tenant", "tenant", False, ""), "admin ci", ""),
    (("folder-picked", "source", "tenant", "tenant", True, ""), "admin ci member", "tenant"),
    (
        ("folder-opened", "source", "tenant,repository", "tenant,repository", False, ""),
        "admin ci member",
        "tenant,repository",
    ),
    (("folder-closed", "source", "none", "", False, ""), "", ""),
    (("main", "source", "tenant,repository", "", True, ""), "", ""),
    (("agent-late", "source", "tenant,repository", "tenant,repository", False, "main"), "", ""),
    (("pushed", "token:ci", None, "", False, ""), "ci", ""),
    (("pushed-shared", "token:ci", None, "tenant", False, ""), "admin ci member", "tenant"),
    (("pushed-by-revoked", "token:old", None, "", False, ""), "", ""),
]


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.needs("postgres"))])
def test_an_upgrade_narrows_the_defaults_and_keeps_what_was_chosen(request, tmp_path, database):
    shared = {"SAMOVAR_DATABASE_URL": request.getfixturevalue("postgresql").database()} if database != "sqlite" else {}
    home = Installation(tmp_path / "released", **shared)
    before = json.dumps([row for row, *_ in BEFORE_AND_AFTER])
    environment = home.env | {"DJANGO_SETTINGS_MODULE": "samovar.settings"}
    subprocess.run([sys.executable, "-c", RELEASED, before], env=environment, check=True)
    home.run("migrate")
    told = subprocess.run([sys.executable, "-c", UPGRADED], env=environment, check=True, stdout=subprocess.PIPE)
    sessions, folders, masked = json.loads(told.stdout)
    assert sessions == {row[0]: after for row, *after in BEFORE_AND_AFTER}
    assert (folders, masked) == ({"tenant": "", "tenant,repository": "tenant,repository", "none": ""}, 1)


UPGRADED = """
import json
import django
django.setup()
from memory_search.archive.access import visible_to
from memory_search.archive.store import Sharing
from memory_search.models import Archive, Session, Source
from samovar.core.identity import caller_for_operator, caller_for_token, caller_for_user
from samovar.core.people import ensure_user, find_tenant, set_role

tenant = find_tenant("default")
callers = {"ci": caller_for_token("smv_ci")}
for role in ("admin", "member"):
    set_role(user := ensure_user(role), role, by=caller_for_operator(tenant))
    callers[role] = caller_for_user(user, tenant)
shared = lambda row: ",".join(Sharing.on(row).audiences)
seeing = lambda session: " ".join(sorted(name for name in callers if session in visible_to(callers[name])))
print(json.dumps([
    {session.native_id: [seeing(session), shared(session)] for session in Session.objects.all()},
    {source.path: shared(source) for source in Source.objects.all()},
    Archive.objects.get().masked,
]))
"""
