"""The real Gitea and Codex, with a strict provider of each API."""

import base64
import re

import httpx2
import psutil
import pytest

from gitea_agent.messages.failures import CATALOGUE
from gitea_agent.tests.providers.caller import PIXEL
from tests.support import model as scripted
from tests.support.bot import FIXED
from tests.support.providers import SERVERS
from tests.support.providers.adding import add_providers, choose_provider
from tests.support.providers.server import Refusal, Step, call

pytestmark = pytest.mark.needs("gitea")

PATCH = (
    "*** Begin Patch\n*** Update File: calc.py\n@@\n-    return int(sum(prices))\n+    return round(sum(prices))\n"
    "*** End Patch\n"
)


def shell(command):
    return call("exec_command", **scripted.shell_arguments(command))


def reply(body="Done."):
    return Step(calls=[call("gitea_reply", body=body)], reasoning="Answer.")


@pytest.fixture(scope="module")
def servers(bot):
    started = {api: server() for api, server in SERVERS.items()}
    add_providers(bot, {f"strict-{api}": server for api, server in started.items()})
    yield started
    for server in started.values():
        server.close()


@pytest.fixture
def ask(bot, servers):
    """``ask(issue, api, cue, *steps)`` gives the issue's repository that provider, and returns the ended task."""

    def mention(issue, api, cue, *steps, wait=True, **profile):
        nth = len(bot.tasks(issue)) + 1
        choose_provider(bot, issue.repo, f"strict-{api}", **profile)
        servers[api].refused.clear()
        servers[api].on(cue, *steps)
        issue.say(f"@bot {cue}")
        return bot.task(issue, nth) if wait else None

    return mention


def codex_of(bot):
    """The process of the turn that is running."""
    processes = psutil.Process(bot.samovar.process.pid).children(recursive=True)
    return next(each for each in processes if each.is_running() and "SAMOVAR_GATE_TOKEN" in " ".join(_arguments(each)))


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@pytest.mark.parametrize("api", SERVERS)
def test_a_mention_becomes_a_pull_request_and_a_new_process_sends_the_reasoning_back(bot, servers, ask, api):
    server, issue, processes = servers[api], bot.repo().issue(), []
    issue.edit(body=f"![shot]({issue.attach('shot.png', base64.b64decode(PIXEL))['browser_download_url']})")

    def noting_the_process(step):
        return lambda request: processes.append(codex_of(bot).pid) or step

    draw = shell(f"echo {PIXEL} | base64 -d > $TMPDIR/dot.png; echo $TMPDIR/dot.png")
    task = ask(
        *(issue, api, "round the totals"),
        noting_the_process(Step("我先看看。", [draw, call("apply_patch", input=PATCH)], "It cuts them off.")),
        lambda request: Step(calls=[call("view_image", path=request.outputs[0].split()[-1])], reasoning="Look."),
        Step(calls=[call("gitea_propose_change", title="Round totals"), *reply("Rounded.").calls], reasoning="Send."),
        effort="high",
        instructions="Be brief.",
    )
    assert task["state"] == "succeeded" and issue.final().startswith("Rounded."), (task, server.refused)
    [pull] = issue.repo.pulls()
    assert issue.repo.read("calc.py", pull["head"]["ref"]) == FIXED
    first, *_, last = server.asked("round the totals")
    assert (len(first.images), len(last.images), last.effort) == (1, 2, "high") and "Be brief." in last.system
    assert not server.refused

    assert ask(issue, api, "and why", noting_the_process(reply("Because.")))["state"] == "succeeded"
    assert server.asked("and why")[0].reasoning == ["It cuts them off.", "Look.", "Send."]
    assert len(set(processes)) == 2 and not server.refused


def test_a_model_that_codex_knows_gets_its_request_as_it_is_and_the_thread_goes_on_elsewhere(bot, servers, ask):
    fields = {"name": "native", "baseUrl": bot.model.url, "model": "gpt-6.1-sol", "key": scripted.API_KEY}
    bot.api("POST", "model/providers/", **fields)
    issue = bot.repo().issue()
    choose_provider(bot, issue.repo, "native")

    first = bot.ask(issue, "begin natively", scripted.shell("echo made-natively"), scripted.say("Begun."))

    assert first["state"] == "succeeded" and bot.model.asked("begin natively")[0].in_code_mode
    second = ask(issue, "chat", "go on in chat", reply())
    assert (second["state"], second["threadId"]) == ("succeeded", first["threadId"]), servers["chat"].refused
    sent = servers["chat"].asked("go on in chat")[0]
    assert "made-natively" in "".join(sent.outputs) and "exec_command" in sent.tools


