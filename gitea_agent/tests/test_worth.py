"""What became of the bot's pull requests, and what a merged one cost."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from gitea_agent.intake import outcomes
from gitea_agent.intake.poll import visit
from gitea_agent.models import BotPull, Charge, Conversation, Effect, PullCost, Repository, Task, Turn
from gitea_agent.queue.transitions import move
from gitea_agent.repositories import readers
from gitea_agent.repositories.connect import connect
from gitea_agent.run import own_pulls
from gitea_agent.states import State
from gitea_agent.tests import offline
from tests.support.bot import fix, propose, reply
from tests.support.model import say, shell
from tests.support.waiting import until

WORTH = "/api/v1/gitea/worth/"
NONE = dict.fromkeys(["mergedUnchanged", "mergedChanged", "closed", "open", "unknown"], 0)


def merge(repo, number, style="merge", **options):
    """Gitea refuses while it is still checking the last push."""
    path, fields = f"/repos/{repo.name}/pulls/{number}/merge", {"Do": style, **options}
    until(lambda: repo.gitea.request("POST", path, json=fields).is_success, f"#{number} to be merged", every=0.3)


def spent(repository, number, *, model="large", unpriced=0, **amounts):
    """A task that has asked the model."""
    task = offline.task(repository, number)
    task.amounts, task.priced_tokens, task.tokens = amounts, len(amounts), len(amounts) + unpriced
    task.save()
    if model:
        turn = Turn.objects.create(task=task, kind=Turn.Kind.MAIN)
        Charge.objects.create(turn=turn, number=1, model=model, **dict.fromkeys(Charge.KINDS, 1))
    return task


def ended_as(outcome, task, number):
    own_pulls.opened(task, number, "a" * 40)
    task.repository.pulls.filter(number=number).update(outcome=outcome, look_at=None)


@pytest.mark.needs("gitea")
def test_webhooks_tell_of_a_pull_request_that_is_closed_reopened_revised_and_merged(bot):
    repo = bot.repo()
    issue = repo.issue()

    def reaches(outcome):
        def row():
            [found] = [each for each in bot.api("GET", "gitea/worth/")["rows"] if each["repository"] == repo.name]
            return found["outcomes"] == NONE | {outcome: 1} and found

        return until(row, f"the pull request to count as {outcome}", every=0.4)

    bot.ask(issue, "make it worth it", *fix())
    [first] = repo.pulls()
    assert reaches("open")["model"] == "scripted"
    for state in ("closed", "open"):
        repo.api("PATCH", f"/pulls/{first['number']}", state=state)
        reaches(state)

    bot.ask(issue, "and worth more", shell("echo more > more.txt"), propose(), reply(), say("Done."))
    heads = "SELECT first_head, head FROM gitea_agent_botpull WHERE repository_id = ?"
    assert bot.query(heads, repo.id) == [(first["head"]["sha"], repo.branches()[first["head"]["ref"]])]
    merge(repo, first["number"], "squash", delete_branch_after_merge=True)

    row = reaches("mergedChanged")
    assert (row["costPerMerged"], row["costs"], row["unpriced"]) == (None, {}, 1)


@pytest.mark.needs("gitea")
def test_polling_tells_a_change_from_an_update_however_it_was_merged(operator, gitea, proxy):
    repo = gitea.repo()
    options = {"repositories": [repo.name], "address": "http://samovar.invalid", "webhooks": False}
    connect(proxy.url, gitea.tokens["bot"], by=operator, **options)
    repository, numbers = Repository.objects.get(), {}
    for name in ("untouched", "updated", "rebased", "edited", "closed", "deleted"):
        number = numbers[name] = repo.pull({name: "new\n"}, branch=name, by="bot").number
        own_pulls.opened(offline.task(repository, number), number, repo.api("GET", f"/pulls/{number}")["head"]["sha"])

    def poll():
        visit(Repository.objects.get())
        while due := outcomes.due():
            outcomes.look(due[0][0])
        found = dict(repository.pulls.values_list("number", "outcome"))
        return {name: found[number] for name, number in numbers.items()}

    def caught_up(name):
        head = repo.branches()[name]
        ref = f"refs/pull/{numbers[name]}/head"
        until(lambda: repo.git(gitea.folder, "ls-remote", repo.clone_url, ref).startswith(head), every=0.3)

    assert set(poll().values()) == {"open"} and repository.pulls.filter(look_at__lte=timezone.now()).count() == 0

    merge(repo, numbers["untouched"], "rebase")
    repo.commit({"later": "The branch goes on after the merge.\n"}, branch="untouched")
    repo.api("POST", f"/pulls/{numbers['updated']}/update")
    repo.api("POST", f"/pulls/{numbers['rebased']}/update?style=rebase")
    repo.commit({"edited": "new \n"}, branch="edited", by="bob")
    for name, style in {"updated": "merge", "rebased": "squash", "edited": "rebase-merge"}.items():
        caught_up(name)
        merge(repo, numbers[name], style, delete_branch_after_merge=True)
    repo.api("PATCH", f"/pulls/{numbers['closed']}", state="closed")
    repo.api("DELETE", f"/issues/{numbers['deleted']}")
    repository.pulls.filter(number=numbers["deleted"]).update(outcome="unknown", look_at=timezone.now())

    proxy.on(r"/repositories/", status=503)
    outcomes.look(repository.pulls.get(number=numbers["deleted"]).pk)
    assert repository.pulls.get(outcome="unknown").look_at > timezone.now()
    repository.pulls.filter(outcome="unknown").update(look_at=timezone.now())

    assert poll() == {
        **dict.fromkeys(["untouched", "updated", "rebased"], "merged_unchanged"),
        "edited": "merged_changed",
        **dict.fromkeys(["closed", "deleted"], "closed"),
    }
    repo.api("PATCH", f"/pulls/{numbers['closed']}", state="open")
    assert poll()["closed"] == "open"
    assert not repository.pulls.exclude(look_at=None).exists()


@pytest.mark.offline
def test_a_merged_one_bears_the_cost_of_the_closed_ones_and_outlasts_its_tasks(repository, api, client, member):
    spent(repository, 1, USD="0.25")  # it asked a question
    opener = spent(repository, 1, USD="1")
    own_pulls.opened(opener, 11, "a" * 40)
    ended_as("closed", opener, 11)
    second = spent(repository, 1, USD="2")
    ended_as("merged_changed", second, 12)
    Task.objects.filter(pk=second.pk).update(amounts={"USD": "2.5"})  # a further turn, for its reply
    move(second, State.CANCELLED)
    review = spent(repository, 1, model="small", USD="0.25")
    move(review, State.CANCELLED, target={"pull": 12})
    ended_as("merged_unchanged", spent(repository, 2, USD="1"), 13)
    ended_as("open", spent(repository, 3, USD="100", unpriced=1), 14)
    own_pulls.pushed(spent(repository, 4, USD="100"), 4, "b" * 40)  # to a person's
    ended_as("merged_unchanged", spent(repository, 5, model="mixed", USD="1", CNY="7"), 15)
    ended_as("merged_unchanged", spent(repository, 6, model="partly", USD="3", unpriced=1), 16)
    ended_as("closed", spent(repository, 7, model="poor", USD="9"), 17)
    Conversation.objects.all().delete()

    large, *others = api("admin").get(WORTH).json()["rows"]

    assert not Task.objects.exists()
    assert large["outcomes"] == {"mergedUnchanged": 1, "mergedChanged": 1, "closed": 1, "open": 1, "unknown": 0}
    assert (large["costPerMerged"], large["currency"], large["costs"]) == (2.5, "USD", {"USD": 5})
    assert [(row["model"], row["costPerMerged"], row["costsPerMerged"], row["unpriced"]) for row in others] == [
        ("mixed", None, {"CNY": 7, "USD": 1}, 0),
        ("partly", None, {"USD": 3}, 1),
        ("poor", None, {}, 0),
    ]
    client.force_login(member("ada", role="admin"))
    page = client.get("/admin/", follow=True).text
    assert all(f"<td>{cost}</td>" in page for cost in ("2.50 USD", "7.00 CNY + 1.00 USD", "3.00 USD + unknown"))


@pytest.mark.offline
def test_a_member_sees_what_they_may_read_for_the_same_few_queries(tenant, api, client, member, monkeypatch):
    answers = {1: True, 2: False, 3: None}
    monkeypatch.setattr(readers, "_answers", {})
    monkeypatch.setattr(readers, "_ask", lambda question, _, at: readers.Answer(answers.get(question.gitea_id), at))
    client.force_login(member("wei"))

    def add(gitea_id):
        repository = offline.repository(tenant, f"widget{gitea_id}", gitea_id)
        for number in range(1, gitea_id + 1):
            ended_as("merged_unchanged", spent(repository, number, model=f"m{number}", USD="1"), number)
        client.get(WORTH)
        with CaptureQueriesContext(connection) as queries:
            return client.get(WORTH).json(), len(queries)

    (alone, few), _, (seen, many) = map(add, answers)

    assert few == many and seen["rows"] == alone["rows"] and (alone["incomplete"], seen["incomplete"]) == (False, True)
    page = client.get("/admin/", follow=True).text
    assert "widget1" in page and "widget2" not in page and "widget3" not in page and "those are left out" in page
    assert len(api("admin").get(WORTH).json()["rows"]) == 6
    assert api("admin", tenant="other").get(WORTH).json()["rows"] == []
    assert api("memory:read").get(WORTH).status_code == 403


@pytest.mark.offline
def test_the_upgrade_finds_earlier_pull_requests(repository, api):
    def did(task, on=None, state="confirmed", **remote_ids):
        Task.objects.filter(pk=task.pk).update(target={"pull": on})
        for kind, remote_id in remote_ids.items():
            about = {"task": task, "number": task.number, "kind": kind, "state": state, "remote_id": remote_id}
            Effect.objects.create(repository=repository, key=f"{kind}:{task.pk}", **about)

    did(spent(repository, 1, USD="0.5"))
    did(spent(repository, 1, USD="1"), push="first", pull_request="11")
    did(spent(repository, 1, model="small", CNY="2"), on=11, push="second")
    did(spent(repository, 1, USD="0.25"), on=11, state="refused", push="")
    did(spent(repository, 1, model="", unpriced=1), push="third", pull_request="12")
    did(spent(repository, 2, USD="9"), state="refused", pull_request="")
    did(spent(repository, 3, USD="9"), on=3, push="theirs")
    loader = MigrationExecutor(connection).loader
    [(name, migration)] = [each for each in loader.graph.nodes.items() if "earlier_pulls" in each[0][1]]

    migration.operations[-1].code(loader.project_state(name).apps, connection.schema_editor())

    assert list(BotPull.objects.order_by("number").values_list("number", "model", "first_head", "head")) == [
        (11, "large", "first", "second"),
        (12, "", "third", "third"),
    ]
    assert list(PullCost.objects.order_by("pk").values_list("pull__number", "currency", "cost")) == [
        (11, "USD", 1),
        (11, "USD", Decimal("0.5")),
        (11, "CNY", 2),
        (11, "USD", Decimal("0.25")),
        (12, "", None),
    ]
    assert [row["outcomes"] for row in api("admin").get(WORTH).json()["rows"]] == [NONE | {"unknown": 1}] * 2
    assert len(outcomes.due()) == 2
    BotPull.objects.filter(number=11).update(look_at=timezone.now() + timedelta(minutes=1))
    assert len(outcomes.due()) == 1
