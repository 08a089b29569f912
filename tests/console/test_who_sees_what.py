"""Every door to a session, as each kind of caller, against one table. A real Gitea says who reads what."""

import json
import re
from contextlib import closing
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from gitea_agent.forge.client import Client as GiteaClient
from gitea_agent.forge.objects import Repo
from gitea_agent.models import Instance, Step, Task, TaskTotal, Turn
from gitea_agent.repositories import readers
from gitea_agent.repositories.connect import adopt
from gitea_agent.run.journal import register_log
from gitea_agent.tests import offline
from memory_search import tasks
from memory_search.archive import sharing, sources
from memory_search.archive.receive import receive
from memory_search.archive.store import Sharing
from memory_search.archive.transcripts import transcript_url
from memory_search.client.protocol import Push
from memory_search.indexing import files
from memory_search.models import Session
from memory_search.readers.logs import open_log
from memory_search.search.local import LocalRemote
from memory_search.tests.logs import codex_log
from samovar.core.identity import Binding, caller_for_token
from samovar.core.management.base import operator_in
from samovar.core.tokens import create_bound_token, create_token
from tests.support.proxy import Proxy

pytestmark = pytest.mark.needs("gitea")

#: The bot's sessions, by their repository. It is an admin of all but `team`, where it only writes.
BOTS = {"public", "private", "team", "mixed", "limited"}
ADMINS = BOTS | {"folder", "sharedfolder", "sharedlaptop"}
EVERYONE = {"public", "sharedfolder", "sharedlaptop"}
WHO_SEES_WHAT = {
    "admin": ADMINS,
    "token without a user": ADMINS,
    "token without a user, which pushed": ADMINS | {"robot"},
    "member with no link": EVERYONE,
    "member who pushed": EVERYONE | {"laptop", "agentslaptop", "readerslaptop"},
    "linked collaborator": EVERYONE | {"private", "team", "mixed", "limited", "readerslaptop"},
    "linked member of teams that read code": EVERYONE | {"team", "mixed", "limited"},
    "linked member of a team that only writes issues": EVERYONE | {"limited"},
    "linked outsider": EVERYONE | {"limited"},
    "linked outsider with a collaborator's old login": EVERYONE,
    "linked to a collaborator's id on another Gitea": EVERYONE,
    "agent of the private repository": {"private", "agentslaptop"},
    "agent of the public repository": {"public"},
    "agent that was widened to the tenant": EVERYONE | {"limited"},
    "admin of another tenant": set(),
}
#: Tasks and their charts are for those who manage the tenant.
SEE_TASKS = {"admin"}
SESSIONS = set().union(*WHO_SEES_WHAT.values())
SCOPES = ["memory:read", "memory:write", "capability:*"]
PAGES, REST = "/admin/memory_search/session/", "/api/v1/memory/"


@pytest.fixture(scope="session")
def repos(gitea):
    for login in ("coder", "triager", "mallory"):
        gitea.add_user(login)
    for name, visibility in {
        "readers-team": "private",
        "readers-mixed": "public",
        "readers-limited": "limited",
    }.items():
        gitea.api("POST", "/orgs", username=name, visibility=visibility)
    code = {"repo.code": "read", "repo.pulls": "read"}
    for org, name, fields, members in [
        ("readers-team", "code", {"units_map": code}, ["coder"]),
        ("readers-mixed", "code", {"units_map": code}, ["coder", "bot"]),
        ("readers-mixed", "issues", {"units": ["repo.issues", "repo.pulls"], "permission": "write"}, ["triager"]),
    ]:
        fields = {"permission": "read", "includes_all_repositories": True} | fields
        team = gitea.api("POST", f"/orgs/{org}/teams", name=name, **fields)
        for login in members:
            gitea.api("PUT", f"/teams/{team['id']}/members/{login}")
    return {
        "public": gitea.repo({}),
        "private": gitea.repo({}, private=True),
        "team": gitea.repo({}, owner="readers-team", private=True, bot="write"),
        "mixed": gitea.repo({}, owner="readers-mixed", private=True),
        "limited": gitea.repo({}, owner="readers-limited"),
    }


