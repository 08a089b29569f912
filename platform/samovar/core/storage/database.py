"""Bringing the database up to date, so that no command needs a ``migrate`` before it."""

import pkgutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.recorder import MigrationRecorder
from filelock import FileLock

from samovar import __version__
from samovar.core.encryption import Undecryptable
from samovar.core.errors import Conflict
from samovar.core.models import Installation

Migrations = set[tuple[str, str]]

_ADVISORY_LOCK = int.from_bytes(b"samovar")


def prepare_database(*, upgrade: bool = True) -> None:
    """Without ``upgrade``, a schema that is there stays as it is."""
    _require_not_moved()
    if is_half_filled():
        hint = "Run the same command again, or wait for it if it is still running."
        raise Conflict("restore_unfinished", "A restore or a move into this home has not finished.", hint=hint)
    if (done := applied()) != shipped() and (upgrade or not done):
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


def shipped() -> Migrations:
    """Migrations by file name. Importing them, as Django's loader does, would slow every command."""
    folders = {app.label: [str(Path(app.path, "migrations"))] for app in apps.get_app_configs()}
    folders |= {label: list(import_module(name).__path__) for label, name in settings.MIGRATION_MODULES.items()}
    return {(label, module.name) for label, paths in folders.items() for module in pkgutil.iter_modules(paths)}


def applied(database: BaseDatabaseWrapper | None = None) -> Migrations:
    return set(MigrationRecorder(database or connection).applied_migrations())


def refuse_newer(migrations: Migrations, what: str) -> None:
    if unknown := migrations - shipped():
        message = f"{what} is newer than Samovar {__version__}, which lacks its migration {'.'.join(max(unknown))}."
        raise Conflict("newer_than_the_code", message, hint="Install the version that wrote it, or a later one.")


def migrate() -> None:
    if applied() != shipped():
        from django.core.management.commands.migrate import Command

        call_command(Command(), interactive=False, verbosity=0, skip_checks=True)


def safeguard_upgrade() -> None:
    from samovar.core.storage.backup import back_up_before_upgrade

    refuse_newer(done := applied(), "The database")
    if done and done != shipped() and connection.vendor == "sqlite":
        back_up_before_upgrade()


def empty_write_ahead_log() -> None:
    """It holds deleted text. Writers wait for this, so it does not wait long for a reader such as a backup."""
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        database = sqlite3.connect(connection.settings_dict["NAME"], timeout=0.5)
        with closing(database), suppress(sqlite3.OperationalError):
            database.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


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
