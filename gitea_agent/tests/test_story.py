"""From a mention to a pull request, with nothing faked but the model."""

import re

import pytest

from tests.support.bot import FIXED, Bot, fix, propose, reply
from tests.support.gitea import CALC
from tests.support.model import TOKENS_PER_REQUEST, Gate, function, pass_doctor, patch, say, shell, tool
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")

FIX_AND_TEST = """\
*** Update File: calc.py
@@
-    return int(sum(prices))
+    return round(sum(prices))
*** Add File: test_calc.sh
+grep round calc.py
"""


@pytest.mark.parametrize("name", ["", "some-local-model"], ids=["the default model", "an unknown model"])
def test_an_ordinary_user_on_a_stock_machine_gets_a_fix_and_its_test(samovar, gitea, model, name):
    """R-00, MCP-02"""
    samovar.env |= model.configure(samovar.home / "codex", name)
    samovar.hand_to_an_ordinary_user()
    bot = Bot(samovar, gitea, model, name)
    samovar.env = {variable: samovar.env[variable] for variable in ("SAMOVAR_HOME", "MODEL_API_KEY")}
    model.on("check of your tools", *pass_doctor())
    samovar.run("doctor", "git", "sandbox", "model")
    samovar.run("profile", "set", "team", "--instructions", "Every fix needs a test.")
    samovar.start()
    repo = bot.repo({"calc.py": CALC, "AGENTS.md": "Money is in cents."}, profile="team", setupCommand="date > built")
    issue = repo.issue()

    def answer(request):
        folder = re.search("<cwd>(.*?)</cwd>", request.text)[1]
        return say(f"Rounded in [calc.py]({folder}/calc.py:2).", phase="final_answer")

    steps = [
        patch(FIX_AND_TEST),
        shell("id -u; sh test_calc.sh && git commit -qam Mine && echo committed"),
        propose(),
        answer,
    ]
    task = bot.ask(issue, "fix this and add a test", *steps)

    first, *_, last = model.asked("fix this and add a test")
    assert (task["state"], len(bot.report(task)["turns"]), first.in_code_mode) == ("succeeded", 1, not name)
    assert all(process.uids().real != 0 for process in samovar.processes())
    for words in ("You are @bot", "Every fix needs a test.", "Money is in cents."):
        assert first.instructions.count(words) == 1
    assert "Record one commit, of the working folder's files" in first.text, "its tools are described, not deferred"
    assert "return round" in last.outputs[1] and "committed" in last.outputs[1]
    assert "Files: `calc.py`, `test_calc.sh`." in last.outputs[2]
    [pull] = repo.pulls()
    assert (repo.changed_in(pull), pull["draft"]) == (["calc.py", "test_calc.sh"], False)
    link = f"{gitea.url}/{repo.name}/src/commit/{pull['head']['sha']}/calc.py"
    assert issue.final().startswith(f"Rounded in [calc.py]({link}#L2).") and gitea.http.get(link).is_success


