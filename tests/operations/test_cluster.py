"""Two web processes and two workers, each with a home of its own, on PostgreSQL and Redis; and what befalls them."""

import json
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import psutil
import pytest
from filelock import FileLock
from prometheus_client.parser import text_string_to_metric_families

from capabilities.tests.scripted import ScriptedUpstream
from memory_search.tests.logs import claude_log
from tests.console.forms import form_of
from tests.support import services
from tests.support.bot import Bot, reply
from tests.support.model import API_KEY, TOKENS_PER_REQUEST, Gate, ScriptedModel, shell
from tests.support.server import Installation
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea", "postgres", "redis-server")

SECRET_KEY = "the-shared-key-0b6e2f91c4d87a35e1f09b7c6d5a4e3f2a1b0c9d8e7f"
METRICS_TOKEN = "the-scrapers-token-91c4d87a"
UPSTREAM_KEY = "the-upstreams-key-35e1f09b"


class Cluster:
    def __init__(self, folder, environment, gitea):
        self.folder, self.environment = folder, environment
        self.model, self.upstream = ScriptedModel(), ScriptedUpstream()
        self.machines, self.workers = [], {}
        self.webs = [self.machine("web") for _ in range(2)]
        self.bot = Bot(self.webs[0], gitea, self.model)

    def start(self):
        self.webs[0].start("--role=web", "--role=beat", "--mcp", wait=False)
        self.webs[1].start("--role=web", "--mcp", wait=False)
        self.staff()
        until(lambda: all(web.healthy() for web in self.webs))
        self.repo = self.bot.repo()
        return self

    def machine(self, role):
        self.machines.append(machine := Installation(self.folder / f"{role}{len(self.machines)}", **self.environment))
        return machine

    def staff(self):
        """Make up two running workers, and return them by host."""
        self.workers = {host: each for host, each in self.workers.items() if each.process.poll() is None}
        while len(self.workers) < 2:
            worker = self.machine("worker")
            worker.env |= self.model.configure(worker.home / "codex")
            worker.start("--role=worker", wait=False)
            self.workers[until(lambda: self.host_of(worker))] = worker  # noqa: B023
        until(
            lambda: (
                {(host,) for host in self.workers}
                <= set(self.sql("SELECT host FROM core_worker WHERE queue = 'turns'"))
            )
        )
        return self.workers

    def host_of(self, machine):
        return (file := machine.home / "host-id").exists() and file.read_text()

    def worker_of(self, issue):
        [(host,)] = self.sql("SELECT host FROM gitea_agent_conversation WHERE number = %s", [issue.number])
        return self.workers[host]

    def sql(self, statement, parameters=None):
        return services.sql(self.environment["SAMOVAR_DATABASE_URL"], statement, parameters)

    def clients(self, token=None):
        return [web.client(token or self.bot.token) for web in self.webs]

    def token(self, name, **fields):
        return self.bot.api("POST", "tokens/", name=name, **{"scopes": ["capability:*"], **fields})["secret"]

    def held_turn(self, cue, *before):
        """An issue whose turn is running, and the gate that lets it answer."""
        issue, gate = self.repo.issue(), Gate(reply())
        self.model.on(cue, *before, gate)
        issue.say(f"@bot {cue}")
        gate.wait()
        return issue, gate

    def answered_once(self, issue):
        task = self.bot.task(issue)
        # In a long outage a turn's token expires with its lease, and its reply then comes by way of the fallback.
        assert task["state"].startswith("succeeded") and len(self.bot.tasks(issue)) == 1
        assert (len(issue.receipts()), len(issue.finals()), len(issue.said_by_bot())) == (1, 1, 2)
        return task

    def metrics(self, web=0):
        text = self.clients(METRICS_TOKEN)[web].get("/metrics").raise_for_status().text
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return lambda name, **labels: sum(
            each.value for each in samples if each.name == f"samovar_{name}" and labels.items() <= each.labels.items()
        )

    def close(self):
        for machine in self.machines:
            machine.kill()
            print(machine.home.name, machine.log, sep="\n")
        self.model.close()
        self.upstream.close()


