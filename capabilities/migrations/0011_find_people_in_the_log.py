from typing import Any

from django.db import migrations


def find_people(apps: Any, schema_editor: Any) -> None:
    """Until now a tenant had one live token of each name, so a call's time tells which of them made it."""
    database = schema_editor.connection.alias
    calls, approvals = (apps.get_model("capabilities", n).objects.using(database) for n in ("CallRecord", "Approval"))
    for token in (
        apps.get_model("core", "Token").objects.using(database).filter(binding__isnull=True).select_related("user")
    ):
        username = token.user.username if token.user else ""
        own = calls.filter(tenant=token.tenant_id, client=f"token:{token.name}", created_at__gte=token.created_at)
        own = own.filter(created_at__lte=token.revoked_at) if token.revoked_at else own
        own.update(token_id=token.pk, username=username)
        approvals.filter(tenant=token.tenant_id, token_id=token.pk, task_id=None).update(username=username)


class Migration(migrations.Migration):
    dependencies = [("capabilities", "0010_names_in_records")]
    operations = [migrations.RunPython(find_people, migrations.RunPython.noop)]
