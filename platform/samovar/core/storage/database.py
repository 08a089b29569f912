"""Bringing the database up to date, so that no command needs a ``migrate`` before it."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from filelock import FileLock

from samovar.core.encryption import Undecryptable
from samovar.core.errors import Conflict
from samovar.core.models import Installation
from samovar.core.storage.backup import back_up_before_upgrade
from samovar.core.storage.schema import applied, refuse_newer, shipped

_ADVISORY_LOCK = int.from_bytes(b"samovar")


def prepare_database(*, upgrade: bool = True, announce: Callable[[str], None] | None = None) -> None:
    """Without ``upgrade``, a schema that is there stays as it is."""
    _require_not_moved()
    if is_half_filled():
        hint = "Run the same command again, or wait for it if it is still running."
        raise Conflict("restore_unfinished", "A restore or a move into this home has not finished.", hint=hint)
    if (done := applied()) != shipped() and (upgrade or not done):
        refuse_newer(done, "The database")
        if announce:
            announce("Upgrading the database. This can take a while." if done else "Creating the database.")
        with schema_lock():
            safeguard_upgrade()
            migrate()
    if connection.vendor == "postgresql":
        _require_the_shared_key()


def restore_marker() -> Path:
    return settings.HOME / "restoring"


def address() -> str:
    return " ".join(str(connection.settings_dict[name]) for name in ("HOST", "PORT", "NAME"))


def is_half_filled() -> bool:
    """The marker names its database, so a move that failed leaves the embedded one in service."""
    return restore_marker().exists() and restore_marker().read_text() == address()


@contextmanager
def schema_lock() -> Iterator[None]:
    """One process at a time changes the schema, on whichever machine."""
    if connection.vendor == "sqlite":
        with FileLock(settings.HOME / "migrate.lock"):
            yield
        return
    holder = connection.copy()
    try:
        holder.cursor().execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
        yield
    finally:
        holder.close()


def migrate() -> None:
    if applied() != shipped():
        from django.core.management.commands.migrate import Command  # Deferred: it is heavy, and seldom needed.

        call_command(Command(), interactive=False, verbosity=0, skip_checks=True)


def safeguard_upgrade() -> None:
    refuse_newer(done := applied(), "The database")
    if done and done != shipped() and connection.vendor == "sqlite":
        back_up_before_upgrade()


def empty_write_ahead_log() -> bool:
    """Whether it was emptied. Until then, deleted text stays in the log or in the database's file.

    Writers wait for this, so it does not wait long for a reader such as a backup.
    """
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        database = sqlite3.connect(connection.settings_dict["NAME"], timeout=0.5)
        with closing(database), suppress(sqlite3.OperationalError):
            database.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
            is_busy, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            return not is_busy
    return False


def _require_not_moved() -> None:
    """A new, empty database would answer every token with 401, and the nightly backup would save it."""
    is_new = connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists()
    if is_new and (aside := next(settings.HOME.glob("samovar-moved-*.db"), None)):
        hint = f"Set SAMOVAR_DATABASE_URL. To start anew here instead, move {aside} out of the home."
        raise Conflict("database_moved", "This home's database was moved to PostgreSQL.", hint=hint)


def _require_the_shared_key() -> None:
    try:
        if not Installation.objects.values_list("proof"):
            Installation.objects.get_or_create(pk=1)
    except Undecryptable:
        raise Conflict(
            "wrong_secret_key",
            "This machine's secret key is not the one that the database was set up with.",
            hint="Set SAMOVAR_SECRET_KEY to the other machines' key: the first one has it in secret.key in its home.",
        ) from None
