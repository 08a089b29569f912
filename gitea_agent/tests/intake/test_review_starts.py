"""When a pull request gets an automatic review, and when it does not."""

import time
from functools import partial

import pytest

from gitea_agent.intake.review_starts import MOST_REVIEWS
from gitea_agent.intake.watching import STAMP_LAG
from tests.support.bot import FIXED
from tests.support.gitea import Thread
from tests.support.model import Gate, say
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")


def decisions(bot, pull):
    sql = "SELECT reason FROM gitea_agent_delivery WHERE repository_id = ? AND number = ? AND event = 'auto_review'"
    return [reason for (reason,) in bot.query(f"{sql} ORDER BY id", pull.repo.id, pull.number)]


def decided(bot, pull, nth):
    """Why the nth look at the pull request started a review, or did not."""
    return until(lambda: decisions(bot, pull)[nth - 1 :], f"decision {nth} on #{pull.number}")[0]


def pushed(pull, commit):
    timeline = f"/issues/{pull.number}/timeline"
    until(lambda: any(commit in each["body"] for each in pull.repo.api("GET", timeline)), "Gitea to note the push")
    return commit


def push(pull, by="bob", branch="feature"):
    return pushed(pull, pull.repo.commit({"notes.txt": f"{time.time()}\n"}, branch=branch, by=by))


def states(bot, pull):
    return [each["state"] for each in bot.tasks(pull)]


def answered(pull, command, words):
    before = len(pull.notices())
    pull.say(f"@bot {command}")
    assert words in until(lambda: pull.notices()[before:])[0]


def waiting_repo(bot, **settings):
    """Its tasks stay in the queue, and so cost no turn."""
    repo = bot.repo(**settings)
    bot.control(f"repositories/{repo.id}/pause")
    return repo


def test_a_pull_request_from_its_draft_to_its_close(bot):
    repo = waiting_repo(bot, autoReview=True)
    repo.commit({"calc.py": FIXED}, new_branch="feature", by="bob")
    pull = Thread(repo, repo.api("POST", "/pulls", title="WIP: Round", head="feature", base="main", by="bob")["number"])
    assert decided(bot, pull, 1) == "review_draft"
    pull.edit(title="Round")
    assert decided(bot, pull, 2) == "review_started"

    push(pull, by="alice")
    assert decided(bot, pull, 3) == "review_started" and states(bot, pull) == ["cancelled", "queued"]
    assert bot.tasks(pull)[-1]["requester"] == "alice"

    pull.edit(state="closed")
    bot.task(pull, 2, states={"cancelled"})
    pull.edit(state="open")
    assert decided(bot, pull, 4) == "review_started" and pull.said_by_bot() == []

    pull.say("@bot pause", by="carol")
    bot.delivery(pull, sender="carol", outcome="rejected")
    answered(pull, "暂停", "paused")
    push(pull)
    assert decided(bot, pull, 5) == "review_paused" and states(bot, pull) == ["cancelled"] * 3
    answered(pull, "status", "Automatic review is paused here.")
    answered(pull, "resume", "resumed")
    assert decided(bot, pull, 6) == "review_started"
    answered(pull, "恢复", "resumed")
    assert decided(bot, pull, 7) == "review_done"
    answered(repo.issue(), "pause", "this is an issue")

    # Automatic work has used up its own hour, says nothing of that, and has taken nothing from people.
    bot.set(repo, hourlyRuns=1)
    push(pull)
    assert decided(bot, pull, 8) == "over_budget" and len(pull.said_by_bot()) == 4
    pull.say("@bot explain it")
    assert bot.task(pull, 5, states={"queued"})["way"] == "comment"


def test_polling_gives_one_review_for_several_pushes_and_none_for_what_was_merely_open(bot):
    repo = waiting_repo(bot, webhooks=False)
    old = repo.pull({"old.txt": "Old.\n"}, branch="old")
    time.sleep(STAMP_LAG.total_seconds() + 1.1)  # Gitea's times are whole seconds
    repo.commit({".gitea/samovar.toml": "[review]\nauto = true\n"})
    old.say("Any news?")
    pull = repo.pull({"calc.py": FIXED})
    _, head = push(pull), push(pull)
    bot.samovar.run("gitea", "poll", "--all")

    assert decided(bot, pull, 1) == "review_started"
    marked = "SELECT 1 FROM gitea_agent_watchedpull WHERE repository_id = ? AND look_at IS NOT NULL"
    until(lambda: not bot.query(marked, repo.id))
    keys = bot.query("SELECT trigger_key FROM gitea_agent_task WHERE repository_id = ?", repo.id)
    assert keys == [(f"auto_review:{pull.number}:{head}",)]

    bot.set(repo, autoReview=False)
    assert states(bot, pull) == ["cancelled"] and pull.said_by_bot() == []


