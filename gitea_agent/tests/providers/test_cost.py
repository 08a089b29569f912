"""What real turns cost, through the gate and without it."""

import uuid

import pytest

from tests.support.bot import reply
from tests.support.model import Fail, say, shell

pytestmark = pytest.mark.needs("gitea")

#: A scripted request has 1000 tokens of input, 200 cached and 40 of output: 2000 + 100 + 320 millionths.
#: Money is stored in billionths.
PRICES = "input_price = 2e9, cached_price = 0.5e9, output_price = 8e9, currency = 'CNY'"


@pytest.fixture(params=["through the gate", "without a gate"])
def priced(request, bot):
    """The provider's name, and the settings of a repository that uses it."""
    name, settings = "default", {}
    if request.param == "through the gate":
        name = f"priced-{uuid.uuid4().hex[:8]}"
        bot.query(
            "INSERT INTO gitea_agent_provider (name, preset, api, base_url, key, model, tools, currency, revision) "
            "SELECT ?, '', api, ?, key, 'scripted', tools, currency, revision FROM gitea_agent_provider "
            "WHERE name = 'default'",
            *(name, bot.model.url),
        )
        bot.query(
            "INSERT INTO gitea_agent_provider_tenants (provider_id, tenant_id) "
            "SELECT p.id, t.id FROM gitea_agent_provider p, core_tenant t WHERE p.name = ?",
            name,
        )
        settings = {"profile": bot.profile(name)}
        bot.query("UPDATE capabilities_agentprofile SET provider = name WHERE name = ?", name)
    bot.query(f"UPDATE gitea_agent_provider SET {PRICES} WHERE name = ?", name)
    yield name, settings
    unpriced = "input_price = NULL, cached_price = NULL, output_price = NULL, currency = 'USD'"
    bot.query(f"UPDATE gitea_agent_provider SET {unpriced} WHERE name = ?", name)


def test_tasks_cost_what_was_worked_out_by_hand(bot, priced):
    name, settings = priced
    issue = bot.repo(**settings).issue()
    first = bot.ask(issue, f"count for {name}", shell("true"), reply(), say("Done."))

    assert (first["state"], first["cost"], first["currency"]) == ("succeeded", 0.00726, "CNY")
    [usage] = bot.report(first)["usage"]
    assert usage == {
        "provider": name,
        "model": "scripted",
        "requests": 3,
        "estimatedRequests": 0,
        "inputTokens": 3000,
        "cachedTokens": 600,
        "cacheWriteTokens": 0,
        "outputTokens": 120,
        "cost": 0.00726,
        "currency": "CNY",
    }
    assert "CNY" not in issue.final()

    bot.query("UPDATE gitea_agent_provider SET input_price = 3e9 WHERE name = ?", name)
    resumed = bot.ask(issue, f"go on and fail for {name}", shell("true"), Fail(401))

    assert (resumed["state"], resumed["threadId"]) == ("failed", first["threadId"])
    assert (resumed["cost"], resumed["tokens"]) == (0.00342, 1240)
    assert bot.task(issue)["cost"] == 0.00726


def test_a_budget_stops_a_loop_keeps_an_answer_and_fails_closed(bot, priced):
    name, settings = priced
    issue = bot.repo(taskCost=0.004, **settings).issue()

    loop = bot.ask(issue, f"loop for {name}", *[shell("true")] * 2, *[shell("sleep 25")] * 9)
    assert (loop["errorCode"], loop["cost"]) == ("budget_task_cost", 0.00484)
    # Without a gate, Codex may have sent the next one by the time that it is ended.
    assert len(bot.model.asked(f"loop for {name}")) in ((2,) if settings else (2, 3))

    for nth, ending in enumerate([say("It is 42."), reply("It is 42.")], 2):
        answered = bot.ask(issue, f"answer {nth} for {name}", shell("true"), ending, shell("true"))
        assert (answered["state"], answered["cost"]) == ("succeeded", 0.00484) and "It is 42." in issue.final(nth)

    bot.query("UPDATE gitea_agent_provider SET input_price = NULL WHERE name = ?", name)
    closed = bot.ask(issue, f"have no price for {name}", reply())
    assert (closed["errorCode"], closed["cost"]) == ("budget_price_unknown", None)
    assert not bot.model.asked(f"have no price for {name}")
