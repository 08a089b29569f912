"""The rest of the hub in a turn: recall of earlier work, other MCP servers, and approvals."""

import json
import re

import pytest

from tests.support import tools
from tests.support.bot import fix, reply
from tests.support.model import say, tool
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea", "mcp-server-time")


def data_of(output):
    return json.loads(output[output.index("{") :])


def write_log(folder, session, text):
    folder.mkdir()
    message = {"role": "user", "content": text}
    line = {"type": "user", "uuid": "u1", "sessionId": session, "timestamp": "2026-01-01T00:00:00Z", "message": message}
    (folder / f"{session}.jsonl").write_text(json.dumps(line) + "\n")
    return folder


def test_the_agent_recalls_its_own_repositorys_work_and_nobody_elses(bot, tmp_path):
    samovar, repo = bot.samovar, bot.repo()
    earlier = repo.issue("The payment callback arrives twice")
    first = bot.ask(
        earlier, "fix the duplicate payment callback", *fix()[:3], say("An idempotency key stops the duplicate.")
    )
    private = bot.connect(bot.gitea.repo(private=True)).issue("A duplicate payment callback")
    bot.ask(private, "same here", reply(), say("The duplicate payment callback: FROM-ANOTHER-REPOSITORY"))
    about = "How we fixed the duplicate payment callback:"
    samovar.run(
        "sessions", "add", write_log(tmp_path / "a", "s-1", f"{about} FROM-ANOTHER-TENANT"), "--tenant", "other"
    )
    samovar.run("user", "add", "ann")
    laptop = {
        "SAMOVAR_URL": samovar.url,
        "SAMOVAR_TOKEN": samovar.token("ann", "memory:write", options=["--user", "ann"]),
    }
    samovar.run("sessions", "push", write_log(tmp_path / "b", "s-2", f"{about} FROM-A-LAPTOP"), "--all", env=laptop)
    for words in ("idempotency", "FROM-ANOTHER-REPOSITORY"):
        until(lambda words=words: bot.api("GET", "memory/search/", query=words)["hits"])

    def link(request):
        return reply(f"As in {data_of(request.outputs[0])['hits'][0]['url']}")

    later = repo.issue("Refund callbacks are doubled too")
    bot.ask(
        later,
        "do as with the payment callback",
        tool("memory.search", query="how did we fix the duplicate payment callback?"),
        link,
    )

    request = bot.model.asked("do as with the payment callback")[-1]
    assert later.final().startswith(f"As in {first['url']}")
    assert "idempotency key" in request.outputs[0] and first["pullRequestUrl"] in request.outputs[0]
    assert re.search(
        rf'<untrusted-\w+ kind="earlier work[^>]*>\n- The payment callback arrives twice \({first["url"]}',
        request.prompt,
    )
    assert "FROM-A" not in request.text


def test_a_profile_chooses_model_and_tools_and_a_risky_call_waits_for_a_yes(bot):
    samovar = bot.samovar
    samovar.run("upstream", "add", "time", "--command", tools.find("mcp-server-time"))
    samovar.run("upstream", "enable", "time")
    samovar.run("upstream", "tool", "time.convert_time", "--risk", "HIGH")
    samovar.run(
        "profile",
        "set",
        "clock",
        "--allow",
        "time.*",
        "--model",
        "other-model",
        "--effort",
        "low",
        "--instructions",
        "Be punctual.",
    )
    issue = bot.repo(profile="clock").issue()
    risky = tool("time.convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Shanghai")

    waiting = bot.ask(issue, "what time is it?", tool("time.get_current_time", timezone="Asia/Tokyo"), risky, fix()[0])

    request = bot.model.asked("what time is it?")[-1]
    assert (request.body["model"], request.body["reasoning"]["effort"]) == (
        "other-model",
        "low",
    ) and "Be punctual." in request.text
    assert "+09:00" in request.outputs[0] and "PENDING_APPROVAL" in request.outputs[1]
    assert (waiting["state"], issue.repo.pulls()) == ("waiting_user", [])
    assert "approve `time.convert_time`" in issue.final()

    [approval] = set(re.findall(r"[0-9a-f]{8}-[0-9a-f-]{27}", request.outputs[1]))
    bot.model.on("is settled: succeeded", tool("capability.approval.get", approvalId=approval), reply("At eight."))
    samovar.run("approval", "approve", approval)

    sequel = bot.task(issue, 2)
    assert (sequel["state"], sequel["threadId"], sequel["follows"]) == ("succeeded", waiting["threadId"], waiting["id"])
    assert "20:00:00+08:00" in bot.outputs("is settled: succeeded")[0] and issue.final(2).startswith("At eight.")
