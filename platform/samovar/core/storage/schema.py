"""Which migrations this version ships, and which of them a database has."""

import pkgutil
from importlib import import_module
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.recorder import MigrationRecorder

from samovar import __version__
from samovar.core.errors import Conflict

Migrations = set[tuple[str, str]]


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