@pytest.fixture(scope="module")
def cluster(migrated_postgresql, redis, gitea, tmp_path_factory):
    environment = {
        "SAMOVAR_DATABASE_URL": migrated_postgresql(),
        "SAMOVAR_REDIS_URL": redis.url,
        "SAMOVAR_SECRET_KEY": SECRET_KEY,
        # The rest only makes the tests quick, or gives them something to look at.
        "SAMOVAR_LEASE_SECONDS": "15",
        "SAMOVAR_RETRY_SECONDS": "0",
        "SAMOVAR_POLL_SECONDS": "5",
        "SAMOVAR_CAPABILITY_PAGE_SIZE": "2",
        "SAMOVAR_METRICS_TOKEN": METRICS_TOKEN,
        "SAMOVAR_LOG_FORMAT": "json",
        "SAMOVAR_LOG_LEVEL": "debug",
    }
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), environment, gitea)) as machines:
        yield machines.start()


def rpc(client, method, **params):
    return client.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def search(client, query):
    return client.get("/api/v1/memory/search/", params={"query": query}).raise_for_status().json()


def runs_codex(machine):
    for process in machine.processes():
        with suppress(psutil.NoSuchProcess):  # it has ended since it was listed
            if process.name() == "codex":
                return True
    return False


def test_a_rate_limit_is_one_count_for_all_web_processes(cluster):
    clients = cluster.clients(cluster.token("limited", rate=5))
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda each: rpc(each, "tools/call", name="capability.ping"), clients * 6))
    assert sum("RATE_LIMITED" in answer.text for answer in answers) == 7


def test_a_cursor_from_one_web_process_goes_on_at_the_other(cluster):
    first, second = cluster.clients()
    page = rpc(first, "tools/list").json()["result"]
    rest = [rpc(client, "tools/list", cursor=page["nextCursor"]).json()["result"] for client in (first, second)]
    assert rest[0] == rest[1]
    assert page["tools"][-1]["name"] < rest[1]["tools"][0]["name"]


def test_a_call_that_is_approved_at_both_web_processes_runs_once(cluster):
    api, upstream = cluster.bot.api, cluster.upstream
    added = api("POST", "upstreams/", name="up", url=upstream.url, credentials={"X-Key": UPSTREAM_KEY})
    api("POST", f"upstreams/{added['id']}/enable/")
    api("PATCH", f"upstream-tools/{api('GET', 'upstream-tools/')['results'][0]['id']}/", risk="HIGH")
    rpc(cluster.clients(cluster.token("asker"))[1], "tools/call", name="up.echo", arguments={})
    [approval] = api("GET", "approvals/", state="pending")["results"]

    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda each: each.post(f"/api/v1/approvals/{approval['id']}/approve/"), cluster.clients())
        assert sorted(answer.status_code for answer in answers) == [200, 409]
    until(lambda: api("GET", f"approvals/{approval['id']}/")["state"] == "succeeded")
    assert len(upstream.received("tools/call")) == 1


def test_a_form_that_is_sent_to_both_web_processes_is_carried_out_once(cluster):
    password = "a-password-5c1e77d0"
    cluster.bot.api("POST", "members/", username="clicker", role="admin", password=password)
    first, second = browsers = [web.client() for web in cluster.webs]
    signing_in = form_of(first.get("/admin/login/"), "username") | {"username": "clicker", "password": password}
    assert first.post("/admin/login/", data=signing_in).status_code == 302
    second.cookies = first.cookies

    def send_twice(path, **fields):
        form = form_of(first.get(path), "_tenant") | fields
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda browser: browser.post(path, data=form), browsers))

    def the_secret(answers):
        [secret] = {re.search(r"smv_[-\w]{20,}", answer.text)[0] for answer in answers}
        assert "result" in rpc(cluster.clients(secret)[1], "tools/list").json()
        assert secret not in repr(cluster.sql("SELECT * FROM core_submission"))
        return secret

    made = the_secret(send_twice("/admin/core/token/add/", name="clicked"))
    [(token,)] = cluster.sql("SELECT id FROM core_token WHERE name = 'clicked'")
    path = f"/admin/core/token/{token}/change/"
    edition = re.search(r'name="rotate" value="(\w+)"', first.get(path).text)[1]
    assert the_secret(send_twice(path, rotate=edition)) != made
    for browser, answer in zip(browsers, send_twice(path, revoke=""), strict=True):
        assert "The token is revoked." in browser.get(answer.headers["Location"]).text


