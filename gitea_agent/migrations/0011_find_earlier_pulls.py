"""A row for each pull request that the bot has opened so far. Each is due for a look at its outcome on Gitea."""

from collections import defaultdict
from decimal import Decimal

from django.db import migrations
from django.utils import timezone


def fill(apps, schema_editor):
    def rows(name):
        return apps.get_model("gitea_agent", name).objects.using(schema_editor.connection.alias)

    confirmed = rows("Effect").filter(state="confirmed").exclude(task=None).order_by("pk")
    openings = confirmed.filter(kind="pull_request")
    numbers = {task: (int(number), at) for task, number, at in openings.values_list("task", "remote_id", "created_at")}
    heads = dict(confirmed.filter(kind="push").values_list("task", "remote_id"))
    serving = {pk: kept or pk for pk, kept in rows("Repository").values_list("pk", "replaced_by")}
    tasks = rows("Task").filter(conversation__in=openings.values("task__conversation")).order_by("pk")
    columns = ("tenant", "repository", "conversation", "is_pull", "target", "tokens", "priced_tokens", "amounts")

    pulls, uncounted = {}, defaultdict(list)
    for task in tasks.only(*columns).iterator():
        repository, work = serving[task.repository_id], [task]
        number, opened_at = numbers.get(task.pk, ((task.target or {}).get("pull"), None))
        if opened_at:
            work += uncounted.pop(task.conversation_id, [])
        if opened_at and (repository, number) not in pulls:
            charges = rows("Charge").filter(turn__task__in=work).order_by("-pk")
            pulls[repository, number] = rows("BotPull").create(
                tenant_id=task.tenant_id,
                repository_id=repository,
                number=number,
                conversation_id=task.conversation_id,
                model=charges.values_list("model", flat=True).first() or "",
                first_head=heads.get(task.pk, ""),
                outcome="unknown",
                look_at=timezone.now(),
                created_at=opened_at,
            )
        if (pull := pulls.get((repository, number))) is None:
            if not task.is_pull:
                uncounted[task.conversation_id].append(task)
            continue
        if task.pk in heads:
            rows("BotPull").filter(pk=pull.pk).update(head=heads[task.pk])
        for each in work:
            for currency, amount in each.amounts.items():
                rows("PullCost").create(pull=pull, task=each, currency=currency, cost=Decimal(amount))
            if each.priced_tokens < each.tokens:
                rows("PullCost").create(pull=pull, task=each)


def empty(apps, schema_editor):
    apps.get_model("gitea_agent", "BotPull").objects.using(schema_editor.connection.alias).all().delete()


class Migration(migrations.Migration):
    dependencies = [("gitea_agent", "0010_checks_chores_and_receipts")]

    operations = [migrations.RunPython(fill, empty)]
