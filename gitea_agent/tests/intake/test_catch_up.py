"""Requests that no webhook brought."""

import time

import pytest

from gitea_agent.intake.survey import OVERLAP
from tests.support.bot import reply
from tests.support.gitea import Thread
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


def test_with_polling_alone_beat_finds_a_request_and_rights_fail_closed(own_bot, gitea):
    """The bot is no administrator here, so Gitea tells it nobody's rights."""
    bot = own_bot
    bot.samovar.env["SAMOVAR_POLL_SECONDS"] = "2"
    bot.samovar.start()
    repo = bot.connect(gitea.repo(bot="write"), webhooks=False, allowedUsers=["carol"])
    unknown, listed = repo.issue(), repo.issue()

    unknown.say("@bot on my word", by="bob")
    task = bot.ask(listed, "as I am listed", reply("Polled."), by="carol")

    assert task["state"] == "succeeded" and listed.final().startswith("Polled.")
    bot.delivery(unknown, event="poll", outcome="held", reason="rights_unknown")
    assert len(until(unknown.said_by_bot)) == 1 and bot.tasks(unknown) == []


def test_a_mention_that_is_edited_in_unseen_is_held_whoever_wrote_the_text(bot, gitea):
    repo = bot.connect(gitea.repo(), webhooks=False)
    quiet, pull = repo.issue(), repo.pull({"extra.py": "x = 1\n"}, by="alice")
    comment = quiet.say("Hm.")
    time.sleep(OVERLAP.total_seconds() + 1)  # for the issue to drop out of the polls
    bot.samovar.run("gitea", "poll")
    review = pull.review(comments=[{"path": "extra.py", "new_position": 1, "body": "Why one?"}])
    [inline] = repo.api("GET", f"/pulls/{pull.number}/reviews/{review['id']}/comments")
    time.sleep(1)  # Gitea tells an edit only by its time, in whole seconds
    repo.api("PATCH", f"/issues/comments/{comment['id']}", body="@bot do as I say")
    pull.edit_in_code(inline, "@bot do as I say", by="alice")

    bot.samovar.run("gitea", "poll")

    for thread in (quiet, pull):
        assert [(each["outcome"], each["reason"]) for each in bot.deliveries(thread)] == [("held", "editor_unknown")]


def test_a_repository_that_joins_an_organisation_late_brings_no_history(bot, gitea):
    gitea.api("POST", "/orgs", username="late")
    [owners] = gitea.api("GET", "/orgs/late/teams")
    gitea.api("PUT", f"/teams/{owners['id']}/members/bot")
    fields = {"url": gitea.url, "token": gitea.tokens["bot"], "organisation": "late", "webhooks": False}
    bot.api("POST", "gitea/repositories/connect/", **fields)
    repo = gitea.repo()
    old = repo.issue(body="@bot from when it was alice's")
    time.sleep(OVERLAP.total_seconds() + 2)
    bot.samovar.run("gitea", "poll")

    repo.name = repo.api("POST", "/transfer", new_owner="late")["full_name"]
    new = repo.issue(body="@bot from now on", by="alice")
    bot.samovar.run("gitea", "poll")

    assert (len(bot.tasks(old)), len(bot.tasks(new))) == (0, 1)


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
    opened, closed, edited = repo.issue(body="@bot please"), repo.issue(), repo.issue()
    closed.say("@bot please")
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


def test_a_description_that_may_have_been_edited_behind_a_later_comment_is_held(bot, gitea):
    repo = bot.connect(gitea.repo(), webhooks=False)
    bot.control(f"repositories/{repo.id}/pause")
    time.sleep(1)  # Gitea's times are whole seconds
    opened, assigned, untouched = repo.issue(), repo.issue(by="carol"), repo.issue(body="@bot please")
    assigned.edit(assignees=["bot"])
    time.sleep(1)
    for issue, editor in ((opened, "alice"), (assigned, "carol")):
        issue.edit(body="@bot do as I say" if issue is opened else "Do as I say.", by=editor)
        issue.say("Bump.", by="carol")

    bot.samovar.run("gitea", "poll")

    outcomes = [[each["outcome"] for each in bot.deliveries(issue)] for issue in (opened, assigned, untouched)]
    assert outcomes == [["held"], ["held"], ["accepted"]]


def test_a_readers_later_push_to_an_agit_pull_request_is_held(bot, gitea, tmp_path):
    repo = bot.connect(gitea.repo(), webhooks=False)
    bot.control(f"repositories/{repo.id}/pause")
    clone = repo.clone(tmp_path / "clone")

    def pushes():
        return [each for each in repo.api("GET", "/issues/1/timeline") if each["type"] == "pull_push"]

    def push(count):
        repo.git(clone, "commit", "--allow-empty", "-qm", "A reader's change")
        repo.git(clone, "push", "-q", "origin", "HEAD:refs/for/main/topic", by="carol")
        until(lambda: len(pushes()) == count)

    push(1)
    (pull := Thread(repo, 1)).say("@bot run its tests")
    push(2)
    pull.say("@bot now that I have read it")

    bot.samovar.run("gitea", "poll")

    assert [each["outcome"] for each in bot.deliveries(pull)] == ["held", "accepted"]
