"""The core's small parts: encryption, remotes, scopes, settings, and the commands for people and health."""

import io
import json
import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from samovar.core import checkup, scopes
from samovar.core.encryption import Undecryptable, decrypt, encrypt, rekeyed
from samovar.core.errors import SamovarError
from samovar.core.models import Installation, User
from samovar.core.remotes import remote_key
from samovar.settings import base, env, operations

SCOPES = st.sampled_from(
    [
        *("operator", "admin", "memory:read", "memory:write", "capability:*", "capability:discover"),
        *(
            f"capability:invoke{code}"
            for code in ("", ":git.*", ":git.push", ":git.hub.*", ":git.hub.star", ":gitea.x")
        ),
    ]
)


def command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    call_command(*arguments, stdout=out, stderr=err)
    return out.getvalue() + err.getvalue()


@given(st.text())
def test_encryption_gives_back_any_text_and_never_repeats_itself(text):
    assert decrypt(stored := encrypt(text)) == text
    assert encrypt(text) != stored


@pytest.mark.django_db
def test_a_stored_secret_needs_the_key(settings):
    Installation.note(proof="hunter2")
    with connection.cursor() as cursor:
        cursor.execute("SELECT proof FROM core_installation")
        [(stored,)] = cursor.fetchall()
    assert "hunter2" not in stored and Installation.objects.get().proof == "hunter2"

    old, settings.SECRET_KEY = settings.SECRET_KEY, "another"
    with pytest.raises(Undecryptable, match="SAMOVAR_SECRET_KEY"):
        Installation.objects.get()
    assert decrypt(rekeyed(stored, old)) == "hunter2"
    assert [rekeyed(text, old) for text in ("gAAAAA只是文字", stored[:-8])] == ["gAAAAA只是文字", stored[:-8]]


@pytest.mark.parametrize(
    "url",
    [
        "https://git.example.com/Ann/Shop",
        " https://ann:secret@Git.Example.com:3000/gitea/ann/shop.git/\r\n",
        "ssh://git@git.example.com:2222/ann/shop.git",
        "git@git.example.com:ann/shop.git",
        "git.example.com:/ann/shop",
    ],
)
def test_a_remote_has_one_key_however_it_is_reached(url):
    assert remote_key(url) == "git.example.com/ann/shop"


@pytest.mark.parametrize(
    "url", ["", "/srv/shop.git", "../shop", r"C:\src\shop", "file:///srv/shop", "https://h/", "http://["]
)
def test_what_is_no_remote_has_no_key(url):
    assert remote_key(url) == ""


@pytest.mark.parametrize(
    ("held", "wanted", "covered"),
    [
        ("admin", "memory:write", True),
        ("admin", "operator", False),
        ("capability:*", "capability:invoke:git.push", True),
        ("capability:*", "memory:read", False),
        ("capability:invoke", "capability:invoke:git.push", True),
        ("capability:invoke:git.*", "capability:invoke:git.hub.star", True),
        ("capability:invoke:git.*", "capability:invoke:gitea.x", False),
        ("capability:invoke:git.push", "capability:invoke:git.*", False),
        ("capability:discover", "capability:invoke:git.push", False),
        ("memory:write", "memory:read", False),
    ],
)
def test_what_a_scope_covers(held, wanted, covered):
    assert scopes.covers({held}, wanted) is covered


@given(st.frozensets(SCOPES), st.frozensets(SCOPES), SCOPES)
def test_a_token_within_a_users_rights_gives_just_what_both_give(issued, rights, wanted):
    both = scopes.covers(issued, wanted) and scopes.covers(rights, wanted)
    assert scopes.covers(scopes.within(issued, rights), wanted) is both


@pytest.mark.parametrize("scope", ["", "Admin", "admin\n", "memory:*", "capability:invoke:", "capability:invoke:git*"])
def test_an_unknown_scope_is_refused_with_the_known_ones(scope):
    with pytest.raises(SamovarError, match="memory:read"):
        scopes.check_scope(scope)


@pytest.fixture
def setting(monkeypatch):
    """``setting(NAME="value")`` reads the settings again, with that variable."""
    monkeypatch.setattr(env, "VARIABLES", {})

    def read(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"SAMOVAR_{name}", str(value))
        read_anew = runpy.run_path(base.__file__)
        monkeypatch.setattr(base, "PUBLIC_URL", read_anew["PUBLIC_URL"])
        return read_anew | runpy.run_path(operations.__file__)

    return read