def test_each_web_host_searches_and_a_removal_holds_whatever_its_lag(cluster, tmp_path):
    cluster.webs[0].run("user", "add", "reader")
    reader = cluster.token("reader", scopes=["memory:read"], user="reader")
    near, far = cluster.clients(reader)
    for name in ("removed", "withdrawn", "stays"):
        claude_log(tmp_path, name, f"the pelican {name}")
    folder = {"path": str(tmp_path), "sharedWith": ["tenant"]}
    source = cluster.clients()[0].post("/api/v1/memory/sources/", json=folder).json()
    assert source["host"] == cluster.host_of(cluster.webs[0])
    until(lambda: all(len(search(client, "pelican")["hits"]) == 3 for client in (near, far)), "both indexes")

    with FileLock(cluster.webs[1].home / "memory" / "index-1.lock"):  # which keeps that host from indexing
        claude_log(tmp_path, "fresh", "the pelican is fresh")
        until(lambda: len(search(near, "pelican")["hits"]) == 4)
        assert cluster.bot.rest.delete("/api/v1/memory/sessions/removed/").status_code == 204
        cluster.bot.api("POST", "memory/sessions/withdrawn/share/", sharedWith=[])

        lagging = search(far, "pelican")
        assert ([hit["sessionId"] for hit in lagging["hits"]], lagging["catchingUp"]) == (["stays"], True)
        assert cluster.metrics(web=1)("index_lag_sessions") >= 1

    until(lambda: cluster.metrics(web=1)("index_lag_sessions") == 0, "its worker to catch up unasked")
    assert {hit["sessionId"] for hit in search(far, "pelican")["hits"]} == {"stays", "fresh"}


def test_a_conversation_stays_with_its_worker_and_goes_on_when_that_is_lost(cluster):
    bot, issue = cluster.bot, cluster.repo.issue()
    first = bot.ask(issue, "remember the heron", reply("Noted: heron."))
    worker = cluster.worker_of(issue)
    until(lambda: search(cluster.clients()[1], "remember the heron")["hits"], "the worker's log to be archived")

    # Asleep, its turns worker cannot win the next task by luck: the other machine has to leave it alone.
    sleeper, gate = worker.child("worker", "turns"), Gate(reply("Too late."))
    cluster.model.on("which bird", gate)
    sleeper.suspend()
    issue.say("@bot which bird was it?")
    until(lambda: cluster.metrics()("queue_oldest_seconds") > 4 or cluster.model.asked("which bird"))
    sleeper.resume()
    gate.wait()
    assert cluster.worker_of(issue) is worker
    assert bot.tasks(issue)[1]["threadId"] == first["threadId"]

    cluster.model.on("which bird", reply("A heron."))
    worker.kill()
    shutil.rmtree(worker.home)

    second = bot.task(issue, 2)
    assert (second["state"], cluster.worker_of(issue) is worker) == ("succeeded", False)
    assert second["threadId"] != first["threadId"]
    assert "Noted: heron." in cluster.model.asked("which bird")[-1].text
    assert (len(issue.receipts()), len(issue.finals()), len(issue.said_by_bot())) == (2, 2, 4)


def test_stopping_a_worker_hands_its_turn_to_the_other_uncounted(cluster):
    cluster.staff()
    issue, _ = cluster.held_turn("outlast the worker")
    worker = cluster.worker_of(issue)
    cluster.model.on("outlast the worker", reply())
    worker.process.send_signal(signal.SIGTERM)

    task = cluster.answered_once(issue)
    assert worker.process.wait(60) == 0
    assert cluster.worker_of(issue) is not worker
    assert cluster.sql("SELECT retries, restarts FROM gitea_agent_task WHERE id = %s", [task["id"]]) == [(0, 0)]


def test_redis_restarted_empty_loses_no_mention(cluster, redis):
    issue = cluster.repo.issue()
    cluster.model.on("without redis", reply())
    redis.stop()
    try:
        issue.say("@bot without redis")
        cluster.bot.delivery(issue, event="issue_comment", outcome="accepted")
        assert rpc(cluster.clients()[1], "tools/call", name="capability.ping").json()["result"]["isError"] is False
        figure = cluster.metrics()
        assert (figure("broker_up"), figure("tasks", state="queued")) == (0, 1)
    finally:
        redis.start()
    cluster.answered_once(issue)


