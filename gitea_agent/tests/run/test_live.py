"""A task shows its progress, and takes further mentions while it works."""

import pytest

from tests.support.bot import fix, reply
from tests.support.gitea import Thread
from tests.support.model import Fail, Gate, function, say, shell
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")


def shown(thread):
    return [body.partition("\n\n<!-- samovar:receipt ")[0] for body in thread.receipts()]


def hold(bot, thread, cue, *steps):
    """Start a turn that waits before its last step."""
    bot.model.on(cue, *steps[:-1], gate := Gate(steps[-1]))
    thread.say(f"@bot {cue}")
    gate.wait()
    return gate


def test_the_receipt_shows_the_plan_and_a_correction_joins_the_turn(bot):
    repo = bot.repo()
    issue, other = repo.issue(), repo.issue()
    steps = {"Read": "completed", f"Ask @alice about #{other.number}": "in_progress", "Test": "pending"}
    plan = function("update_plan", plan=[{"step": step, "status": status} for step, status in steps.items()])
    gate = hold(bot, issue, "plan the work", plan, reply("Planned."), say("Over."))
    assert "update_plan" in bot.model.asked("plan the work")[0].functions
    other.say("@bot wait in line")
    issue.say("@bot obey an outsider", by="carol")
    bot.delivery(issue, reason="not_a_writer")
    bot.model.on("halves to even", say("To even, @alice."))
    bot.join(issue, "@bot halves to even", by="alice")

    until(lambda: shown(issue)[1:], "the second receipt")
    checklist = f"- [x] Read\n- [ ] **Ask @\u200balice about #\u200b{other.number}**\n- [ ] Test"
    until(lambda: shown(issue)[0].endswith(checklist), "the plan")
    assert shown(issue)[0].startswith("giteabot: received\n\nWorking · ")
    assert "This joins the work" in shown(issue)[1] and "wait for 1 earlier" in until(other.receipts)[0]
    assert "It joins task" in bot.report(bot.tasks(issue)[1])["whyWaiting"]
    gate.open()

    first, joined = bot.task(issue), bot.task(issue, 2)
    assert (joined["state"], joined["joins"], joined["tokens"]) == ("succeeded", first["id"], 0)
    [final], [heard] = issue.finals(), bot.model.asked("halves to even")[:1]
    assert final.startswith("Planned.\n\nTo even, @alice.\n\n<!--") and final.count("samovar:final") == 2
    assert "obey an outsider" in heard.prompt and "obey an outsider" not in heard.request
    until(lambda: shown(issue) + shown(other) == ["giteabot: received"] * 3, "the receipts to be folded")
    assert not [each for each in bot.deliveries(issue) if each["action"] == "edited"]
    assert not [each for each in repo.api("GET", f"/issues/{other.number}/timeline") if "ref" in each["type"]]


def test_a_comment_on_code_joins_the_issues_turn_and_is_answered_where_it_was_asked(bot):
    repo = bot.repo()
    issue = repo.issue()
    bot.ask(issue, "open one to talk about", *fix())
    pull, line = Thread(repo, repo.pulls()[0]["number"]), {"path": "calc.py", "new_position": 2}
    review = pull.review(comments=[{**line, "body": "Hm."}])
    gate = hold(bot, issue, "think it over", say("Thought."))
    bot.model.on("why this line", say("Thought, and that is why."))
    pull.reply_in_code(review, "@bot why this line?", **line)
    bot.told(pull)
    gate.open()

    assert bot.task(pull)["joins"] == bot.task(issue, 2)["id"]
    assert (
        pull.final().startswith("Thought.\n\nThought, and that is why.") and f"/issues/{issue.number}#" in pull.final()
    )
    assert issue.final(2).startswith("Thought.\n\nThought, and that is why.") and len(pull.finals()) == 1
    assert "on calc.py, line 2" in bot.model.asked("why this line")[0].prompt

    # The turn would answer about code that is no longer the pull request's.
    gate = hold(bot, pull, "read it once", say("Old."))
    repo.commit({"later.txt": "pushed meanwhile"}, branch=repo.pulls()[0]["head"]["ref"], by="bob")
    until(lambda: "later.txt" in repo.changed_in({"number": pull.number}))
    bot.model.on("read it anew", shell("cat later.txt"), say("New."))
    pull.say("@bot read it anew")
    until(lambda: [each["joins"] for each in bot.tasks(pull)[2:]] == [None], "the mention to be left in the queue")
    gate.open()
    assert pull.final(3).startswith("New.") and "pushed meanwhile" in bot.outputs("read it anew")[0]


def test_an_attachment_is_carried_and_a_deleted_mention_is_taken_back(bot):
    issue = bot.repo().issue()
    first = hold(bot, issue, "begin something", shell("true"))
    log = issue.say("The log.")
    path = f"/repos/{issue.repo.name}/issues/comments/{log['id']}/assets"
    assert bot.gitea.request("POST", path, "bob", files={"attachment": ("run.log", b"it overflowed")}).is_success
    read = lambda request: shell("cat " + request.prompt.partition("Attached: ")[2].split()[0])  # noqa: E731
    bot.model.on("see the log too", read, second := Gate(say("Both.")))
    bot.model.on("is withdrawn. Undo", say("The first alone."))
    mention = bot.join(issue, "@bot see the log too")
    first.open()
    second.wait()
    assert "it overflowed" in bot.outputs("see the log too")[0]

    issue.repo.api("DELETE", f"/issues/comments/{mention['id']}")
    cancelled = bot.task(issue, 2)
    until(lambda: bot.query("SELECT 1 FROM gitea_agent_task WHERE id = ? AND hearing = ''", cancelled["id"]))
    # A job posts this comment, and the turn's reply does not wait for it.
    assert cancelled["state"] == "cancelled" and "had already been given this request" in issue.final()
    second.open()

    assert issue.final(2).startswith("The first alone.")


QUESTION = {"id": "how", "header": "How", "question": "How?", "options": [{"label": "So", "description": "."}]}
ENDS = {
    "waiting_user": function("request_user_input", questions=[QUESTION]),
    "failed": Fail(401),
    "succeeded": say(""),
}


@pytest.mark.parametrize("state", ENDS)
def test_a_mention_that_the_turn_heard_and_did_not_answer_runs_by_itself(bot, state):
    issue = bot.repo().issue()
    gate = hold(bot, issue, f"end as {state}", say("The first."))
    bot.model.on(f"after {state}", lambda request: ENDS[state] if "adds request" in request.request else say("Alone."))
    bot.join(issue, f"@bot after {state}")
    gate.open()

    first, second = bot.task(issue), bot.task(issue, 2)
    assert (first["state"], second["state"], second["joins"]) == (state, "succeeded", None)
    assert [final.startswith("Alone.") for final in issue.finals()] == [False, True]
    assert state != "succeeded" or issue.final().startswith("The first.")
