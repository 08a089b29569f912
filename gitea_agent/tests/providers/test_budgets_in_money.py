"""Charges, their sums and the budgets on them, without a server."""

import json
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.management import CommandError
from django.db import OperationalError, connection
from django.urls import reverse
from django.utils import timezone

from capabilities.models import AgentProfile
from gitea_agent import metrics
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Charge, CostTotal, Effect, Provider, Task, TenantBudget, Turn
from gitea_agent.providers.prices import tariff_for
from gitea_agent.providers.usage import Usage
from gitea_agent.queue.transitions import move
from gitea_agent.run.spending import Spending
from gitea_agent.states import State
from gitea_agent.tests import offline
from gitea_agent.tests.test_controls import gitea

pytestmark = pytest.mark.offline

#: It costs 0.1, of which three do not make 0.3 in floats.
REQUEST = Usage(input=100_000)
BUDGETS = [
    ["set", "acme/widget", "task_cost=0.3"],
    ["set", "acme/widget", "daily_cost=0.3"],
    ["budget", "monthly_cost=0.3"],
]


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    """Or midnight could come between a charge and the request that it is to stop."""
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)


@pytest.fixture(autouse=True)
def provider(repository):
    prices = {"input_price": 1, "output_price": 4, "currency": "CNY"}
    made = Provider.objects.create(name="local", base_url="http://model.invalid", model="small", **prices)
    made.tenants.add(repository.tenant)
    repository.profile = AgentProfile.objects.create(tenant=repository.tenant, name="local", provider="local")
    repository.save()


@pytest.fixture
def console(client, django_user_model):
    client.force_login(django_user_model.objects.create_superuser("root"))
    return client


def begin(task):
    """A turn of the task, and a function that makes a request in it."""
    task = Task.objects.get(pk=task.pk)
    spending, turn = Spending(task, tariff_for(task.repository)), Turn.objects.create(task=task, kind="main")

    def request():
        spending.require_room()
        spending.count(turn, REQUEST)

    return spending, request


def spend(task, requests=1):
    _, request = begin(task)
    for _ in range(requests):
        request()
    return task


def refusal(request):
    with pytest.raises(Failure) as raised:
        request()
    return raised.value.code


@contextmanager
def outage():
    def refuse(*args):
        raise OperationalError("the database is down")

    with connection.execute_wrapper(refuse):
        yield


def test_a_task_keeps_its_price_and_no_two_currencies_are_added(api, repository, console):
    old, mixed = spend(offline.task(repository), 3), spend(offline.task(repository, 2))
    Provider.objects.update(input_price=7, currency="USD")
    partly = spend(offline.task(repository, 3))
    spend(mixed)
    Provider.objects.update(input_price=None)
    unknown, earlier = spend(offline.task(repository, 4)), offline.task(repository, 5, tokens=900)
    spend(partly)
    for task in (old, mixed, partly, unknown, earlier):
        move(task, State.CANCELLED)

    rows = api("admin").get("/api/v1/gitea/tasks/").json()["results"][::-1]
    assert [(row["cost"], row["currency"], row["costs"]) for row in rows] == [
        (0.3, "CNY", {"CNY": 0.3}),
        (None, None, {"CNY": 0.1, "USD": 0.7}),
        (None, None, {"USD": 0.7}),
        *[(None, None, {})] * 2,
    ]
    assert sorted(metrics.cost()) == [("default", "CNY", 0.4), ("default", "USD", 1.4)]
    assert metrics.unpriced_tasks() == [("default", 3)]
    assert "0.10 CNY + 0.70 USD" in gitea("tasks") and "0.70 USD + unknown" in gitea("report", partly.pk)
    assert "local  small  3 requests  300,000 input  0 cached  0 cache write  0 output  0.3 CNY" in gitea(
        "report", old.pk
    )

    def page(name, *args):
        return console.get(reverse(f"admin:{name}", args=args), follow=True).text

    assert "0.40 CNY + 1.40 USD · 3 of unknown cost" in page("index") and 'id="chart-cost-CNY"' in page("index")
    assert "0.70 USD + unknown" in page("gitea_agent_task_changelist")
    assert '<dd id="cost">unknown</dd>' in page("gitea_agent_task_change", earlier.pk)
    assert "<dd>300,000</dd>" in page("gitea_agent_task_change", old.pk)


