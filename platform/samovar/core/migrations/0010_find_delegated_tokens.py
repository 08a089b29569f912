from django.db import migrations
from django.db.models import F


def find_delegated(apps, schema_editor):
    tokens = apps.get_model("core", "Token").objects.using(schema_editor.connection.alias)
    tokens.filter(user__isnull=False, made_by__is_superuser=False).exclude(made_by=F("user")).update(delegated=True)


class Migration(migrations.Migration):
    dependencies = [("core", "0009_delegated_tokens")]

    operations = [migrations.RunPython(find_delegated, migrations.RunPython.noop)]
