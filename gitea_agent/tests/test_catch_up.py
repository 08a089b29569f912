"""Requests that no webhook brought."""

import time

import pytest

from tests.support.bot import reply
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")


def test_what_was_asked_while_samovar_was_down_runs_once_and_old_history_never(own_bot, gitea):
    bot, repo = own_bot, gitea.repo()
    bot.samovar.env["SAMOVAR_POLL_SECONDS"] = "3600"
    issue = repo.issue(body="@bot from before the connection")
    old = issue.say("@bot also from before")
    bot.samovar.run("gitea", "connect", gitea.url, "--repo", repo.name, input=gitea.tokens["bot"])
    repo.api("PATCH", f"/issues/comments/{old['id']}", body="@bot also from before, with a typo mended")
    issue.say("@bot missed", by="bob")
    issue.say("@bot from an outsider", by="carol")
    bot.model.on("missed", reply("Caught up."))

    bot.samovar.start()

    assert issue.final().startswith("Caught up.")
    bot.samovar.run("gitea", "poll")
    assert [(each["sender"], each["outcome"]) for each in bot.deliveries(issue) if each["event"] == "poll"] == [
        ("bob", "accepted"),
        ("carol", "rejected"),
    ]
    assert len(bot.tasks(issue)) == len(issue.receipts()) == 1


def test_polling_alone_finds_every_way_in(bot, gitea):
    repo = gitea.repo()
    label = repo.api("POST", "/labels", name="agent", color="00aabb")["id"]
    pull, busy = repo.pull({"extra.py": "x = 1\n"}, by="alice"), repo.issue(by="alice")
    bot.connect(repo, webhooks=False, label="agent")
    bot.control(f"repositories/{repo.id}/pause")

    for number in range(55):  # more than a page
        busy.say(f"Remark {number}")
    busy.say("@bot after all that")
    busy.edit(assignees=["bot"])
    repo.api("POST", f"/issues/{busy.number}/labels", labels=[label], by="bob")
    opened, closed, edited = repo.issue(body="@bot please"), repo.issue(body="@bot please"), repo.issue()
    comment = edited.say("Hm.")
    line = {"path": "extra.py", "new_position": 1}
    review = pull.review(comments=[{**line, "body": "@bot why one?"}])
    pull.reply_in_code(review, "@bot and why x?", **line)
    repo.api("POST", f"/pulls/{pull.number}/requested_reviewers", reviewers=["bot"], by="bob")
    time.sleep(1)  # Gitea tells an edit only by its time, in whole seconds
    repo.api("PATCH", f"/issues/comments/{comment['id']}", body="@bot please")
    closed.edit(state="closed")

    for _ in range(2):
        bot.samovar.run("gitea", "poll")

    def ways(thread):
        return sorted(task["way"] for task in bot.tasks(thread))

    assert repo.api("GET", "/hooks") == []
    assert ways(busy) == ["assignment", "comment", "label"]
    assert ways(pull) == ["comment", "review", "review_request"]
    assert (ways(opened), ways(edited)) == (["opened"], [])
    assert [task["state"] for task in bot.tasks(closed)] == ["cancelled"]
    assert [(each["outcome"], each["reason"]) for each in bot.deliveries(edited)] == [("held", "editor_unknown")]
    until(opened.receipts)


def test_a_poll_and_a_webhook_agree_on_what_is_the_same_request(bot):
    repo = bot.repo()
    bot.control(f"repositories/{repo.id}/pause")
    time.sleep(1)  # or polling would take it for old history
    pull = repo.pull({"extra.py": "x = 1\n"}, body="@bot look", by="alice")
    line = {"path": "extra.py", "new_position": 1}
    review = pull.review("@bot and this", comments=[{**line, "body": "@bot this too"}])
    pull.reply_in_code(review, "@bot and that", **line)
    pull.edit(assignees=["bot"])
    until(lambda: len(bot.tasks(pull)) == 4)

    bot.samovar.run("gitea", "poll")

    assert len(bot.tasks(pull)) == 4
    assert not [each for each in bot.deliveries(pull) if each["event"] == "poll"]
