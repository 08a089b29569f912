"""Databases and Redis for the tests. Migrating takes seconds, so it is done once and copied."""

import hashlib
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.server import Installation
from tests.support.services import PostgreSQL, Redis

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def migrated_home():
    """A home that has only been migrated. It is kept between runs, for as long as the migrations are the same."""
    files = [ROOT / "requirements.txt", *sorted(ROOT.glob("[a-z]*/**/migrations/*.py"))]
    digest = hashlib.sha256(b"".join(file.name.encode() + file.read_bytes() for file in files)).hexdigest()
    home = ROOT / ".cache" / "migrated" / digest[:16]
    with FileLock(home.with_name("lock")):
        if not home.exists():
            shutil.rmtree(draft := home.with_name("draft"), ignore_errors=True)
            Installation(draft).run("migrate")
            draft.rename(home)
    return home


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings_parallel_suffix, request):
    from django.conf import settings

    if "sqlite" in (database := settings.DATABASES["default"])["ENGINE"]:
        for file in request.getfixturevalue("migrated_home").glob("samovar.db*"):
            shutil.copy(file, database["TEST"]["NAME"] + file.name.removeprefix("samovar.db"))


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Or Django would throw that copy away."""
    from django.db import connection

    return connection.vendor == "sqlite"


@pytest.fixture(scope="session")
def postgresql():
    """A real PostgreSQL. Mark a test that uses it with ``needs("postgres")``."""
    with closing(PostgreSQL()) as server:
        yield server.start()


@pytest.fixture(scope="session")
def migrated_postgresql(postgresql, tmp_path_factory):
    """``migrated_postgresql()`` is the URL of a new database that has the tables, and has never been used."""
    template = postgresql.database()
    Installation(tmp_path_factory.mktemp("migrating") / "home", SAMOVAR_DATABASE_URL=template).run("migrate")
    return lambda: postgresql.database(template)


@pytest.fixture(scope="session")
def redis():
    """A real Redis. Mark a test that uses it with ``needs("redis-server")``."""
    with closing(Redis()) as server:
        yield server.start()