def test_an_outsiders_code_is_reviewed_only_when_someone_asks_for_that_commit(bot, gitea, tmp_path):
    repo = waiting_repo(bot, autoReview=True)
    clone, pull = repo.clone(tmp_path / "clone"), Thread(repo, 1)

    def push_by_agit():
        repo.git(clone, "commit", "--allow-empty", "-qm", "A reader's change")
        repo.git(clone, "push", "-q", "origin", "HEAD:refs/for/main/topic", by="carol")

    push_by_agit()
    assert decided(bot, pull, 1) == "review_outsider" and bot.tasks(pull) == pull.said_by_bot() == []
    pull.say("@bot resume")
    assert decided(bot, pull, 2) == "review_started"
    push_by_agit()
    assert decided(bot, pull, 3) == "review_outsider" and len(bot.tasks(pull)) == 1

    # A writer's pull request, from a fork to which an outsider may push.
    fork = type(repo)(gitea, repo.api("POST", "/forks", by="bob")["full_name"])
    fork.api("PUT", "/collaborators/carol", permission="write", by="bob")
    fork.commit({"calc.py": FIXED}, new_branch="feature", by="bob")
    forked = Thread(
        repo, repo.api("POST", "/pulls", title="Round", head="bob:feature", base="main", by="bob")["number"]
    )
    assert decided(bot, forked, 1) == "review_started"
    fork.commit({"notes.txt": "Mine.\n"}, branch="feature", by="carol")
    assert decided(bot, forked, 2) == "review_outsider"

    unsure = bot.connect(gitea.repo(bot="write"), webhooks=False, autoReview=True)
    time.sleep(1.1)
    doubtful = unsure.pull({"calc.py": FIXED})
    bot.samovar.run("gitea", "poll", "--all")
    assert decided(bot, doubtful, 1) == "review_rights_unknown"
    assert "held" not in [each["outcome"] for each in bot.deliveries(doubtful)]


def test_a_pull_request_that_asks_for_the_bot_is_not_reviewed_twice(bot):
    repo = bot.repo(autoReview=True)
    mentioning = repo.pull({"calc.py": FIXED}, branch="first", body="@bot have a look")
    assert decided(bot, mentioning, 1) == "review_done"

    def open_with_a_request(branch, title):
        repo.commit({"calc.py": FIXED}, new_branch=branch, by="bob")
        opened = repo.api("POST", "/pulls", title=title, head=branch, base="main", reviewers=["bot"], by="bob")
        return Thread(repo, opened["number"])

    # Gitea adds the reviewer just after it has sent the opening. The draft stands in for the settle time.
    heard = open_with_a_request("second", "WIP: Round")
    assert decided(bot, heard, 1) == "review_draft" and bot.task(heard)
    heard.edit(title="Round")
    assert decided(bot, heard, 2) == "review_done"

    # The webhook of this request never comes. A new title has the pull request looked at.
    [hook] = repo.api("GET", "/hooks")
    switch = partial(repo.api, "PATCH", f"/hooks/{hook['id']}", events=hook["events"])
    switch(active=False)
    unheard = open_with_a_request("third", "Round")
    switch(active=True)
    unheard.edit(title="Round totals")
    assert decided(bot, unheard, 1) == "review_done"

    ways = [[each["way"] for each in bot.tasks(pull)] for pull in (mentioning, heard, unheard)]
    assert ways == [["opened"], ["review_request"], ["review_request"]]


def test_closing_ends_a_review_that_is_at_work_in_silence(bot):
    repo = bot.repo(autoReview=True)
    bot.model.on(f"Of {repo.name}.", gate := Gate(say("Round it.")))
    pull = repo.pull({"calc.py": FIXED}, body=f"Of {repo.name}.")
    gate.wait()

    pull.edit(state="closed")

    bot.task(pull, states={"aborted"})
    gate.open()
    assert not bot.query("SELECT 1 FROM gitea_agent_effect WHERE repository_id = ?", repo.id)


def test_two_bots_do_not_loop(bot, gitea):
    """One reviews, and the other, whose name gives nothing away, answers each review with a push."""
    gitea.add_user("mender")
    repo = bot.repo(autoReview=True)
    repo.api("PUT", "/collaborators/mender", permission="write")
    cue = f"Of {repo.name}."
    bot.model.on(cue, gate := Gate(say("Round it.")))
    pull = repo.pull({"calc.py": FIXED}, body=cue)

    # A push during a review gives one more, and a mention neither joins that review nor waits for the next.
    gate.wait()
    push(pull)
    assert decided(bot, pull, 2) == "review_started"
    pull.say("@bot what does it do?")
    bot.task(pull, 3, states={"queued"})
    gate.open()
    second, asked = bot.task(pull, 2), bot.task(pull, 3)
    assert asked["finishedAt"] < second["finishedAt"] and len(pull.finals()) == len(pull.summaries()) == 1

    # While it passes for a person, the count of reviews ends it.
    bot.query("UPDATE gitea_agent_watchedpull SET reviews = ? WHERE repository_id = ?", MOST_REVIEWS, repo.id)
    for nth in (3, 4):
        push(pull, by="mender")
        assert decided(bot, pull, nth) == "review_paused"
    assert f"paused after {MOST_REVIEWS}" in until(pull.notices)[0] and len(pull.notices()) == 1

    # Another Samovar is known at once, by its receipts and its descriptions.
    marker = "<!-- samovar:receipt task=1 -->"
    bot.query("UPDATE gitea_agent_watchedpull SET reviews = 0, is_paused = 0 WHERE repository_id = ?", repo.id)
    pull.say(f"giteabot: received\n\n{marker}", by="mender")
    push(pull, by="mender")
    assert decided(bot, pull, 5) == "review_bot" and len(bot.tasks(pull)) == 3
    others = repo.pull({"a.txt": "A.\n"}, branch="others", by="mender", body=marker)
    own = repo.pull({"b.txt": "B.\n"}, branch="own", by="bot")
    assert decided(bot, others, 1) == decided(bot, own, 1) == "review_bot"
