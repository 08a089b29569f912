"""Bringing the database up to date, so that no command needs a ``migrate`` before it."""

import pkgutil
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
    return {
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
    }


def _applied() -> set[tuple[str, str]]:
    return set(MigrationRecorder(connection).applied_migrations())
