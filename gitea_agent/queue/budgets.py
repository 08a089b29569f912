"""How much a conversation, a repository and a tenant may still spend. Days and months are those of UTC."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from django.db.models import QuerySet, Sum
from django.utils import timezone

from gitea_agent import alerts
from gitea_agent.effects import outbox
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Charge, Control, Conversation, CostTotal, Repository, Task, TenantBudget, Turn
from gitea_agent.providers.prices import Tariff
from gitea_agent.queue import order

_HOUR = timedelta(hours=1)
HOURLY_COMMANDS = 20


class Cap(NamedTuple):
    code: str
    limits: Repository | TenantBudget
    tasks: QuerySet[Task]


class Allowance(NamedTuple):
    """What is left of one budget."""

    left: int | Decimal
    code: str
    #: None for tokens.
    currency: str | None = None

    def after(self, charge: Charge) -> "Allowance":
        return self._replace(left=self.left - (charge.tokens if self.currency is None else charge.cost or 0))


class Spent(Failure):
    """A budget of tokens or of money has no room for another request."""

    measure = "tokens"


class SpentMoney(Spent):
    measure = "cost"


def name_of(failure: Failure) -> str:
    """Which budget it is. The daily caps on tasks, on tokens and on cost share one failure code."""
    if not failure.code.endswith("_daily"):
        return failure.code
    return f"{failure.code}_{failure.measure if isinstance(failure, Spent) else 'tasks'}"


def admit(conversation: Conversation, *, automatic: bool = False) -> None:
    """Raise unless there is room for another task. The locks last for the caller's transaction, which adds it."""
    repository = Repository.objects.locked().get(pk=conversation.repository_id)
    TenantBudget.objects.select_for_update().filter(tenant_id=repository.tenant_id).first()
    # Each kind is counted by itself, so that automatic work takes nothing from a person.
    if _last_hour(conversation).filter(order.of_kind(automatic=automatic)).count() >= repository.hourly_runs:
        raise Failure("budget_hourly_runs")
    require_room_in(repository)


def require_room_in(repository: Repository) -> None:
    """The part of that which can be asked before there is a conversation."""
    for cap in _daily_caps(repository):
        most = cap.limits.daily_tasks
        if most is not None and cap.tasks.filter(created_at__gte=_midnight()).count() >= most:
            raise Failure(cap.code)
    require_room(_shared_allowances(repository))


def spent_on_commands(conversation: Conversation) -> Failure | None:
    """Their answers could keep a loop between two bots going too. The one that asks is among them."""
    recent = Control.objects.filter(tenant=conversation.repository.tenant_id, created_at__gt=timezone.now() - _HOUR)
    return Failure("budget_commands") if recent.filter(target=conversation.pk).count() > HOURLY_COMMANDS else None


def announce(failure: Failure, conversation: Conversation, number: int) -> None:
    """Say on ``number`` that this budget is spent, once for as long as it stays so."""
    if failure.code == "budget_hourly_runs":
        period = str(conversation.tasks.filter(order.ASKED).order_by("-pk").values_list("pk", flat=True).first())
    elif failure.code == "budget_commands":
        period = f"{timezone.now():%Y-%m-%dT%H}"
    elif failure.code == "budget_tenant_monthly":
        period = f"{timezone.now():%Y-%m}"
    else:
        period = _midnight().date().isoformat()
    repository = conversation.repository
    text = notices.explain(repository.language, failure, "over_budget")
    outbox.notify(repository, number, f"{failure.code}:{conversation.number}:{period}", text)
    alerts.budget_spent(failure.code, conversation)


def allowances(task: Task) -> list[Allowance]:
    """Of each budget in tokens or in money that the task is under."""
    repository, own = task.repository, []
    if repository.task_tokens is not None:
        own.append(Allowance(repository.task_tokens - task.tokens, "budget_task_tokens"))
    if repository.task_cost is not None:
        left = repository.task_cost - task.costs.get(repository.currency, 0)
        own.append(Allowance(left, "budget_task_cost", repository.currency))
    return [*_shared_allowances(repository), *own]


def require_room(limits: list[Allowance]) -> None:
    for each in limits:
        if each.left <= 0:
            raise Spent(each.code) if each.currency is None else SpentMoney(each.code)


def require_price(limits: list[Allowance], tariff: Tariff) -> None:
    """A budget in money cannot count a request whose price is unknown, or in another currency."""
    for each in limits:
        if each.currency is not None:
            require_currency(each.currency, tariff)


def require_currency(currency: str, tariff: Tariff) -> None:
    if not tariff.currency:
        raise Failure("budget_price_unknown", str(tariff))
    if tariff.currency != currency:
        raise Failure("budget_other_currency", f"{tariff} is priced in {tariff.currency}, the budget in {currency}")


def seconds_left(task: Task) -> float:
    used = sum(((turn.ended_at - turn.started_at).total_seconds() for turn in task.turns.all() if turn.ended_at), 0.0)
    checking = task.checks.aggregate(all=Sum("seconds", default=0.0))["all"]
    return task.repository.task_minutes * 60 - used - checking


def _daily_caps(repository: Repository) -> list[Cap]:
    caps = [Cap("budget_repository_daily", repository, Task.objects.filter(repository=repository))]
    if shared := TenantBudget.objects.filter(tenant_id=repository.tenant_id).first():
        caps.append(Cap("budget_tenant_daily", shared, Task.objects.filter(tenant_id=repository.tenant_id)))
    return caps


def _shared_allowances(repository: Repository) -> list[Allowance]:
    today, limits = _midnight().date(), []
    shared = TenantBudget.objects.filter(tenant_id=repository.tenant_id).first()
    if shared and shared.monthly_cost is not None:
        spent = _cost(tenant=repository.tenant_id, day__gte=today.replace(day=1), currency=shared.currency)
        limits.append(Allowance(shared.monthly_cost - spent, "budget_tenant_monthly", shared.currency))
    if repository.daily_cost is not None:
        spent = _cost(repository=repository, day=today, currency=repository.currency)
        limits.append(Allowance(repository.daily_cost - spent, "budget_repository_daily", repository.currency))
    return [*limits, *_daily_tokens(repository)]


def _cost(**which: object) -> Decimal:
    return CostTotal.objects.filter(**which).aggregate(all=Sum("cost"))["all"] or Decimal(0)


def _daily_tokens(repository: Repository) -> list[Allowance]:
    today = Turn.objects.filter(started_at__gte=_midnight())
    return [
        Allowance(most - today.filter(task__in=cap.tasks).aggregate(used=Sum("tokens", default=0))["used"], cap.code)
        for cap in _daily_caps(repository)
        if (most := cap.limits.daily_tokens) is not None
    ]


def _last_hour(conversation: Conversation) -> QuerySet[Task]:
    return conversation.tasks.filter(created_at__gt=timezone.now() - _HOUR)


def _midnight() -> datetime:
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
