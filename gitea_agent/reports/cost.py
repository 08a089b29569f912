"""Telling what a task or a repository used, and what it cost."""

from typing import Any

from django.db.models import Count, Q, Sum
from django.utils import timezone
from django.utils.translation import gettext as _

from gitea_agent.models import Charge, CostTotal, Repository, Task, Turn
from gitea_agent.models.money import exactly, side_by_side


def cost_in_words(task: Task) -> str:
    """Empty for a task that has asked nothing of a model."""
    return " + ".join(filter(None, [side_by_side(task.costs), _("unknown") if task.lacks_a_price else ""]))


def exact_cost(usage: dict[str, Any]) -> str:
    """Of a row of ``usage_of``."""
    return _("unknown") if usage["cost"] is None else exactly(usage["cost"], usage["currency"])


def usage_of(task: Task) -> list[dict[str, Any]]:
    """The task's requests, summed by provider, model and currency."""
    groups = Charge.objects.filter(turn__task=task).values("provider", "model", "currency")
    counts = {"requests": Count("pk"), "estimated_requests": Count("pk", filter=Q(estimated=True))}
    sums = groups.annotate(*(Sum(name) for name in ("cost", *Charge.KINDS)), **counts).order_by(
        "provider", "model", "currency"
    )
    rows = [{name.removesuffix("__sum"): value for name, value in row.items()} for row in sums]
    return [row | {"currency": row["currency"] or None} for row in rows]


def setups_of(task: Task) -> list[dict[str, str]]:
    """The profile, provider and model of its turns. There are several if a setting changed between two of them."""
    setups = task.turns.exclude(provider="").values_list("profile", "provider", "model")
    return [dict(zip(("profile", "provider", "model"), each, strict=True)) for each in dict.fromkeys(setups)]


def spent_today(repository: Repository) -> dict[str, Any]:
    """Since midnight UTC, counted as the daily budgets count it."""
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    # The repository is a condition of each sum, so that only today's rows are read.
    tasks = Task.objects.filter(tenant=repository.tenant_id, created_at__gte=midnight)
    turns, own = Turn.objects.filter(started_at__gte=midnight), Q(task__repository=repository)
    unpriced = Count("charges", filter=own & Q(charges__cost=None))
    costs = CostTotal.objects.filter(repository=repository, day=midnight.date())
    return {
        "day": midnight.date(),
        **tasks.aggregate(tasks=Count("pk", filter=Q(repository=repository))),
        "tokens": turns.aggregate(used=Sum("tokens", filter=own, default=0))["used"],
        "costs": dict(costs.values_list("currency", "cost")),
        **turns.aggregate(unpriced_requests=unpriced),
    }