def test_a_mention_ends_in_a_pull_request_and_a_follow_up_goes_on_from_it(own_bot, gitea):
    """R-00, WH-01"""
    bot, samovar, repo = own_bot, own_bot.samovar, gitea.repo()
    samovar.start()
    secret = {"SAMOVAR_GITEA_TOKEN": gitea.tokens["bot"]}
    connected = samovar.json("gitea", "connect", gitea.url, "--repo", repo.name, env=secret)
    assert (connected["hookCreated"], connected["testDelivery"]) == (True, "arrived")
    assert connected["webhookUrl"].startswith(samovar.url)

    issue = repo.issue(body="0.9 + 0.9 gives 1.")
    first = bot.ask(issue, "fix the rounding bug", *fix())

    assert (first["state"], first["errorCode"], first["tokens"]) == ("succeeded", None, 4 * TOKENS_PER_REQUEST)
    [pull] = repo.pulls()
    _, answer = issue.said_by_bot()
    until(lambda: issue.said_by_bot()[0].startswith("giteabot: 已收到\n\n<!--"), "a receipt of one line")
    assert answer.startswith("Fixed the rounding.") and pull["html_url"] in answer
    assert (pull["title"], pull["base"]["ref"], pull["draft"]) == ("Round totals", "main", False)
    assert f"Closes #{issue.number}" in pull["body"]
    assert [user["login"] for user in pull["requested_reviewers"]] == ["bob"]
    assert repo.read("calc.py", pull["head"]["ref"]) == FIXED
    commit = repo.api("GET", f"/git/commits/{pull['head']['sha']}")
    assert commit["author"]["login"] == "bot" and "Co-authored-by: bob <" in commit["commit"]["message"]

    second = bot.ask(
        issue, "what did you change?", shell("git log -1 --format=%s; git blame -s calc.py"), reply("That.")
    )

    assert (second["state"], second["threadId"]) == ("succeeded", first["threadId"])
    assert second["tokens"] == 3 * TOKENS_PER_REQUEST
    assert "Fixed the rounding." in bot.model.asked("what did you change?")[0].text
    assert "Round totals" in bot.outputs("what did you change?")[0]
    assert f"{pull['head']['sha'][:7]}" in bot.outputs("what did you change?")[0]
    assert (len(issue.receipts()), len(issue.finals()), len(issue.said_by_bot()), len(repo.pulls())) == (2, 2, 4, 1)

    report = samovar.json("gitea", "report", first["id"])
    assert [each["outcome"] for each in report["deliveries"]] == ["accepted"]
    assert [turn["threadId"] for turn in report["turns"]] == [first["threadId"]]
    effects = [(each["kind"], each["state"]) for each in report["effects"]]
    assert effects == [(kind, "confirmed") for kind in ("receipt", "push", "pull_request", "reply")]


def test_a_teammate_reads_around_takes_a_correction_proves_its_work_and_tidies_up(bot):
    repo = bot.repo(checkCommand="sh test_calc.sh")
    repo.api("POST", "/labels", name="bug", color="#ff0000")
    decision = repo.issue(title="How to round")
    decision.say("We decided on round().", by="alice")
    issue, cue = repo.issue(), f"do what we decided in #{decision.number}"
    plan = function("update_plan", plan=[{"step": "Round the totals", "status": "in_progress"}])
    held = Gate(propose("Round totals"))
    bot.model.on(cue, tool("gitea.read_issue", number=decision.number), plan, fix()[0], held)
    chores = [
        tool("gitea.update_issue", addLabels=["bug"], state="closed"),
        tool("gitea.create_issue", title="Round taxes too"),
    ]
    test = [shell("echo grep round calc.py > test_calc.sh"), propose("Test the rounding")]
    bot.model.on("add a test as well", *test, *chores, say("Rounded, with a test."))

    issue.say(f"@bot {cue}")
    held.wait()
    until(lambda: "Round the totals" in issue.receipts()[0], "the plan to be shown")
    bot.join(issue, "@bot add a test as well")
    held.open()

    task, correction = bot.task(issue), bot.task(issue, 2)
    assert "We decided on round()." in bot.outputs(cue)[0]
    assert (task["state"], correction["state"], correction["joins"]) == ("succeeded", "succeeded", task["id"])
    [pull], [final] = repo.pulls(), issue.finals()
    assert (pull["draft"], repo.subjects_in(pull)) == (False, ["Round totals", "Test the rounding"])
    assert repo.statuses(pull["head"]["sha"]) == [("samovar/check", "success")]
    filed, labelled, _ = repo.api("GET", "/issues", type="issues", state="all")
    assert (filed["title"], [label["name"] for label in labelled["labels"]]) == ("Round taxes too", ["bug"])
    assert final.startswith("Rounded, with a test.") and filed["html_url"] in final and "✅" in final
    until(lambda: "Round the totals" not in issue.receipts()[0], "the receipt to be folded")
