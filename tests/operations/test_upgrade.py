"""What a released version really made opens whole under today's code, and the conversation goes on.

Only commands, REST and MCP are used, so this holds however the code is arranged.
"""

import asyncio
import shlex
from contextlib import contextmanager
from types import SimpleNamespace

import certifi
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from memory_search.tests.logs import claude_log, codex_log
from tests.support import releases, upstreams
from tests.support.bot import FIXED, Bot, fix, propose, reply
from tests.support.model import API_KEY, say, shell, tool
from tests.support.server import SAMOVAR, Installation
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")

#: The fields of each list that must stay as they were.
LISTS = {
    "gitea/tasks/": ("id", "state", "threadId", "tokens", "createdAt"),
    "gitea/repositories/": ("id", "name", "status", "profile"),
    "tokens/": ("id", "name", "user", "scopes", "expiresAt"),
    "members/": ("username", "role"),
    "profiles/": ("id", "name", "instructions"),
    "upstreams/": ("id", "name"),
    "grants/": ("id", "capability", "token", "profile"),
}
FOLLOWED, PUSHED, OF_THE_BOT = "订单 超时", "refund job", "mend the rounding"
CARRIER_KEY = "a-key-for-the-upstream"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.needs("postgres"))])
def new_database(request):
    """Gives the settings for an empty database."""
    if request.param == "sqlite":
        return dict
    server = request.getfixturevalue("postgresql")
    return lambda: {"SAMOVAR_DATABASE_URL": server.database()}


@contextmanager
def serving(samovar):
    try:
        yield samovar.start("--mcp")
        samovar.stop()
    finally:
        samovar.kill()
        print(samovar.log)


def call(samovar, token, name, **arguments):
    async def through_mcp():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=120) as http,
            Client(streamable_http_client(f"{samovar.url}/mcp", http_client=http)) as client,
        ):
            return await client.call_tool(name, arguments)

    result = asyncio.run(through_mcp())
    assert not result.is_error, result
    return result.content[0].text


def found(samovar, token, query):
    with samovar.client(token) as client:
        hits = client.get("/api/v1/memory/search/", params={"query": query}).raise_for_status().json()["hits"]
    return {(hit["sessionId"], hit["seq"], hit["text"]) for hit in hits}


def stored(bot, team):
    rows = {
        path: [[row[name] for name in names] for row in bot.api("GET", path)["results"]]
        for path, names in LISTS.items()
    }
    readers = {FOLLOWED: team.admin, OF_THE_BOT: team.admin, PUSHED: team.member}
    return rows | {query: found(bot.samovar, token, query) for query, token in readers.items()}


def use(bot, folder):
    """What a team does with the release."""
    samovar, team = bot.samovar, SimpleNamespace()
    samovar.run("user", "add", "ada", "--role=admin")
    samovar.run("user", "add", "ann")
    team.admin = samovar.token("ada", "admin", options=["--user=ada"])
    scopes = ["memory:read", "memory:write", "capability:*"]
    team.member = samovar.token("ann", *scopes, options=["--user=ann", "--expires=2999-01-01"])
    team.revoked = samovar.token("leaked", "admin")
    samovar.run("token", "revoke", "leaked")

    command = shlex.join(upstreams.command("sdk"))
    samovar.run("upstream", "add", "carrier", "--command", command, "--env=CARRIER_KEY", input=f"{CARRIER_KEY}\n")
    samovar.run("upstream", "enable", "carrier")
    samovar.run("grant", "add", "carrier.whoami", "--token=ann")
    samovar.run("profile", "set", "careful", "--instructions=Count in whole cents.", "--allow", "gitea.*", "carrier.*")
    samovar.run("grant", "add", "carrier.shipOrder", "--profile=careful")

    samovar.run("sessions", "add", claude_log(folder / "followed", "orders", "订单服务为什么超时", "连接池太小").parent)
    codex_log(folder / "laptop", "019e7f3a-41c2-7b10-8d6e-52a9c0f1e3d4", "the refund job is stuck", "Restart it.")
    samovar.run(
        "sessions", "push", "--all", folder / "laptop", env={"SAMOVAR_URL": samovar.url, "SAMOVAR_TOKEN": team.member}
    )

    team.issue = bot.repo(profile="careful").issue()
    team.task = bot.ask(team.issue, OF_THE_BOT, *fix())
    assert team.task["state"] == "succeeded"
    team.report = bot.report(team.task)
    until(lambda: found(samovar, team.admin, "All done"), "the end of the bot's session to be archived")
    team.stored = stored(bot, team)
    assert all(team.stored.values()), team.stored
    return team


