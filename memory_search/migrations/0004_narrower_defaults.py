"""Sessions that were open to the tenant by default no longer are. What somebody chose stays, and nothing is widened."""

import hashlib
import secrets

from django.db import migrations
from django.db.models import F

READ_HERE = ("source", "bot")


def narrow_the_defaults(apps, schema_editor):
    sources, sessions = (apps.get_model("memory_search", name).objects for name in ("Source", "Session"))
    # No default ever closed these, so somebody did, and to the admins as well.
    sources.filter(shared_with_tenant=False).update(hidden_from_admins=True)
    sessions.filter(keeper__in=READ_HERE, shared_with_tenant=False).update(hidden_from_admins=True)
    # `--share tenant` left the same row as no choice at all. `--share tenant,repository` did not.
    by_default = {"shared_with_tenant": True, "shared_with_project": False}
    sources.filter(**by_default).update(shared_with_tenant=False)
    sessions.filter(keeper="source", chosen=False, **by_default).update(shared_with_tenant=False)
    sessions.filter(keeper="bot", chosen=False).update(shared_with_tenant=False, shared_with_readers=True)


def find_the_parts(apps, schema_editor):
    sessions = apps.get_model("memory_search", "Session").objects
    children = sessions.exclude(parent="").values_list("pk", "tenant", "tool", "keeper", "native_id", "parent")
    for pk, tenant, tool, keeper, name, parent in list(children):
        if name.startswith(("agent-", f"{parent}_")):
            sessions.filter(pk=pk).update(part_of=parent[:200])
            if whole := sessions.filter(tenant=tenant, tool=tool, keeper=keeper, native_id=parent, chosen=True).first():
                withheld = {
                    each: False for each in ("shared_with_tenant", "shared_with_project") if not getattr(whole, each)
                }
                closed = {"hidden_from_admins": True} if whole.hidden_from_admins else {}
                sessions.filter(pk=pk, chosen=False).update(chosen=True, **withheld, **closed)
    # Only their logs tell the other tools' subagents from forks. Each is opened again, and read on from where it was.
    apps.get_model("memory_search", "LogFile").objects.filter(source__isnull=False).update(read="")


def tie_pushes_to_secrets(apps, schema_editor):
    pushed = apps.get_model("memory_search", "Session").objects.filter(keeper__startswith="token:")
    tokens = apps.get_model("core", "Token").objects.filter(revoked_at=None, user=None)
    for tenant, keeper in set(pushed.values_list("tenant", "keeper")):
        token = tokens.filter(tenant=tenant, name=keeper.removeprefix("token:")).first()
        mark = hashlib.sha256(token.digest.encode()).hexdigest()[:16] if token else ""
        pushed.filter(tenant=tenant, keeper=keeper).update(keeper=f"{keeper}#{mark}")


def have_archives_masked_again(apps, schema_editor):
    archives = apps.get_model("memory_search", "Archive").objects
    for pk in archives.values_list("pk", flat=True):
        archives.filter(pk=pk).update(masked=1, revision=F("revision") + 1, access=secrets.token_hex(8))


class Migration(migrations.Migration):
    dependencies = [("memory_search", "0003_readers_parts_and_restarts")]

    operations = [
        migrations.RunPython(step)
        for step in (narrow_the_defaults, find_the_parts, tie_pushes_to_secrets, have_archives_masked_again)
    ]