def test_postgresql_restarted_gives_503_meanwhile_and_loses_no_mention(cluster, postgresql):
    running, gate = cluster.held_turn("through the outage")
    unheard = cluster.repo.issue()
    cluster.model.on("during the outage", reply())
    [hook] = cluster.repo.api("GET", "/hooks")
    web, worker = cluster.clients()[1], cluster.worker_of(running)
    postgresql.stop()
    try:
        unheard.say("@bot during the outage")
        answers = {
            "rest": web.get("/api/v1/gitea/tasks/"),
            "search": web.get("/api/v1/memory/search/?query=x"),
            "mcp": rpc(web, "tools/call", name="capability.ping"),
            "metrics": web.get("/metrics"),
            "health": web.get("/healthz?role=web"),
            "webhook": httpx2.post(hook["config"]["url"], json={}, timeout=120),
            "page": web.get("/admin/", headers={"Accept": "text/html", "Cookie": f"samovar_session={'a' * 32}"}),
        }
        gate.open()  # the turn ends while there is no database to tell
        until(lambda: not runs_codex(worker), "the turn to end")
    finally:
        postgresql.start()
    assert {name: answer.status_code for name, answer in answers.items()} == dict.fromkeys(answers, 503)
    assert [client.get("/api/v1/gitea/tasks/").status_code for client in cluster.clients() * 4] == [200] * 8
    turns = cluster.bot.report(cluster.answered_once(running))["turns"]
    assert [turn["kind"] for turn in turns].count("main") == 1
    cluster.answered_once(unheard)


def test_logs_and_metrics_follow_a_task_and_nothing_holds_a_secret(cluster, gitea):
    """It comes last, to read what the outages above have logged as well."""
    in_the_repository = "ghp_" + "a1B2c3D4e5" * 4
    cluster.repo.commit({".env": f"GITHUB_TOKEN={in_the_repository}\n"})
    before, issue = cluster.metrics(), cluster.repo.issue()
    leaked = reply(f"Found {in_the_repository} and {gitea.tokens['bot']}.")
    task = cluster.bot.ask(issue, "show the settings", shell("cat .env; env"), leaked)
    cluster.upstream.faults["tools/list"] = "quote_credentials"
    for upstream in cluster.bot.api("GET", "upstreams/")["results"]:
        cluster.bot.api("POST", f"upstreams/{upstream['id']}/refresh/")
    cluster.clients("smv_" + "x" * 43)[0].get(f"/api/v1/audit/?token={cluster.bot.token}")

    logged = "SELECT 1 FROM capabilities_callrecord WHERE task_id = %s AND capability = 'gitea.reply'"
    until(lambda: cluster.sql(logged, [task["id"]]), "the call log's next batch")
    after = cluster.metrics(web=1)
    assert after("tasks_finished_total", state="succeeded") - before("tasks_finished_total", state="succeeded") == 1
    assert after("model_tokens_total") - before("model_tokens_total") == 3 * TOKENS_PER_REQUEST
    replies = {"capability": "gitea.reply", "outcome": "SUCCESS"}
    assert after("tool_calls_total", **replies) - before("tool_calls_total", **replies) == 1

    def lines():
        """Without one that is still being written."""
        return [json.loads(line) for machine in cluster.machines for line in machine.log.split("\n")[:-1]]

    # The worker logs the task's end after it has stored it.
    until(lambda: any(line["message"].startswith(f"task {task['id']} is ") for line in lines()), "the task's last line")
    ended = [line for line in lines() if line.get("taskId") == task["id"]][-1]
    assert ended["message"].startswith(f"task {task['id']} is succeeded")
    hooks = {line["requestId"] for line in lines() if line["message"].startswith("POST /hooks/")}
    assert hooks & {line.get("requestId") for line in lines() if "taskId" in line}

    [hook] = cluster.repo.api("GET", "/hooks")
    planted = [SECRET_KEY, METRICS_TOKEN, UPSTREAM_KEY, API_KEY, services.PASSWORD, in_the_repository]
    planted += [cluster.bot.token, gitea.tokens["bot"], hook["config"]["url"].rstrip("/").rpartition("/")[2]]
    planted.append(cluster.bot.api("GET", "gitea/servers/1/")["secret"])
    places = {
        "logs": json.dumps(lines()),
        "metrics": cluster.bot.rest.get("/metrics").text,
        "audit": repr(cluster.sql("SELECT * FROM core_auditevent")),
        "calls": repr(cluster.sql("SELECT * FROM capabilities_callrecord")),
        "report": json.dumps(cluster.bot.report(task)),
        "comments": json.dumps(cluster.repo.api("GET", "/issues/comments")),
    }
    assert in_the_repository in cluster.bot.outputs("show the settings")[0]
    assert "Found [masked] and [masked]" in issue.final().replace("\\", "")
    assert [(place, secret) for place, text in places.items() for secret in planted if secret in text] == []