class Team:
    def __init__(self, gitea, url, repos, operator, member, settings, folder):
        self.gitea, self.operator, self.member, self.folder = gitea, operator, member, folder
        bot = {"token": gitea.tokens["bot"], "bot_id": self.id_of("bot"), "bot_login": "bot"}
        instance = Instance.objects.create(tenant_id=operator.tenant_id, url=url, **bot)
        self.tasks = {}
        for name, repo in repos.items():
            found = GiteaClient(url, instance.token).get(f"/repos/{repo.name}", Repo)
            task = self.tasks[name] = offline.task(adopt(instance, found, timezone.now()))
            ended = {"state": "succeeded", "finished_at": timezone.now(), "tokens": 1000}
            Task.objects.filter(pk=task.pk).update(reply=f"said-{name}", diff=f"+said-{name}", **ended)
            TaskTotal.add(task.pk)
            turn = Turn.objects.create(task=task, kind="main", thread_id=name)
            Step.objects.create(turn=turn, kind="command", title="cat", text=f"said-{name}")
            register_log(task, name, path=self.log(settings.CODEX_HOME, name), host=settings.HOST_ID)

    def id_of(self, login):
        return self.gitea.api("GET", f"/users/{login}")["id"]

    def log(self, folder, name, remote=None):
        return codex_log(folder, name, f"payment said-{name}", remote=remote)

    def push(self, secret, name, *share):
        log = self.log(self.folder / "pushed", name, self.tasks["private"].repository.url)
        receive(Push(list(open_log(log).batches({})), list(share)), by=caller_for_token(secret))

    def token(self, name, **options):
        return create_token(name, SCOPES, by=options.pop("by", self.operator), **options)[1]

    def person(self, name, role="member", tenant="default", *, gitea="", login="", at=""):
        user = self.member(name, role, tenant)
        if gitea:
            account = {"uid": str(self.id_of(gitea)), "extra_data": {"login": login or gitea}}
            user.socialaccount_set.create(provider=at or self.gitea.url, **account)
        return self.token(name, user=user, by=operator_in(tenant)), user

    def agent(self, name):
        task, hour = self.tasks[name], timezone.now() + timedelta(hours=1)
        binding = Binding(task.repository.project_id, task.conversation_id, 0)
        return create_bound_token(name, SCOPES, tenant_id=task.tenant_id, binding=binding, expires_at=hour)[1], None


@pytest.fixture
def relay(gitea):
    """The bot reaches Gitea at another address than people do."""
    with closing(Proxy(gitea.url)) as proxy:
        yield proxy


@pytest.fixture
def team(gitea, relay, repos, operator, member, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "PATIENCE_SECONDS", 120)  # or a busy Gitea's late yes counts as a no
    settings.HOME, settings.CODEX_HOME, settings.MCP_ENABLED = tmp_path, tmp_path / "codex", True
    yield Team(gitea, relay.url, repos, operator, member, settings, tmp_path)
    files.close_idle()


def named_in(text):
    return set(re.findall(r"said-([a-z]+)", re.sub(r"</?mark>", "", text)))


