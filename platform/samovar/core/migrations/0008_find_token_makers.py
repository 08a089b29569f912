from typing import Any

from django.db import migrations


def find_makers(apps: Any, schema_editor: Any) -> None:
    """The audit trail says who made or rotated each token: a user, a token by its name then, or the command line."""
    database = schema_editor.connection.alias
    tokens, users, events = (apps.get_model("core", n).objects.using(database) for n in ("Token", "User", "AuditEvent"))
    by_target = {f"token:{token.pk}": token for token in tokens.filter(binding__isnull=True)}
    person_behind = {(None, f"user:{name}"): pk for name, pk in users.values_list("username", "pk")}
    for event in events.filter(action__in=["token.created", "token.rotated"]).order_by("pk"):
        if token := by_target.get(event.target):
            maker = person_behind.get((None, event.actor)) or person_behind.get((event.tenant_id, event.actor))
            person_behind[token.tenant_id, f"token:{token.name}"] = token.user_id or maker
            tokens.filter(pk=token.pk).update(made_by=maker)


class Migration(migrations.Migration):
    dependencies = [("core", "0007_token_made_by")]
    operations = [migrations.RunPython(find_makers, migrations.RunPython.noop)]