def test_a_conversation_goes_on_through_every_provider(bot, servers, ask):
    issue, order = bot.repo().issue(), [*SERVERS, "chat"]
    for nth, api in enumerate(order):
        step = Step("Hm.", [shell(f"echo made-{nth}"), *reply().calls], f"Thought {nth}.")
        assert ask(issue, api, f"stage {nth}", step)["state"] == "succeeded", servers[api].refused
        sent = servers[api].asked(f"stage {nth}")[-1]
        assert re.findall(r"made-(\d)", "".join(sent.outputs)) == list(map(str, range(nth + 1)))
        assert sent.reasoning == [f"Thought {each}." for each in range(nth + 1) if order[each] == api]


@pytest.mark.parametrize("api", SERVERS)
def test_a_thread_is_summarised_before_it_outgrows_the_context(bot, servers, ask, api):
    bot.api("PATCH", f"model/providers/{servers[api].id}/", contextWindow=32000)
    steps = [Step("", [shell("echo long")], "Hm.", tokens=30_000), Step("The gist."), reply()]
    assert ask(bot.repo().issue(), api, "fill it", *steps)["state"] == "succeeded"
    first, summary, after, _ = servers[api].asked("fill it")
    assert summary.outputs and "summary" in summary.said[-1]
    assert not after.outputs and "The gist." in "".join(after.said) and not servers[api].refused
    assert after.system == first.system


def test_an_abort_closes_the_providers_connection(bot, servers, ask):
    issue, server = bot.repo().issue(), servers["anthropic"]
    server.streaming.clear()
    ask(issue, "anthropic", "write on", Step("word " * 9000, pause=0.05), wait=False)
    assert server.streaming.wait(200)
    bot.control(f"tasks/{bot.tasks(issue)[0]['id']}/abort")
    assert bot.task(issue)["state"] == "aborted" and server.hung_up.wait(60) and len(server.asked("write on")) == 1


def test_only_the_gate_has_the_key_and_the_sandbox_cannot_reach_it(bot, servers, ask):
    server, seen = servers["chat"], {}

    def look_around(request):
        codex = codex_of(bot)
        seen.update(environment=codex.environ(), arguments=" ".join(codex.cmdline()))
        seen["port"] = port = re.search(r'base_url = "http://127.0.0.1:(\d+)"', seen["arguments"])[1]
        seen["status"] = httpx2.post(f"http://127.0.0.1:{port}/responses", trust_env=False).status_code
        knock = f"bash -c 'echo > /dev/tcp/127.0.0.1/{port}' && echo open || echo shut"
        return Step(calls=[shell("env"), shell(knock)])

    assert ask(bot.repo().issue(), "chat", "look around", look_around, reply())["state"] == "succeeded"
    environment, knocked, _ = server.asked("look around")[-1].outputs
    assert seen["status"] == 401 and knocked.split()[-1] == "shut"
    assert "PATH=" in environment and seen["environment"]["SAMOVAR_GATE_TOKEN"] not in environment
    assert server.key not in f"{seen} {environment} {bot.samovar.log}"
    files = [file for file in (bot.samovar.home / "codex").rglob("*") if file.is_file() and not file.is_symlink()]
    assert files and not [file for file in files if server.key.encode() in file.read_bytes()]
    with pytest.raises(httpx2.ConnectError):
        httpx2.post(f"http://127.0.0.1:{seen['port']}/responses", trust_env=False)


@pytest.mark.parametrize(
    ("api", "step", "code"),
    [
        ("chat", Refusal(402, {"error": {"message": "Insufficient Balance"}}), "model_quota_spent"),
        ("anthropic", Step("Half of", [shell("touch half")], stop="max_tokens"), "model_output_limit"),
        ("responses", SERVERS["responses"].too_long, "model_context_exceeded"),
    ],
)
def test_an_error_reaches_the_comment(bot, servers, ask, api, step, code):
    issue = bot.repo().issue()
    task = ask(issue, api, "go wrong", step(servers[api], 0) if callable(step) else step)
    assert (task["state"], task["errorCode"]) == ("failed", code)
    assert CATALOGUE[code]["en"][0] in issue.final() and not issue.repo.pulls()
    assert len(servers[api].asked("go wrong")) == 1


def test_a_model_mends_its_arguments_after_a_cut_stream_and_a_rate_limit(bot, servers, ask):
    steps = [
        Step(calls=[shell("echo ran")], cut="reset"),
        Refusal(429, {"error": {"message": "Rate Limit Reached"}}, {"Retry-After": "0"}),
        Step(calls=[("exec_command", '{"cmd": "echo'), ("gitea_reply", '{"body": ')]),
        reply("Mended."),
    ]
    issue = bot.repo().issue()
    assert ask(issue, "anthropic", "stumble", *steps)["state"] == "succeeded" and issue.final().startswith("Mended.")
    *complaints, _ = servers["anthropic"].asked("stumble")[-1].outputs
    assert len(complaints) == 2 and all("EOF" in each for each in complaints), complaints
