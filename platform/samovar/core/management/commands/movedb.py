from typing import Any

from samovar.core.management.base import SamovarCommand
from samovar.core.storage.restore import move_embedded_database


class Command(SamovarCommand):
    help = "Move this home's embedded database into the empty one that SAMOVAR_DATABASE_URL names."

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False

    def handle(self, *args: Any, **options: Any) -> None:
        aside = move_embedded_database()
        self.say(f"Moved. Keep SAMOVAR_DATABASE_URL set from now on. The old database is {aside}.")
