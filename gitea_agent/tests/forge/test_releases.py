"""Forgejo, and the releases of Gitea that are not run here."""

import hashlib
import hmac
import json
from datetime import UTC, datetime

import httpx2
import pytest

from capabilities import Refusal
from gitea_agent.effects import pulls
from gitea_agent.forge import hooks
from gitea_agent.forge.repository import Forge
from gitea_agent.forge.server import Gitea
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Effect, Instance, SeenRun
from gitea_agent.repositories.connect import adopt
from gitea_agent.tests import offline
from gitea_agent.tests.actions_runner import Runner
from gitea_agent.tests.forge.releases import RELEASES
from gitea_agent.tools import ci
from samovar.core.checkup import run_checks
from tests.support.bot import reply
from tests.support.gitea import Thread
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")
JOB = "  {}:\n    runs-on: {}\n    steps:\n      - run: make\n"


@pytest.fixture(scope="module")
def built(gitea):
    """A commit whose job `unit` has failed and whose `docs` waits, on top of another commit with a run."""
    repo = gitea.repo({".gitea/workflows/ci.yml": "on: push\njobs:\n" + JOB.format("old", "none")})
    workflow = "name: CI\non: push\njobs:\n" + JOB.format("unit", "linux") + JOB.format("docs", "none")
    repo.head = repo.commit({".gitea/workflows/ci.yml": workflow}, new_branch="next")
    repo.api("POST", f"/statuses/{repo.head}", context="lint", state="success")
    Runner(repo).fail_next_job(["1 != 2"])
    until(lambda: repo.api("GET", f"/commits/{repo.head}/status")["state"] == "failure", "the job's status")
    return repo


@pytest.fixture
def connect(tenant, gitea, proxy):
    def connect(repo, release):
        RELEASES[release].play(proxy, gitea)
        server = Gitea(proxy.url, gitea.tokens["bot"])
        bot = {"token": server.token, "bot_id": server.bot().id, "bot_login": "bot", "hook_secret": offline.SECRET}
        instance = Instance.objects.create(tenant=tenant, url=proxy.url, **bot)
        return adopt(instance, server.repo_named(repo.name), datetime(2020, 1, 1, tzinfo=UTC))

    return connect


def task_on(repository, commit):
    task = offline.task(repository)
    task.target = {"base": "main", "base_commit": commit, "branch": "next", "head": commit}
    return task


def doctor():
    [(_, finding)] = run_checks(["ci"])
    return f"{finding.level}: {finding.message}"


@pytest.mark.parametrize("release", ["gitea-1.26", "forgejo-16", "small-pages", "unfiltered"])
def test_jobs_and_logs_are_read_where_the_server_lists_them(built, connect, release):
    task = task_on(connect(built, release), built.head)

    _, checks, note = ci.checks(task)

    ids = {name: job_id for name, _, _, job_id in checks}
    assert sorted(check[0] for check in checks) == ["docs", "lint", "unit"] and note == ""
    assert ("unit", "failure", "", ids["unit"]) in checks
    assert ci.log(task, ids["unit"], 0) == ("1 != 2", 1)
    with pytest.raises(Refusal, match="it has not run"):
        ci.log(task, ids["docs"], 0)
    assert doctor().startswith("ok")


@pytest.mark.parametrize("release", ["gitea-1.22", "forgejo-15"])
def test_without_logs_the_checks_are_shown_and_the_tools_and_doctor_say_so(built, connect, release):
    task = task_on(connect(built, release), built.head)

    _, checks, note = ci.checks(task)

    assert len(checks) == 3 and ("CI / unit (push)", "failure") in [check[:2] for check in checks]
    assert "has no logs" in note
    with pytest.raises(Refusal, match="has no logs"):
        ci.log(task, 1, 0)
    assert doctor().startswith("warning") and "has no logs" in doctor()


def test_a_job_whose_run_the_bot_may_not_list_is_shown_with_the_reason(built, connect):
    _, checks, note = ci.checks(task_on(connect(built, "gitea-1.25"), built.head))

    assert [check[3] for check in checks] == [None] * 3 and "did not tell the bot the ids" in note


def test_gitea_1_24_tells_of_a_job_by_webhook_and_serves_its_log(built, connect, client):
    repository = connect(built, "gitea-1.24")
    task, hook = task_on(repository, built.head), offline.Webhook(client, repository.instance)
    [job] = [each for each in built.api("GET", "/actions/jobs")["jobs"] if each["name"] == "unit"]

    for state in ({**job, "status": "queued", "conclusion": ""}, job):
        payload = {"action": state["status"], "workflow_job": state, "repository": built.api("GET")}
        assert hook.send("workflow_job", payload).json()["outcome"] == "noted"

    _, checks, note = ci.checks(task)
    assert checks[0] == ("unit", "failure", "", job["id"]) and "did not tell the bot the ids" in note
    assert sorted(check[0] for check in checks[1:]) == ["CI / docs (push)", "lint"]
    assert ci.log(task, job["id"], 0) == ("1 != 2", 1)
    assert "does not list Actions jobs" in doctor()


