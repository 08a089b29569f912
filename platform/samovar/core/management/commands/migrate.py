from typing import Any

from django.core.management import CommandError
from django.core.management.commands import migrate

from samovar.core.errors import SamovarError
from samovar.core.storage.database import safeguard_upgrade, schema_lock


class Command(migrate.Command):
    help = "Bring the database up to date, which every other command also does. The embedded one is backed up first."

    def handle(self, *args: Any, **options: Any) -> None:
        with schema_lock():
            if not any(options[name] for name in ("app_label", "plan", "check_unapplied")):
                try:
                    safeguard_upgrade()
                except SamovarError as error:
                    raise CommandError(error) from error
            super().handle(*args, **options)
