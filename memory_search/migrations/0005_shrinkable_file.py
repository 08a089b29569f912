"""Let the embedded database shrink. That takes one rewrite of the file, which is best done while nothing else runs."""

from contextlib import suppress

from django.db import OperationalError, migrations


def make_shrinkable(apps, schema_editor):
    database = schema_editor.connection
    if database.vendor == "sqlite" and not database.in_atomic_block:
        with database.cursor() as cursor, suppress(OperationalError):  # with no room now, it is done later
            cursor.execute("PRAGMA auto_vacuum = INCREMENTAL")
            cursor.execute("VACUUM")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("memory_search", "0004_narrower_defaults")]

    operations = [migrations.RunPython(make_shrinkable, migrations.RunPython.noop)]
