"""Failing CI on the bot's own pull requests."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from gitea_agent.forge import verdicts
from gitea_agent.forge.objects import User
from gitea_agent.forge.server import Gitea
from gitea_agent.intake import red_ci
from gitea_agent.intake.comment_commands import withdraw
from gitea_agent.models import BotPull, Effect, Instance, Task
from gitea_agent.queue import claims
from gitea_agent.repositories.connect import adopt
from gitea_agent.run import runner
from gitea_agent.tests import offline
from gitea_agent.tests.actions_runner import Runner
from gitea_agent.triggers import Withdrawal, as_json
from tests.support.bot import fix, propose, reply
from tests.support.gitea import CALC, Thread
from tests.support.model import shell, tool
from tests.support.waiting import until

WORKFLOW = "name: CI\non: pull_request\njobs:\n" + "".join(
    f"  {job}:\n    runs-on: linux\n    steps:\n      - run: make\n" for job in ("unit", "lint", "docs")
)
with_gitea = pytest.mark.needs("gitea")


def head_of(pull):
    return pull.repo.api("GET", f"/pulls/{pull.number}")["head"]["sha"]


def report(repo, commit, context="ci/woodpecker/pr/test", state="failure", by="alice", **more):
    repo.api("POST", f"/statuses/{commit}", context=context, state=state, by=by, **more)


@pytest.mark.parametrize(
    ("on_the_head", "on_the_base", "is_same"),
    [
        ("CI / test (3.12) (pull_request)", "CI / test (3.12) (push)", True),
        ("CI / test (3.12) (pull_request)", "CI / test (3.13) (push)", False),
        ("ci/woodpecker/pr/test/2", "ci/woodpecker/push/test/2", True),
        ("ci/woodpecker/pr/pr", "ci/woodpecker/push/push", False),
        ("continuous-integration/drone/pr", "continuous-integration/drone/push", True),
    ],
)
def test_a_job_is_known_again_under_another_event(on_the_head, on_the_base, is_same):
    assert (verdicts.job_name(on_the_head) == verdicts.job_name(on_the_base)) == is_same


@with_gitea
def test_ci_that_never_turns_green_costs_three_tasks_and_ends_in_one_comment(bot, gitea):
    repo = bot.repo({"calc.py": CALC, ".gitea/workflows/ci.yml": WORKFLOW})
    bot.commit_file(repo, "[ci]\nfix = true\n")
    mend = [shell("echo '# again' >> calc.py"), propose("Try again"), reply("That should do.")]
    overreach = [
        tool("gitea.create_issue", title="CI is red"),
        tool("gitea.update_issue", state="closed"),
        tool("gitea.propose_change", title="Elsewhere", newPullRequest=True),
    ]
    bot.model.on("never green", *mend)
    bot.model.on("unit says 1 != 2", *overreach, *mend)
    bot.ask(repo.issue(), "open one for CI", *fix())
    pull, actions = Thread(repo, 2), Runner(repo)

    actions.fail_next_job(["unit says 1 != 2", f"token {gitea.tokens['bot']}"])
    actions.fail_next_job(["lint says E501"])
    actions.fail_next_job(["docs were cut short"], "RESULT_CANCELLED")
    first = bot.task(pull)

    assert (first["state"], first["requester"]) == ("succeeded", "bob")
    asked = bot.model.asked("unit says 1 != 2")[-1]
    assert "lint says E501" in asked.prompt and "cut short" not in asked.prompt
    assert gitea.tokens["bot"] not in asked.prompt and "unit says" not in asked.request
    assert all("A task that mends CI" in output for output in asked.outputs[:3])

    for nth in (2, 3, 4):
        report(repo, head_of(pull), description="It is never green", target_url="https://ci.invalid/7")
        for _ in range(3):
            actions.fail_next_job(["fine"], "RESULT_SUCCESS")
        assert nth == 4 or bot.task(pull, nth)["state"] == "succeeded"

    [comment] = until(pull.notices, "the comment for a person", every=0.4)
    assert "All 3 tries" in comment and "`ci/woodpecker/pr/test`" in comment and "@bob" in comment
    assert "It is never green | https://ci.invalid/7" in bot.model.asked("never green")[-1].prompt
    assert [f"try {nth} of 3" in each for nth, each in enumerate(pull.receipts(), 1)] == [True] * 3
    assert len(bot.tasks(pull)) == 3 and len(repo.subjects_in(*repo.pulls())) == 4
    assert bot.query("SELECT ci_end FROM gitea_agent_botpull WHERE repository_id = ?", repo.id) == [("tries_used",)]


class Watched:
    """A pull request that the bot has opened for bob, with no webhook and no worker."""

    def __init__(self, tenant, gitea):
        self.repo = repo = gitea.repo()
        self.base, self.pull = repo.branches()["main"], repo.pull({"new.py": "1\n"}, by="bot")
        self.head, token = head_of(self.pull), gitea.tokens["bot"]
        bot_id = gitea.api("GET", "/user", by="bot")["id"]
        self.instance = Instance.objects.create(
            tenant=tenant, url=gitea.url, token=token, bot_id=bot_id, bot_login="bot"
        )
        self.repository = adopt(self.instance, Gitea(gitea.url, token).repo_named(repo.name), timezone.now())
        self.set(fix_ci=True, language="en")
        asked, bob = offline.task(self.repository, 99), User("bob", gitea.api("GET", "/user", by="bob")["id"])
        Task.objects.update(state="succeeded", trigger=asked.trigger | {"sender": as_json(bob), "may_write": True})
        Effect.objects.update(kind="pull_request", state="confirmed", remote_id=1)
        BotPull.objects.create(tenant=tenant, repository=self.repository, number=1, head=self.head)

    def set(self, **settings):
        type(self.repository).objects.update(**settings)

    def report(self, *args, **fields):
        report(self.repo, self.head, *args, **fields)

    def poll(self):
        """The states of the tries."""
        red_ci.poll(self.instance, everything=True)
        return list(Task.objects.filter(way="red_ci").order_by("pk").values_list("state", flat=True))

    def said(self):
        return list(Effect.objects.filter(number=1, kind__in=Effect.QUEUED).values_list("body", flat=True))


@pytest.fixture
def watched(tenant, gitea):
    return Watched(tenant, gitea)


@with_gitea
def test_only_a_failure_of_the_heads_own_starts_a_try_and_a_held_change_ends_them(watched, monkeypatch):
    watched.report("samovar/check")
    watched.report("samovar/config")
    watched.report("by the bot", by="bot")
    watched.report("CI / docs (pull_request)", description="Has been cancelled")
    watched.report("CI / old (pull_request)")
    report(watched.repo, watched.base, "CI / old (push)")
    assert watched.poll() == []

    watched.report("slow", "pending")
    watched.report(description="1 failed, 2 skipped")
    assert watched.poll() == []
    monkeypatch.setattr(red_ci, "LONGEST_WAIT", timedelta(0))
    watched.set(fix_ci=False, file={"ci": {"fix": True}})
    assert watched.poll() == []

    watched.set(fix_ci=None, daily_tasks=1)
    assert watched.poll() == watched.poll() == []
    [about_the_budget] = watched.said()
    watched.set(daily_tasks=None)
    assert watched.poll() == watched.poll() == ["queued"]

    watched.report(state="success")
    runner.run(claims.claim())
    assert watched.poll() == ["cancelled"] and watched.said() == [about_the_budget]

    watched.report()
    assert watched.poll() == ["cancelled", "queued"]
    task = Task.objects.latest("pk")
    Task.objects.filter(pk=task.pk).update(state="succeeded")
    Effect.objects.create(repository=task.repository, task=task, number=1, kind="push", key="push", state="held")
    assert watched.poll() == watched.poll() == ["cancelled", "succeeded"]
    [_, comment] = watched.said()
    assert "waits for an admin" in comment and "CI / old" not in comment


@with_gitea
@pytest.mark.django_db(transaction=True)
def test_looks_side_by_side_start_one_try_and_one_that_pushes_nothing_ends_in_one_comment(watched):
    watched.report()

    def at_once():
        with ThreadPoolExecutor(4) as threads:
            return list(threads.map(lambda _: (watched.poll(), connection.close()), range(4)))

    at_once()
    assert watched.poll() == ["queued"]
    Task.objects.update(state="succeeded")
    asked = Task.objects.get(number=99)
    by_another_bot = asked.trigger | {"text": "@bot fix it\n\n<!-- samovar:final task=1 -->"}
    Task.objects.filter(pk=asked.pk).update(trigger=by_another_bot)
    at_once()

    [comment] = watched.said()
    assert "pushed nothing" in comment and "@bob" not in comment and watched.poll() == ["succeeded"]


@with_gitea
def test_another_accounts_push_ends_the_tries_even_if_the_bot_pushes_again(watched):
    repo = watched.repo
    repo.commit({"theirs.py": "1\n"}, branch="feature", by="bob")
    until(lambda: "bob" in [each["user"]["login"] for each in repo.api("GET", "/issues/1/timeline")], "the push")
    watched.head = repo.commit({"mine.py": "1\n"}, branch="feature", by="bot")
    BotPull.objects.update(head=watched.head)
    watched.report()

    assert watched.poll() == watched.said() == [] and BotPull.objects.get().ci_end == "pushed_to"


@with_gitea
def test_polling_backs_off_from_a_quiet_pull_request_and_a_closed_one_drops_its_try_in_silence(watched, monkeypatch):
    in_ten_hours = timezone.now() + timedelta(hours=10)
    with monkeypatch.context() as later:
        later.setattr(Gitea, "now", in_ten_hours)
        assert watched.poll() == []
    assert round((BotPull.objects.get().ci_poll_at - timezone.now()) / timedelta(hours=1)) == 1

    watched.report()
    red_ci.poll(watched.instance, everything=False)
    assert not Task.objects.filter(way="red_ci").exists()
    BotPull.objects.update(ci_poll_at=timezone.now())
    red_ci.poll(watched.instance, everything=False)

    watched.pull.edit(state="closed")
    withdraw(watched.repository, Withdrawal(1, timezone.now()), by="system")
    runner.run(claims.claim())
    assert watched.poll() == ["cancelled"] and watched.said() == []


@with_gitea
def test_a_try_gives_way_to_a_question_of_a_task_that_went_ahead_of_it(watched):
    watched.report()
    assert watched.poll() == ["queued"]
    asked = offline.task(watched.repository, 1)
    Task.objects.filter(pk=asked.pk).update(state="waiting_user")

    runner.run(claims.claim())

    assert watched.poll() == ["cancelled"]
    Task.objects.filter(pk=asked.pk).update(state="succeeded")
    assert watched.poll() == ["cancelled", "queued"]


@with_gitea
def test_a_try_needs_the_rights_that_whoever_asked_has_now(watched):
    watched.report()
    assert watched.poll() == ["queued"]
    watched.repo.api("DELETE", "/collaborators/bob")

    runner.run(claims.claim())

    assert watched.poll() == ["cancelled"]
    [comment] = watched.said()
    assert "may still ask" in comment and "@bob" not in comment
