from django.db import migrations


def add_default_tenant(apps, schema_editor):
    apps.get_model("core", "Tenant").objects.using(schema_editor.connection.alias).get_or_create(slug="default")


class Migration(migrations.Migration):
    dependencies = [("core", "0001_initial")]
    operations = [migrations.RunPython(add_default_tenant, migrations.RunPython.noop)]