def doors(secret, user):
    """What each door shows of the sessions, and each count of them."""
    rest, browser = Client(headers={"Authorization": f"Bearer {secret}"}), Client()
    pks = dict(Session.objects.values_list("native_id", "pk"))

    def mcp(tool, **arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        return rest.post("/mcp", json.dumps(body), "application/json").text

    shown = {
        "MCP search": named_in(mcp("memory.search", query="payments", limit=30)),
        "MCP read": {name for name in pks if named_in(mcp("memory.read", sessionId=name))},
    }
    counts = {}
    if not caller_for_token(secret).binding:
        for mode in ("literal", "ranked"):
            shown[f"REST {mode}"] = named_in(rest.get(f"{REST}search/?query=payment&mode={mode}").text)
        shown["REST list"] = {each["id"] for each in rest.get(f"{REST}sessions/").json()["results"]}
        shown["REST transcript"] = {name for name in pks if named_in(rest.get(f"{REST}sessions/{name}/").text)}
        status = rest.get(f"{REST}status/").json()
        counts = {key: status[key] for key in ("archivedSessions", "archivedEvents", "indexedSessions", "indexedDocs")}
    if user:
        browser.force_login(user)
        for mode in ("literal", "ranked"):
            shown[f"page {mode}"] = named_in(browser.get(f"{PAGES}search/?query=payment&mode={mode}").text)
        listed = browser.get(PAGES).context["cl"]
        shown["page list"] = {session.native_id for session in listed.result_list}
        shown["page transcript"] = {name for name, pk in pks.items() if named_in(browser.get(transcript_url(pk)).text)}
        counts["page list"] = listed.result_count
        counts["page index"] = browser.get(f"{PAGES}index/").context["status"].archived_sessions
    return shown, counts


def task_doors(team, secret, user):
    """The tasks whose text each door shows, and the number of tasks in the charts."""
    client = Client(headers={} if user else {"Authorization": f"Bearer {secret}"})
    if user:
        client.force_login(user)
    paths = ["/admin/gitea_agent/task/%s/change/", "/api/v1/gitea/tasks/%s/steps/", "/api/v1/gitea/tasks/%s/report/"]
    shown = [named_in("".join(client.get(path % task.pk).text for task in team.tasks.values())) for path in paths]
    charts = client.get("/api/v1/overview/").json().get("charts", [])
    return shown, sum(sum(chart["series"][0]["byDay"].values()) for chart in charts if chart["key"] == "tasks")


def test_who_sees_what_at_every_door(team, operator, tmp_path):
    callers = {
        "admin": team.person("ada", "admin"),
        "token without a user": (team.token("script"), None),
        "token without a user, which pushed": (team.token("robot"), None),
        "member with no link": team.person("mel"),
        "member who pushed": team.person("ann"),
        "linked collaborator": team.person("bo", gitea="bob"),
        "linked member of teams that read code": team.person("cody", gitea="coder"),
        "linked member of a team that only writes issues": team.person("tri", gitea="triager"),
        "linked outsider": team.person("caro", gitea="carol"),
        "linked outsider with a collaborator's old login": team.person("eve", gitea="mallory", login="bob"),
        "linked to a collaborator's id on another Gitea": team.person("far", gitea="bob", at="https://gitea.invalid"),
        "agent of the private repository": team.agent("private"),
        "agent of the public repository": team.agent("public"),
        "agent that was widened to the tenant": team.agent("limited"),
        "admin of another tenant": team.person("otto", "admin", "other"),
    }
    sharing.widen(team.tasks["limited"].repository.project, None, by=operator)
    sources.add_source(team.log(tmp_path / "own", "folder"), by=operator)
    sources.add_source(team.log(tmp_path / "open", "sharedfolder"), by=operator, sharing=Sharing(tenant=True))
    laptop = {"laptop": [], "sharedlaptop": ["tenant"], "agentslaptop": ["repository"], "readerslaptop": ["readers"]}
    for name, share in laptop.items():
        team.push(callers["member who pushed"][0], name, *share)
    team.push(callers["token without a user, which pushed"][0], "robot")
    tasks.sweep()
    assert set(Session.objects.values_list("native_id", flat=True)) == SESSIONS

    for who, expected in WHO_SEES_WHAT.items():
        shown, counts = doors(*callers[who])
        assert shown == dict.fromkeys(shown, expected), who
        assert counts == dict.fromkeys(counts, len(expected)), who
        of_tasks = BOTS if who in SEE_TASKS else set()
        assert task_doors(team, *callers[who]) == ([of_tasks] * 3, len(of_tasks)), who

    LocalRemote(operator).remove("private")
    shown, _ = doors(*callers["admin"])
    assert shown == dict.fromkeys(shown, ADMINS - {"private"})
    assert task_doors(team, *callers["admin"]) == ([BOTS - {"private"}] * 3, len(BOTS))


def test_the_table_says_what_gitea_does(gitea, repos):
    logins = {"bob": "collaborator", "coder": "member of teams that read code", "carol": "outsider"}
    for login, who in (logins | {"triager": "member of a team that only writes issues"}).items():
        readable = {
            name
            for name, repo in repos.items()
            if gitea.request("GET", f"/repos/{repo.name}/branches", login).is_success
        }
        assert WHO_SEES_WHAT[f"linked {who}"] & BOTS == readable


def test_access_follows_gitea_and_is_refused_when_gitea_cannot_say(team, repos, relay, monkeypatch):
    monkeypatch.setattr(readers, "REMEMBERED_SECONDS", 0)
    secret, _ = team.person("caro", gitea="carol")
    tasks.sweep()

    def seen():
        return {hit.session_id for hit in LocalRemote(caller_for_token(secret)).search({"query": "payment"}).hits}

    repos["private"].api("PUT", "/collaborators/carol", permission="read")
    repos["public"].api("PATCH", private=True)
    try:
        assert seen() == {"private", "limited"}
    finally:
        repos["private"].api("DELETE", "/collaborators/carol")
        repos["public"].api("PATCH", private=False)
    assert seen() == {"public", "limited"}
    Instance.objects.update(token="revoked")
    refused = LocalRemote(caller_for_token(secret)).search({"query": "payment"})
    Instance.objects.update(token=team.gitea.tokens["bot"])
    relay.close()
    unanswered = LocalRemote(caller_for_token(secret)).search({"query": "payment"})
    assert [(each.hits, each.partial) for each in (refused, unanswered)] == [([], True)] * 2
