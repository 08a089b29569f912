"""The commands, without a server. tests/operations has the story with one."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from django.apps import apps
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_search.tests.logs import claude_log
from samovar.core.errors import SamovarError
from samovar.core.storage.container import open_verified


@pytest.fixture(scope="module")
def original(installing):
    """An installation with something of each kind of column, and a backup of it."""
    with installing() as samovar:
        samovar.file = samovar.home.with_name("backup.zip")
        samovar.token("ci", "memory:read", options=["--expires=2999-01-01T00:00:00.5"])
        samovar.run("model", "set", "--base-url=http://127.0.0.1:1/v1", "--model=名字\\N\t'", input="the-models-key\n")
        samovar.run("sessions", "add", claude_log(samovar.home.with_name("logs"), "orders", "订单超时"))
        samovar.run("backup", samovar.file)
        yield samovar


def content(file):
    with open_verified(file) as backup:
        tables = {name: [row for batch in backup.table(name) for row in batch] for name in backup.manifest.columns}
        return tables | {name: b"".join(backup.file(name)) for name in backup.manifest.files}


def state_of(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and path.name != "host-id"}


def sql(samovar, statement):
    with closing(sqlite3.connect(samovar.home / "samovar.db", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def rewritten(file, target, change):
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(target, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        change(manifest := json.loads(members["manifest.json"]), members)
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            new.writestr(name, data)
    return target


def refusal(samovar, *arguments, **options):
    done = samovar.run(*arguments, check=False, **options)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


@settings(max_examples=150)
@given(data=st.data())
def test_a_backup_with_any_byte_changed_or_cut_off_is_refused_or_unharmed(original, data):
    whole = original.file.read_bytes()
    # From the end, where the directory is, which no checksum covers.
    at = len(whole) - 1 - data.draw(st.integers(0, len(whole) - 1) | st.integers(0, 5000))
    flipped = whole[:at] + bytes([whole[at] ^ data.draw(st.integers(1, 255))]) + whole[at + 1 :]
    (damaged := original.file.with_name("damaged.zip")).write_bytes(data.draw(st.sampled_from([flipped, whole[:at]])))
    try:
        found = content(damaged)
    except SamovarError as error:
        assert error.code == "backup_damaged"
    else:
        assert found == content(original.file)


@pytest.mark.parametrize("name", ["codex/../../outside", "codex//outside", "nowhere/file"])
def test_a_file_outside_its_folder_is_damage(original, tmp_path, name):
    def add(manifest, members):
        manifest["files"].append(name)
        members[f"files/{name}"] = b"x"

    with pytest.raises(SamovarError, match="outside its folder"):
        content(rewritten(original.file, tmp_path / "odd.zip", add))


def test_a_damaged_or_newer_backup_changes_nothing(original, samovar, tmp_path):
    with zipfile.ZipFile(original.file) as archive:
        last_file = archive.infolist()[-2]
    damaged = bytearray(original.file.read_bytes())
    damaged[last_file.header_offset + 50 + len(last_file.filename) + last_file.compress_size // 2] ^= 1
    (tmp_path / "damaged.zip").write_bytes(damaged)
    newer = rewritten(original.file, tmp_path / "new.zip", lambda m, _: m["migrations"].append(["core", "9999_next"]))
    before = state_of(samovar.home)

    assert "is damaged" in refusal(samovar, "restore", tmp_path / "damaged.zip")
    assert "core.9999_next" in refusal(samovar, "restore", newer)
    assert state_of(samovar.home) == before


def test_nothing_is_overwritten(original):
    before = original.file.read_bytes()
    assert "never overwritten" in refusal(original, "restore", original.file)
    assert "--force" in refusal(original, "backup", original.file)
    assert original.file.read_bytes() == before


def test_a_home_may_hold_the_files_of_its_settings_but_no_running_server(original, samovar):
    (file := samovar.home / "metrics-token").write_text("the-scrapers-token")
    samovar.env["SAMOVAR_METRICS_TOKEN_FILE"] = str(file)
    sql(samovar, "INSERT INTO core_worker (host, queue, seen_at) VALUES ('here', 'jobs', datetime('now', '1 hour'))")
    assert "A server is running" in refusal(samovar, "restore", original.file)

    sql(samovar, "DELETE FROM core_worker")
    samovar.run("restore", original.file)

    assert sql(samovar, "SELECT name FROM core_token") == [("ci",)]


def test_a_restore_says_that_what_was_revoked_may_be_back_and_lists_who_can_get_in(installing, samovar, tmp_path):
    with installing() as old:
        old.run("init")
        for name in ("ann", "left"):
            old.run("user", "add", name, "--role=admin", "--tenant=shop")
            old.token(f"of-{name}", "memory:read", options=[f"--user={name}", "--tenant=shop"])
        for name in ("leaked", "revoked", "expired"):
            old.token(name, "admin")
        old.run("user", "remove", "left", "--tenant=shop")
        old.run("token", "revoke", "revoked")
        sql(old, "UPDATE core_token SET expires_at = '2020-01-01' WHERE name = 'expired'")
        old.run("backup", tmp_path / "backup.zip")

    done = samovar.run("restore", tmp_path / "backup.zip")

    assert "Tokens that were revoked and members who were removed since then are back" in done.stderr
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        *("TENANT USER ROLE", "(all) admin operator", "shop ann admin", ""),
        *("TENANT TOKEN USER SCOPES", "default leaked - admin", "shop of-ann ann memory:read"),
    ]


def test_a_restore_that_broke_off_blocks_other_commands_and_can_be_repeated(original, samovar):
    (blocker := samovar.home / "codex").symlink_to("nowhere/at-all")
    assert "The home is not empty" in refusal(samovar, "restore", original.file)
    blocker.rename(outside := samovar.home.with_name("codex"))
    outside.unlink()
    outside.write_text("a file, where a folder must be")
    assert "Cannot write" in refusal(samovar, "restore", original.file, env={"SAMOVAR_CODEX_HOME": str(outside)})
    assert "has not finished" in refusal(samovar, "token", "list")

    samovar.run("restore", original.file)
    assert sql(samovar, "SELECT name FROM core_token") == [("ci",)]
    assert (samovar.home / "secret.key").read_text() == (original.home / "secret.key").read_text()
    assert (samovar.home / "codex/config.toml").read_text() == (original.home / "codex/config.toml").read_text()


def test_an_upgrade_takes_a_backup_that_restores_and_a_newer_database_is_refused(installing):
    with installing() as old, installing() as new:
        sql(old, "INSERT INTO core_tenant (slug, created_at) VALUES ('shop', '2020-01-01 00:00:00')")
        sql(old, "DROP TABLE django_session")
        sql(old, "DELETE FROM django_migrations WHERE app = 'sessions'")

        assert "django_session" not in content(Path(old.run("backup", old.home.parent).stdout.strip()))
        assert "saved first" in old.run("user", "list").stderr
        [backup] = (old.home / "backups").iterdir()
        assert "django_session" not in content(backup)
        new.run("restore", backup)
        for upgraded in (old, new):
            assert sql(upgraded, "SELECT slug FROM core_tenant WHERE id > 1") == [("shop",)]
            assert sql(upgraded, "SELECT * FROM django_session") == []

        sql(old, "INSERT INTO django_migrations (app, name, applied) VALUES ('core', '9999_next', '2020-01-01')")
        assert "The database is newer than Samovar" in refusal(old, "serve", "--port", old.port)


@pytest.mark.needs("postgres")
def test_a_home_moves_to_postgresql_and_comes_back_unchanged(original, installing, migrated_postgresql, tmp_path):
    def saved(samovar):
        return content(tmp_path / samovar.run("backup", tmp_path).stdout.strip())

    with installing() as moving, installing() as back, installing() as joining:
        moving.run("restore", original.file)
        before = saved(moving)
        moving.env["SAMOVAR_DATABASE_URL"] = joining.env["SAMOVAR_DATABASE_URL"] = migrated_postgresql()
        moving.run("movedb")
        assert "was moved to PostgreSQL" in refusal(moving, "token", "list", env={"SAMOVAR_DATABASE_URL": ""})
        assert not (moving.home / "samovar.db").exists()
        moving.run("backup", from_postgresql := tmp_path / "postgresql.zip")
        back.run("restore", from_postgresql)
        after = saved(back)
        # A restore itself writes to these.
        for table in ("core_auditevent", "core_installation", "memory_search_archive"):
            assert before.pop(table) != after.pop(table)
        here, there = ((each.home / "host-id").read_text() for each in (moving, back))
        assert json.dumps(_parsed(after), sort_keys=True).replace(there, here) == json.dumps(
            _parsed(before), sort_keys=True
        )

        for file in joining.home.glob("samovar.db*"):
            file.unlink()
        wrong = {"SAMOVAR_SECRET_KEY": "not the others' key"}
        assert "Set SAMOVAR_SECRET_KEY" in refusal(joining, "restore", "--files-only", from_postgresql, env=wrong)
        joining.run("restore", "--files-only", from_postgresql)
        assert (joining.home / "codex/config.toml").exists()
        [source] = joining.json("sessions", "status")["sources"]
        assert source["host"] == (joining.home / "host-id").read_text()


def _parsed(value):
    """PostgreSQL lays out JSON in its own way."""
    match value:
        case dict():
            return {name: _parsed(each) for name, each in value.items()}
        case list():
            return list(map(_parsed, value))
        case str() if value.startswith(("{", "[")):
            return json.loads(value)
    return value.hex() if isinstance(value, bytes) else value


def test_every_column_is_of_a_kind_that_crosses_between_the_databases():
    """Decimals, durations and times are stored differently in each. Teach backups/tables.py before using one."""
    kinds = {field.get_internal_type() for model in apps.get_models() for field in model._meta.concrete_fields}
    assert not kinds & {"DecimalField", "DurationField", "TimeField", "GeneratedField"}
