from typing import Any

from django.db import migrations


def find_people(apps: Any, schema_editor: Any) -> None:
    """Until now a tenant had one live token of each name, so a row's time tells which of them acted."""
    database = schema_editor.connection.alias
    tokens, events = (apps.get_model("core", name).objects.using(database) for name in ("Token", "AuditEvent"))
    for token in tokens.filter(binding__isnull=True).select_related("user"):
        own = events.filter(tenant=token.tenant_id, actor=f"token:{token.name}", created_at__gte=token.created_at)
        own = own.filter(created_at__lte=token.revoked_at) if token.revoked_at else own
        own.update(token_id=token.pk, user_id=token.user_id, username=token.user.username if token.user else "")


class Migration(migrations.Migration):
    dependencies = [("core", "0013_names_in_records")]
    operations = [migrations.RunPython(find_people, migrations.RunPython.noop)]
