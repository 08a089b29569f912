"""The bot's rules, the profile and the repository's guides reach each model, whole and once."""

import json
import subprocess

import pytest

from gitea_agent.codex import config
from tests.support.bot import propose, reply
from tests.support.gitea import CALC
from tests.support.model import Costly, say, shell

pytestmark = pytest.mark.needs("gitea")

LONG_GUIDE = "\n".join(f"Rule {number}: keep the totals of order {number} in cents." for number in range(1200))


def test_every_model_in_codexs_catalogue_gets_them_in_its_first_request(bot, tmp_path):
    """MCP-02"""
    listed = subprocess.check_output(
        [config.binary(), "debug", "models", "--bundled"], env={"CODEX_HOME": str(tmp_path)}
    )
    names = [each["slug"] for each in json.loads(listed)["models"]]
    repo = bot.repo({"AGENTS.md": LONG_GUIDE}, profile=bot.profile("each", instructions="Be punctual."))
    assert len(names) > 5

    for name in [*names, f"openai/{names[0]}", "unheard-of"]:
        bot.profile("each", model=name)
        bot.ask(repo.issue(), f"greet as {name}.", say("Hello."))

        [request] = bot.model.asked(f"greet as {name}.")
        counts = [request.instructions.count(words) for words in ("You are @bot", "Be punctual.", LONG_GUIDE)]
        assert (request.body["model"], counts) == (name, [1, 1, 1])
        assert "apply_patch" in json.dumps(request.tools) and request.in_code_mode == (
            name not in ("gpt-5.5", "unheard-of")
        )


@pytest.mark.parametrize("name", ["gpt-6.1-sol", "unheard-of"])
def test_a_thread_gets_them_again_only_after_a_change_or_a_compaction(bot, name):
    compact_early = {"model_auto_compact_token_limit": 100_000}
    repo = bot.repo(
        {"AGENTS.md": "The first guide."}, profile=bot.profile(name[:3], model=name, extraConfig=compact_early)
    )
    issue = repo.issue()

    def guides_in(cue, *steps):
        bot.ask(issue, f"{cue} with {name}", *steps)
        instructions = bot.model.requests[-1].instructions
        return [instructions.count(f"The {which} guide.") for which in ("first", "second")]

    assert guides_in("begin") == guides_in("go on") == [1, 0]
    repo.commit({"AGENTS.md": "The second guide."})
    assert guides_in("after the change") == guides_in("once more") == [1, 1]
    assert "These replace all earlier ones" in bot.model.requests[-1].instructions
    assert guides_in("fill the context", Costly(shell("true"), 150_000)) == guides_in("after that") == [0, 1]
    assert len({task["threadId"] for task in bot.tasks(issue)}) == 1


def test_guides_come_from_the_base_branch_each_for_its_folder(bot):
    files = {
        "calc.py": CALC,
        "AGENTS.md": " \n",
        "CLAUDE.md": "\ufeffThe root's.\r\nIn two lines.\r\n",
        "web/Agents.md": "The web's.",
        "web/CLAUDE.md": "Outranked.",
        "api/v1/CLAUDE.md": "The API's.",
        "a/AGENTS.md": "Long and unrelated. " * 2000,
        "z/AGENTS.md": "Long and touched. " * 2000,
    }
    pull = bot.repo(files).pull({"z/new.py": "", "web/Agents.md": "The author's.", "new/AGENTS.md": "The author's."})

    bot.ask(pull, "read the guides", reply())

    given = bot.model.asked("read the guides")[0].instructions
    assert "# CLAUDE.md\n\nThe root's.\nIn two lines.\n" in given
    assert "under web/, this overrides the guides above.\n\nThe web's." in given and "The API's." in given
    assert given.count("Long and touched.") == 2000 and "`git show origin/main:PATH`: `a/AGENTS.md`" in given
    assert not any(words in given for words in ("Outranked", "The author's", "unrelated"))


def test_a_denied_tool_is_not_named_offered_or_run(bot):
    profile = bot.profile("reader", denied=["gitea.propose_change", "gitea.ci_status", "memory.*"])
    issue = bot.repo(profile=profile).issue()

    task = bot.ask(issue, "try what is denied", propose(), reply("It is off."), shell("echo > new.py"), say("Done."))

    request = bot.model.asked("try what is denied")[0]
    assert "nothing that you change is pushed" in request.instructions and "gitea_review" in request.instructions
    assert not any(
        name in request.instructions for name in ("gitea_propose", "gitea_merge", "gitea_ci", "memory_search")
    )
    assert "Propose the working folder" not in json.dumps(request.body)
    assert bot.query("SELECT proposal FROM gitea_agent_task WHERE id = ?", task["id"]) == [(None,)]
    assert task["state"] == "succeeded"
    assert issue.repo.pulls() == [] and "profile does not allow pushing" in issue.final()