def test_a_proxy_that_has_lost_its_server_is_not_taken_for_a_missing_feature(built, connect, proxy):
    connect(built, "gitea-1.26")
    proxy.on("GET", times=99, status=404, page=True)

    assert doctor().startswith("failed") and "did not come from Gitea's API" in doctor()


def test_failed_checks_come_first_when_there_are_too_many(built, connect, monkeypatch):
    monkeypatch.setattr(ci, "MOST_CHECKS", 1)

    _, checks, note = ci.checks(task_on(connect(built, "gitea-1.22"), built.head))

    assert [check[1] for check in checks] == ["failure"] and "1 of 3 checks" in note


@pytest.mark.parametrize(("release", "kept"), [("gitea-1.25", "workflow_run"), ("gitea-1.24", "workflow_job")])
def test_the_webhook_has_the_ci_event_that_the_server_offers(gitea, connect, release, kept):
    forge = Forge(connect(repo := gitea.repo({}), release))
    instance = forge.repository.instance

    assert hooks.install(forge, forge.repo, instance, gitea.url + instance.hook_path)

    [hook] = repo.api("GET", "/hooks")
    assert [event for event in hook["events"] if "workflow" in event] == [kept]
    assert "pull_request_comment" in hook["events"]


def test_forgejo_is_asked_for_its_own_events_which_carry_the_repository_inside_the_run(gitea, connect, proxy, client):
    forge = Forge(connect(repo := gitea.repo({}), "forgejo-16"))
    instance, asked = forge.repository.instance, proxy.on("POST .*/hooks", "action_run_failure")
    hooks.install(forge, forge.repo, instance, gitea.url + instance.hook_path)
    run = {"id": 7, "commit_sha": "a" * 40, "status": "failure", "repository": repo.api("GET"), "trigger_user": None}

    answer = offline.Webhook(client, instance).send("action_run_failure", {"action": "failure", "run": run})

    assert asked.hits == 1 and len(repo.api("GET", "/hooks")) == 1
    assert answer.json()["outcome"] == "noted" and not Delivery.objects.exists()
    assert list(SeenRun.objects.values_list("run_id", "commit")) == [(7, "a" * 40)]


def test_somebody_elses_pull_request_is_not_taken_for_the_bots_where_poster_is_ignored(gitea, connect):
    repo = gitea.repo()
    repo.pull({"extra.py": "1\n"}, branch="taken")
    task = offline.task(connect(repo, "gitea-1.22"))
    effect = Effect.objects.create(repository=task.repository, task=task, number=1, kind="pull_request", key="pull")

    with pytest.raises(Failure) as raised:
        pulls.open_pull(Forge(task.repository), effect, task, title="Mine", above="", head="taken", base="main")

    assert "409" in raised.value.detail


def test_a_comment_without_its_pull_request_never_runs_what_a_stranger_pushed_afterwards(bot, gitea):
    repo = bot.connect(gitea.repo(), webhooks=False)
    fields = {"url": bot.gitea_url, "token": gitea.tokens["bot"], "repositories": [repo.name], "webhooks": False}
    connection = bot.api("POST", "gitea/repositories/connect/", **fields)
    fork = type(repo)(gitea, repo.api("POST", "/forks", by="carol")["full_name"])
    fork.commit({"extra.py": "seen = 1\n"}, new_branch="patch", by="carol")
    opened = repo.api("POST", "/pulls", title="Extra", head="carol:patch", base="main", by="carol")
    pull = Thread(repo, opened["number"])

    def deliver(comment):
        about = {"issue": repo.api("GET", f"/issues/{pull.number}"), "repository": repo.api("GET", by="bob")}
        body = json.dumps({"action": "created", "comment": comment, "sender": comment["user"], **about}).encode()
        headers = {
            "X-Gitea-Event-Type": "pull_request_comment",
            "X-Gitea-Delivery": f"old-{comment['id']}",
            "X-Gitea-Signature": hmac.new(connection["secret"].encode(), body, hashlib.sha256).hexdigest(),
        }
        assert httpx2.post(connection["webhookUrl"], content=body, headers=headers, timeout=60).status_code == 202

    def pushes():
        return [each for each in repo.api("GET", f"/issues/{pull.number}/timeline") if each["type"] == "pull_push"]

    bot.model.on("read the old fork", reply())
    first = pull.say("@bot read the old fork")
    fork.commit({"extra.py": "slipped_in = 1\n"}, branch="patch", by="carol")
    until(lambda: any(each["id"] > first["id"] for each in pushes()), "the push in the timeline")

    deliver(first)
    assert bot.task(pull)["errorCode"] == "head_replaced"

    deliver(pull.say("@bot read the old fork, as it is now"))
    assert bot.task(pull, 2)["state"] == "succeeded"
