"""Bringing the database up to date, so that no command needs a ``migrate`` before it."""

import pkgutil
from importlib import import_module
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from filelock import FileLock


def prepare_database() -> None:
    with FileLock(settings.HOME / "migrate.lock"):
        if _shipped() - _applied():
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def _shipped() -> set[tuple[str, str]]:
    """Migrations by file name. Importing them, as Django's loader does, would slow every command."""
    folders = {app.label: [str(Path(app.path, "migrations"))] for app in apps.get_app_configs()}
    folders |= {label: list(import_module(name).__path__) for label, name in settings.MIGRATION_MODULES.items()}
    return {(label, module.name) for label, paths in folders.items() for module in pkgutil.iter_modules(paths)}


def _applied() -> set[tuple[str, str]]:
    return set(MigrationRecorder(connection).applied_migrations())