@pytest.mark.parametrize(
    ("command", "code"), list(zip(BUDGETS, ["task_cost", "repository_daily", "tenant_monthly"], strict=True))
)
def test_a_budget_is_exact_and_refuses_the_next_request(repository, command, code):
    assert "CNY" in gitea(*command)
    _, request = begin(spend(offline.task(repository), 2))
    request()

    assert refusal(request) == f"budget_{code}" and Charge.objects.count() == 3


@pytest.mark.parametrize("command", BUDGETS[1:])
def test_tasks_share_a_budget_until_its_period_ends(hook, repository, command):
    gitea(*command)
    (_, one), (_, other) = begin(offline.task(repository)), begin(offline.task(repository, 2))
    one(), other(), one()
    assert refusal(other) == refusal(one)

    assert [hook.comment("@ccweb-bot go", number=3)["reason"] for _ in range(2)] == ["over_budget"] * 2
    assert "CNY" not in Effect.objects.get(kind="notice").body
    today = timezone.now().date()
    CostTotal.objects.update(day=(today.replace(day=1) if command[0] == "budget" else today) - timedelta(days=1))
    assert hook.comment("@ccweb-bot go", number=3)["outcome"] == "accepted"


@pytest.mark.parametrize("command", BUDGETS)
def test_a_budget_needs_a_price_in_its_currency_when_it_is_set_and_ever_after(repository, command):
    task = offline.task(repository)
    with pytest.raises(CommandError, match="priced in CNY, the budget in USD"):
        gitea(*command, "currency=usd")
    gitea(*command)

    Provider.objects.update(currency="USD")
    assert refusal(begin(task)[1]) == "budget_other_currency"
    AgentProfile.objects.update(model="large")
    assert refusal(begin(task)[1]) == "budget_price_unknown"
    with pytest.raises(CommandError, match=r"price, which is unknown.*local: large"):
        gitea(*command)

    assert json.loads(gitea(*command[:-1], command[-1].removesuffix("0.3"), "--json"))["currency"] == ""
    assert spend(task).turns.last().tokens == REQUEST.total


@pytest.mark.parametrize("pair", ["task_cost=-1", "task_cost=NaN", "task_cost=$5", "task_cost=1e10", "currency=元"])
def test_a_bad_amount_or_currency(pair):
    with pytest.raises(CommandError, match="is not valid"):
        gitea("set", "acme/widget", pair)


def test_budgets_in_rest_and_the_console(api, repository, console):
    own = api("admin").patch(f"/api/v1/gitea/repositories/{repository.pk}/", {"taskCost": 0.25}).json()
    assert (own["taskCost"], own["dailyCost"], own["currency"]) == (0.25, None, "CNY")
    assert (
        'value="0.25"'
        in console.get(reverse("admin:gitea_agent_repository_change", args=[repository.pk]), follow=True).text
    )
    path, operator = "/api/v1/gitea/repositories/budget/", api("operator")
    assert operator.patch(path, {"monthlyCost": "100", "currency": "USD"}).status_code == 400

    page = console.get(reverse("gitea-budget"), follow=True).request["PATH_INFO"]
    assert "different currencies" in console.post(page, {"monthly_cost": "100", "currency": "EUR"}).text
    assert not TenantBudget.objects.exists()
    console.post(page, {"monthly_cost": "100"})
    assert operator.get(path).json().items() >= {"monthlyCost": 100, "currency": "CNY"}.items()


def test_an_outage_loses_no_charge_and_lifts_no_budget(repository, monkeypatch):
    monkeypatch.setattr(connection, "close", lambda: None)  # it would end the test's transaction
    gitea(*BUDGETS[1])
    task = offline.task(repository)
    spending, request = begin(task)
    request()
    with outage():
        request(), request()
        assert refusal(request) == "budget_repository_daily"
    spending.save()
    Charge.objects.last().record()

    task.refresh_from_db()
    assert (task.cost, task.tokens, CostTotal.objects.get().cost) == (Decimal("0.3"), 300_000, Decimal("0.3"))