def test_settings_are_read_as_people_write_them(setting, tmp_path, monkeypatch):
    (tmp_path / "key").write_bytes(b"from a file\r\n")
    read = setting(
        SECRET_KEY_FILE=tmp_path / "key",
        DRAIN_SECONDS=" 30 ",
        ALLOWED_HOSTS="a.example, b.example\tc.example",
        LOG_FORMAT="JSON",
        PUBLIC_URL="https://samovar.example/",
        DATABASE_URL="postgres://ann:p%40ss+w@db:6432/shop?sslmode=require&connect_timeout=9",
    )
    assert (read["SECRET_KEY"], read["DRAIN_SECONDS"], read["LOG_FORMAT"]) == ("from a file", 30, "json")
    assert read["ALLOWED_HOSTS"][-4:] == ["a.example", "b.example", "c.example", "samovar.example"]
    database = read["DATABASES"]["default"]
    assert [database[name] for name in ("USER", "PASSWORD", "HOST", "PORT", "NAME")] == [
        "ann",
        "p@ss+w",
        "db",
        "6432",
        "shop",
    ]
    assert {"sslmode": "require", "connect_timeout": "9"}.items() <= database["OPTIONS"].items()
    monkeypatch.setenv("SAMOVAR_FLAG", "Yes")
    assert env.flag("SAMOVAR_FLAG", False, "") is True


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DRAIN_SECONDS", "-1"),
        ("DRAIN_SECONDS", "5s"),
        ("LOG_LEVEL", "loud"),
        ("METRICS_TOKEN", "hunter2"),
        ("PUBLIC_URL", "https://ann:hunter2@samovar.example"),
        ("PUBLIC_URL", "https://example.org/samovar"),
        ("REDIS_URL", ":hunter2@cache:6379"),
        ("DATABASE_URL", "mysql://ann:hunter2@db/shop"),
        ("DATABASE_URL", "postgresql://ann:hunter2%zz@db/shop"),
        ("DATABASE_URL", "postgresql://ann:a@hunter2@db/shop"),
        ("DATABASE_URL", "postgresql://ann:hunter2/b@db/shop"),
        ("DATABASE_URL", "postgresql://ann:hunter2@db"),
        ("SECRET_KEY_FILE", "/no/such/file"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(setting, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"SAMOVAR_{name.removesuffix('_FILE')} is not valid") as refusal:
        setting(**{name: value})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.django_db
def test_init_makes_one_operator_and_forgets_a_password_that_was_changed(settings, tmp_path):
    settings.HOME, file = tmp_path, tmp_path / "first-password"
    assert str(file) in command("init")
    password = file.read_text().strip()
    assert str(file) in command("init")
    admin = User.objects.get()
    assert admin.is_superuser and admin.check_password(password)
    assert file.stat().st_mode & 0o777 == 0o600

    admin.set_password("another one")
    admin.save()
    assert "changepassword" in command("init")
    assert not file.exists()


@pytest.mark.django_db
def test_people_are_added_listed_and_removed():
    assert "changepassword ann" in command("user", "add", "ann", "--tenant", "Shop")
    command("user", "add", "ann", "--role", "admin", "--tenant", "shop")
    assert command("user", "list", "--tenant", "shop").split() == ["USER", "ROLE", "ann", "admin"]
    command("user", "remove", "ann", "--tenant", "shop")
    for arguments, cause in [
        (["remove", "ann", "--tenant", "shop"], "not a member"),
        (["remove", "bob"], "no user named"),
        (["add", "two words"], "cannot name a user"),
        (["list", "--tenant", "none"], "no tenant named"),
    ]:
        with pytest.raises(CommandError, match=cause):
            command("user", *arguments)


def test_doctor_fails_for_a_fault_and_not_for_what_is_yet_to_do(tenant, monkeypatch):
    report = json.loads(command("doctor", "database", "workers", "--json"))
    assert (report["ok"], [each["level"] for each in report["findings"]]) == (True, ["ok", "todo"])

    def broken():
        raise SamovarError("broken", "It is broken.", hint="Mend it.")

    monkeypatch.setitem(checkup._CHECKS, "broken", broken)
    with pytest.raises(CommandError, match="These checks failed: broken"):
        command("doctor", "home", "broken")
    with pytest.raises(CommandError, match="no check named 'nothing'"):
        command("doctor", "nothing")
