"""From a mention to a pull request, with nothing faked but the model."""

import pytest

from tests.support.bot import FIXED, fix, reply
from tests.support.model import TOKENS_PER_REQUEST, shell

pytestmark = pytest.mark.needs("gitea")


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
    receipt, answer = issue.said_by_bot()
    assert receipt.startswith("giteabot: 已收到\n\n<!--")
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
