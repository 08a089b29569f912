from django.db import migrations
from django.db.models import Q


def read_again(apps, schema_editor):
    """The logs that no reader knew, and those of Qwen Code, which were taken for Claude Code's."""
    passed_over = ~Q(error="") | Q(path__contains="chats") | Q(path__contains="subagents")
    apps.get_model("memory_search", "LogFile").objects.filter(passed_over).update(read="", offset=0)


class Migration(migrations.Migration):
    dependencies = [("memory_search", "0006_more_tools")]

    operations = [migrations.RunPython(read_again, migrations.RunPython.noop)]
