from typing import Any

from django.contrib.auth.management.commands import createsuperuser

from samovar.core.storage.database import prepare_database


class Command(createsuperuser.Command):
    help = "Add an operator: a user who may do everything."

    def execute(self, *args: Any, **options: Any) -> Any:
        prepare_database()
        return super().execute(*args, **options)