def assert_whole(bot, team):
    samovar = bot.samovar
    until(lambda: all(stored(bot, team).values()), "the sessions to be indexed")
    assert stored(bot, team) == team.stored
    assert len(bot.report(team.task)["turns"]) == len(team.report["turns"]) == 1
    with samovar.client(team.revoked) as client:
        assert client.get("/api/v1/tokens/").json()["errorCode"] == "token_revoked"
    assert CARRIER_KEY in call(samovar, team.member, "carrier.whoami")
    assert "Restart it." in call(samovar, team.member, "memory.search", query="Restart it")


def assert_the_model_is_the_default_provider(bot):
    """No door shows a key, but the guard against a stale variable knows it."""
    stale = bot.samovar.run("model", "add", "kimi", "--preset=kimi", env={"SAMOVAR_MODEL_KEY": API_KEY}, check=False)
    assert f"holds the key of {bot.model.url}" in stale.stderr
    default = bot.api("GET", "model/")
    assert (default["baseUrl"], default["api"], default["hasKey"]) == (bot.model.url, "responses", True)
    assert (default["model"], default["contextWindow"]) == ("scripted", 99000)
    second = {"name": "second", "baseUrl": f"{bot.model.url}/second", "model": "other"}
    added = bot.rest.post("/api/v1/model/providers/", json=second).raise_for_status().json()
    assert (added["tenants"], added["preferredBy"]) == (["default"], [])
    assert bot.api("GET", "model/") == default


def assert_the_conversation_goes_on(bot, team, name):
    cue, repo = f"now add {name}", team.issue.repo
    steps = [tool("carrier.shipOrder", to={"postcode": "12345"}), shell(f"echo new > {name}"), propose(), reply(cue)]

    task = bot.ask(team.issue, cue, *steps, say("Added."))

    assert task["state"] == "succeeded"
    request = bot.model.asked(cue)[0]
    assert "Your earlier session here is gone" not in request.text
    assert "sed -i s/int/round/" in request.text and "Count in whole cents." in request.text
    assert "1 to 12345" in bot.outputs(cue)[0]
    [pull] = repo.pulls()
    assert [repo.read(path, pull["head"]["ref"]) for path in ("calc.py", name)] == [FIXED, "new\n"]
    until(lambda: found(bot.samovar, team.admin, cue), "the thread's log to be followed")


@pytest.mark.parametrize("release", releases.ARCHIVES)
def test_the_home_and_the_backup_of_a_release(release, new_database, gitea, model, tmp_path):
    old, backup = Installation(tmp_path / "old", **new_database()), tmp_path / "backup.zip"
    old.executable = releases.command_of(release)
    old.env["SSL_CERT_FILE"] = certifi.where()  # c374dd4 cannot start its sandbox with Debian's, which is a link
    bot = Bot(old, gitea, model)
    with serving(old):
        team = use(bot, tmp_path)
        old.run("model", "set", "--base-url", model.url, "--model=scripted", "--context-window=99000", input=API_KEY)
        old.run("backup", backup)

    old.executable = SAMOVAR
    del old.env["SSL_CERT_FILE"]
    with serving(old):
        assert "Upgrading the database." in old.log
        assert_whole(bot, team)
        assert_the_model_is_the_default_provider(bot)
        assert_the_conversation_goes_on(bot, team, "upgraded.txt")

    bot.samovar = new = Installation(tmp_path / "new", **new_database())
    new.env = old.env | new.env | {"PATH": old.env["PATH"]}
    new.port, new.url = old.port, old.url  # where Gitea's webhook points
    new.run("restore", backup)
    with serving(new):
        assert_whole(bot, team)
        assert_the_model_is_the_default_provider(bot)
        assert_the_conversation_goes_on(bot, team, "restored.txt")
    assert len(team.issue.finals()) == 3
