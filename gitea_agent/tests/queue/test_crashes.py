"""The crash matrix: each case ends with one receipt, one pull request with one commit, and one final comment.

A proxy holds each case's task at its own point, and one SIGKILL of the whole server then serves them all.
"""

import json
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from gitea_agent.intake.survey import OVERLAP
from tests.support import auto_review
from tests.support.bot import FIXED, Bot, fix, reply
from tests.support.gitea import Thread
from tests.support.model import Gate, ScriptedModel, say, shell, tool
from tests.support.proxy import Proxy
from tests.support.schedules import fall_due, owned, toml
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")

#: The request that makes each effect, after the repository's name, and what its body holds.
EFFECTS = {
    "receipt": (r"/issues/\d+/comments$", "samovar:receipt"),
    "push": (r"\.git/git-receive-pack$", "refs/heads/"),
    "pull request": (r"/pulls$", ""),
    "status": (r"/statuses/\w+$", ""),
    "reply": (r"/issues/\d+/comments$", "samovar:final"),
    "fallback": (r"/issues/\d+/comments$", "samovar:final"),
    "review": (r"/pulls/\d+/reviews$", ""),
}
#: The same for chores, with the method. One task has them all.
CHORES = {
    "new issue": ("POST", r"/issues$", "samovar:issue"),
    "label": ("POST", r"/issues/\d+/labels$", ""),
    "title": ("PATCH", r"/issues/\d+$", '"title"'),
    "body": ("PATCH", r"/issues/\d+$", '"body"'),
    "assignee": ("PATCH", r"/issues/\d+$", '"assignees"'),
    "close": ("PATCH", r"/issues/\d+$", '"state"'),
    "unlabel": ("DELETE", r"/issues/\d+/labels/\d+$", ""),
}
CHORE_KILLS = [("before", "new issue"), ("after", "new issue"), ("after", "label")]
KILLS = [(when, effect) for effect in [*EFFECTS, "turn"] for when in ("before", "after")]
#: Where a task that a mention has joined is killed.
JOINS = ["turn", "before", "after"]
ANSWERS = {"500": {"status": 500}, "429": {"status": 429}, "none": {"status": 0}, "lost": {"hold": "after"}}
QUEUES = ("jobs", "turns")
FREEZES = ["turn", "receipt", "push", "pull request", "reply", "fallback"]


@contextmanager
def rig(installing, gitea, **environment):
    environment["SAMOVAR_TURN_MEMORY_MB"] = "1"  # or the tasks that are held side by side would need 10 GB free
    with (
        closing(ScriptedModel()) as model,
        closing(Proxy(gitea.url)) as proxy,
        installing(SAMOVAR_RETRY_SECONDS="0", SAMOVAR_POLL_SECONDS="3600", **environment) as samovar,
    ):
        bot = Bot(samovar, gitea, model)
        bot.gitea_url, bot.proxy = proxy.url, proxy
        samovar.run("model", "set", "--tools", "functions")  # spares each turn the small process that relays MCP
        samovar.start()
        yield bot


def steps_for(effect):
    if effect == "review":
        return [tool("gitea.review", body="Right.", comments=[{"path": "calc.py", "line": 2, "body": "Even."}])]
    return [*fix()[:2], say("")] if effect == "fallback" else fix()


def begin(bot, repo, effect, **fault):
    """Ask for the fix on a new issue, with a fault at one effect. Return the issue and the fault."""
    if effect == "status":
        bot.set(repo, checkCommand="grep round calc.py")
    issue, steps = repo.pull({"calc.py": FIXED}) if effect == "review" else repo.issue(), steps_for(effect)
    if effect == "turn":
        at = 0 if fault["hold"] == "before" else 3
        steps[at] = trap = Gate(steps[at])
        if at:  # only the turn that is cut off asks for an issue, so none may be filed
            filing = tool("gitea.create_issue", title="Void")
            steps.insert(0, lambda request: (shell("true") if "was cut off" in request.prompt else filing)(request))
    else:
        path, body = EFFECTS[effect]
        trap = bot.proxy.on(f"POST .*/{repo.name}{path}", body, **fault)
    bot.model.on(f"fix {repo.name}.", *steps)
    bot.model.on("has not appeared on Gitea", say(""))
    issue.say(f"@bot fix {repo.name}.")
    return issue, trap


def begin_joined(bot, repo, when):
    """The kill comes in the turn that has the mention, or before or after Gitea gets the reply to both."""
    issue, trap = begin(bot, repo, "turn", hold="after")
    trap.wait()
    # A turn that is taken again may hear it at any step, or be over first. Then it is a request by itself.
    both, alone = [*fix()[:2], reply("Fixed the rounding. And the joined one.")], say("And the joined one.")
    steps = [lambda request, step=step: step if "adds request" in request.request else alone for step in both]
    bot.model.on(f"join {repo.name}.", *steps)
    bot.join(issue, f"@bot join {repo.name}.")
    if when == "turn":
        return issue, trap
    fault = bot.proxy.on(f"POST .*/{repo.name}{EFFECTS['reply'][0]}", "samovar:final", hold=when)
    trap.open()
    return issue, fault


def assert_once(bot, issue, effect=""):
    repo = issue.repo
    assert bot.task(issue)["state"] == ("succeeded_with_rest_fallback" if effect == "fallback" else "succeeded")
    if effect == "review":
        [review], [_] = repo.api("GET", f"/pulls/{issue.number}/reviews"), issue.said_by_bot()
        assert (review["state"], review["comments_count"]) == ("COMMENT", 1)
        return
    until(lambda: len(issue.said_by_bot()) == 2, "a late double to be removed", timeout=30)
    [pull], [final], [_] = repo.pulls(), issue.finals(), issue.receipts()
    assert final.startswith("The agent finished" if effect == "fallback" else "Fixed the rounding.")
    assert pull["html_url"] in final
    assert len(repo.api("GET", "/commits", sha=pull["head"]["ref"], stat=False)) == 2
    assert repo.read("calc.py", pull["head"]["ref"]) == FIXED and len(repo.branches()) == 2
    assert repo.statuses(pull["head"]["sha"]) == ([("samovar/check", "success")] if effect == "status" else [])
    assert len(repo.api("GET", "/issues", type="issues")) == 1


def begin_chores(bot, names, **fault):
    """Ask for every chore on a new issue, with a fault at each of those. Return the issue and the faults."""
    repo = bot.repo()
    _, old = (repo.api("POST", "/labels", name=name, color="#ff0000")["id"] for name in ("bug", "old"))
    issue = repo.issue(labels=[old])
    faults = [bot.proxy.on(f"{how} .*/{repo.name}{path}", body, **fault) for how, path, body in map(CHORES.get, names)]
    changes = {"addLabels": ["bug"], "removeLabels": ["old"], "assignees": ["bob"], "state": "closed"}
    update = tool("gitea.update_issue", title="New", body="Newer.", **changes)
    bot.model.on(f"tidy {repo.name}.", tool("gitea.create_issue", title="Left over"), update, say("Tidied."))
    issue.say(f"@bot tidy {repo.name}.")
    return issue, faults


def assert_chores_once(bot, issue, labels=("bug",)):
    repo = issue.repo
    assert bot.task(issue)["state"] == "succeeded"
    [filed, now], [final] = repo.api("GET", "/issues", state="all"), issue.finals()
    assert (filed["title"], now["title"], now["body"], now["state"]) == ("Left over", "New", "Newer.", "closed")
    assert [each["name"] for each in now["labels"]] == list(labels) and now["assignee"]["login"] == "bob"
    own = [
        each["type"] for each in repo.api("GET", f"/issues/{issue.number}/timeline") if each["user"]["login"] == "bot"
    ]
    assert [own.count(kind) for kind in ("label", "assignees", "change_title", "close")] == [2, 1, 1, 1]
    assert final.count("Done: ") == len(CHORES) and filed["html_url"] in final


@pytest.fixture(scope="module")
def killed(installing, gitea):
    with rig(installing, gitea, SAMOVAR_GITEA_SECONDS="280", SAMOVAR_RECEIPT_SECONDS="1") as bot:
        cases = {(when, effect): begin(bot, bot.repo(), effect, hold=when) for when, effect in KILLS}
        cases |= {(when, "join"): begin_joined(bot, bot.repo(), when) for when in JOINS}
        # Gitea has this edit of a running task's receipt, and Samovar never learns so.
        edited = bot.repo()
        edit = bot.proxy.on(f"PATCH .*/{edited.name}/issues/comments/", hold="after")
        cases["after", "edit"] = begin(bot, edited, "turn", hold="before")
        edit.wait()
        for when, chore in CHORE_KILLS:
            issue, [trap] = begin_chores(bot, [chore], hold=when)
            cases[when, chore] = issue, trap
        for _, trap in cases.values():
            trap.wait()
        bot.samovar.kill()
        cases["after", "label"][0].repo.api("DELETE", "/issues/1/labels")  # a person disagrees, and that must stand
        for _, trap in cases.values():
            trap.open() if isinstance(trap, Gate) else trap.release()
        bot.samovar.start()
        yield bot, cases


@pytest.mark.parametrize(("when", "effect"), KILLS)
def test_sigkill(killed, when, effect):
    """Q-01"""
    bot, cases = killed
    assert_once(bot, cases[when, effect][0], effect)


@pytest.mark.parametrize("when", JOINS)
def test_sigkill_with_a_joined_mention(killed, when):
    bot, cases = killed
    issue = cases[when, "join"][0]
    first, joined = bot.task(issue), bot.task(issue, 2)

    assert (first["state"], joined["state"], len(issue.receipts())) == ("succeeded", "succeeded", 2)
    assert joined["joins"] == first["id"] or when == "turn"
    finals = issue.finals()
    assert len(finals) == (1 if joined["joins"] else 2) and len(issue.repo.pulls()) == 1
    assert ["".join(finals).count(words) for words in ("Fixed the rounding.", "And the joined one.")] == [1, 1]


def test_sigkill_leaves_no_receipt_unfolded(killed):
    bot, cases = killed
    assert_once(bot, cases["after", "edit"][0])
    for issue, _ in cases.values():
        until(lambda issue=issue: all(each.startswith("giteabot: received\n\n<!--") for each in issue.receipts()))


@pytest.mark.parametrize(("when", "chore"), CHORE_KILLS)
def test_sigkill_at_a_chore(killed, when, chore):
    bot, cases = killed
    assert_chores_once(bot, cases[when, chore][0], labels=[] if chore == "label" else ["bug"])


@pytest.fixture(scope="module")
def flaky(installing, gitea):
    with rig(installing, gitea) as bot:
        yield bot


@pytest.mark.parametrize("answer", ANSWERS)
def test_gitea_failing_at_every_effect(flaky, answer):
    """A "lost" answer is to a request that Gitea did carry out."""
    repo = flaky.repo(checkCommand="true")
    faults = [
        flaky.proxy.on(f"POST .*/{repo.name}{path}", body, **ANSWERS[answer])
        for path, body in list(EFFECTS.values())[:5]
    ]
    for fault in faults:
        fault.release()
    issue = repo.issue()

    task = flaky.ask(issue, f"fix {repo.name}.", *fix())

    assert_once(flaky, issue, "status")
    assert [fault.hits for fault in faults] == [1] * 5 and len(flaky.report(task)["turns"]) == 1


@pytest.mark.parametrize("answer", ANSWERS)
@pytest.mark.parametrize("effect", ["fallback", "review"])
def test_gitea_failing_at_the_other_endings(flaky, effect, answer):
    issue, fault = begin(flaky, flaky.repo(), effect, **ANSWERS[answer])
    fault.release()

    assert_once(flaky, issue, effect)
    assert fault.hits == 1


def test_a_kill_during_the_check_costs_no_second_turn(flaky):
    issue = flaky.repo(checkCommand="sleep 3.21").issue()
    flaky.model.on(f"fix {issue.repo.name}.", *fix())
    issue.say(f"@bot fix {issue.repo.name}.")
    until(lambda: any(each.info["cmdline"] == ["sleep", "3.21"] for each in psutil.process_iter(["cmdline"])))
    flaky.samovar.kill()
    flaky.samovar.start()

    assert_once(flaky, issue, "status")
    assert len(flaky.report(flaky.task(issue))["turns"]) == 1


def test_an_automatic_review_outlasts_lost_answers_and_a_kill(flaky):
    repo = flaky.repo()
    pull = repo.pull({"calc.py": FIXED}, body=f"Of {repo.name}.")
    flaky.model.on(f"Of {repo.name}.", *steps_for("review"))
    flaky.proxy.on(f"POST .*/{repo.name}{EFFECTS['review'][0]}", hold="after").release()
    posted = flaky.proxy.on(f"POST .*/{repo.name}/issues/1/comments$", "samovar:summary", hold="after")
    auto_review.start(flaky, pull)
    posted.wait()
    flaky.samovar.kill()
    posted.release()
    flaky.samovar.start()

    task = flaky.task(pull)
    [summary], [finding] = pull.said_by_bot(), pull.findings()
    assert task["state"] == "succeeded" and finding["html_url"] in summary and len(flaky.report(task)["turns"]) == 1


def test_a_correction_that_a_kill_interrupts_is_made_once(flaky):
    issue = flaky.repo().issue()
    repo = issue.repo
    flaky.ask(issue, f"fix {repo.name}.", *fix())
    edit = flaky.proxy.on(f"PATCH .*/{repo.name}/pulls/", hold="after")
    wording = {"pullRequestTitle": "Round", "pullRequestBody": "Cents were lost."}
    flaky.model.on("reword it", tool("gitea.propose_change", title="Reword", **wording), say("Reworded."))
    issue.say("@bot reword it")
    edit.wait()
    flaky.samovar.kill()
    edit.release()
    again = flaky.proxy.on(f"PATCH .*/{repo.name}/pulls/")
    flaky.samovar.start()

    assert flaky.task(issue, 2)["state"] == "succeeded" and "Corrected the wording" in issue.final(2)
    [pull] = repo.pulls()
    assert (pull["title"], pull["body"].count("Cents were lost."), again.hits) == ("Round", 1, 0)


@pytest.mark.parametrize("answer", ["none", "lost"])
def test_gitea_failing_at_every_chore(flaky, answer):
    issue, faults = begin_chores(flaky, CHORES, **ANSWERS[answer])
    for fault in faults:
        fault.release()

    assert_chores_once(flaky, issue)
    assert [fault.hits for fault in faults] == [1] * len(CHORES)


def test_gitea_failing_when_a_comment_is_read_back(flaky):
    issue, posted = begin(flaky, flaky.repo(), "reply", hold="after")
    posted.wait()
    reading = flaky.proxy.on(f"GET .*/{issue.repo.name}/issues/{issue.number}/comments", status=500, times=2)
    posted.release(through=True)

    assert_once(flaky, issue)
    assert reading.hits == 2


@pytest.mark.parametrize("effect", ["reply", "review"])
def test_a_first_try_that_lands_after_its_repeat_is_deleted_at_a_later_look(flaky, effect):
    issue, first = begin(flaky, flaky.repo(), effect, status=504)
    assert_once(flaky, issue, effect)
    repo = issue.repo
    path = f"/pulls/{issue.number}/reviews" if effect == "review" else f"/issues/{issue.number}/comments"

    def listed():
        """A receipt by its id alone, as it may be folded after its task has ended."""
        return [each["id"] if "samovar:receipt" in each["body"] else each for each in repo.api("GET", path)]

    before = listed()
    repo.api("POST", path, by="bot", **json.loads(first.request))
    if effect == "reply":  # a new issue shares this restart
        tidied, [filing] = begin_chores(flaky, ["new issue"], status=504)
        flaky.task(tidied)
        tidied.repo.api("POST", "/issues", by="bot", **json.loads(filing.request))

    with closing(sqlite3.connect(flaky.samovar.home / "samovar.db", timeout=60)) as database, database:
        database.execute("UPDATE gitea_agent_effect SET recheck_at = '2020-01-01' WHERE recheck_at IS NOT NULL")
    flaky.samovar.stop()
    flaky.samovar.start()  # it polls at once

    until(lambda: listed() == before, "the double to be deleted")
    if effect == "reply":
        until(lambda: [each["number"] for each in tidied.repo.api("GET", "/issues")] == [2], "the second issue to go")


def test_a_comment_that_a_firewall_turns_away_holds_up_no_later_one(flaky):
    issue = flaky.repo().issue()
    flaky.proxy.on(f"POST .*/{issue.repo.name}/issues/", "nothing to retry", status=403, page=True, times=100)
    issue.say("@bot retry")

    flaky.ask(issue, f"fix {issue.repo.name}.", *fix())

    assert_once(flaky, issue)


def test_an_edited_mention_whose_issue_cannot_be_read_holds_up_no_other(flaky):
    repo = flaky.connect(flaky.gitea.repo(), webhooks=False)
    broken, other = repo.issue(), repo.issue()
    comment = broken.say("Hm.")
    time.sleep(OVERLAP.total_seconds() + 1)  # for the issue to drop out of the polls
    flaky.samovar.run("gitea", "poll")
    repo.api("PATCH", f"/issues/comments/{comment['id']}", body="@bot as edited")
    other.say("@bot status")
    fault = flaky.proxy.on(f"GET .*/{repo.name}/issues/{broken.number}$", status=500)

    flaky.samovar.run("gitea", "poll")

    assert fault.hits == 1 and flaky.deliveries(other)[0]["outcome"] == "accepted"
    flaky.delivery(broken, reason="editor_unknown")


def test_an_orderly_stop_hands_a_turn_back_without_counting_it(flaky):
    bot = flaky
    issue, gate = begin(bot, bot.repo(), "turn", hold="after")
    for _ in range(2):  # a second crash would be the task's end
        gate.wait()
        bot.samovar.stop()
        gate.reached.clear()
        bot.samovar.start()
    gate.open()

    assert_once(bot, issue)


@pytest.fixture(scope="module")
def frozen(installing, gitea):
    """Tasks whose worker slept through its leases, was replaced, and then woke with its requests still on their way."""
    with rig(installing, gitea, SAMOVAR_GITEA_SECONDS="280", SAMOVAR_LEASE_SECONDS="15") as bot:
        cases = {effect: begin(bot, bot.repo(), effect, hold="before") for effect in FREEZES if effect != "receipt"}
        for _, trap in cases.values():
            trap.wait()
        # Last, as a receipt is held for one lease only. Its task would then go on, and fall asleep holding git's locks.
        cases["receipt"] = begin(bot, bot.repo(), "receipt", hold="before")
        cases["receipt"][1].wait()
        bot.task(cases["receipt"][0], states={"preparing"})  # so that the sleeper has its lease
        # Either worker may be the one that posts the receipt.
        sleepers = [bot.samovar.child("worker", queue) for queue in QUEUES]
        with closing(sqlite3.connect(bot.samovar.home / "samovar.db", timeout=60)) as database:
            database.execute("BEGIN IMMEDIATE")  # so that none falls asleep holding SQLite's one lock
            for sleeper in sleepers:
                sleeper.suspend()
            until(lambda: {each.status() for each in sleepers} == {"stopped"})
        cases["turn"][1].open()
        with ExitStack() as stand_ins:
            for queue in QUEUES:
                command = [sys.executable, "-Pm", "samovar.serve.child", "worker", queue]
                options = {"env": {**bot.samovar.env, "SAMOVAR_LEASE_SECONDS": "60"}, "start_new_session": True}
                stand_ins.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, **options))
            for issue, _ in cases.values():
                bot.task(issue)
        for effect in FREEZES[1:]:
            cases[effect][1].release(through=True)
        for sleeper in sleepers:
            sleeper.resume()
        until(lambda: bot.samovar.log.count(" is succeeded") == len(FREEZES), "the woken worker to let go")
        yield bot, cases


@pytest.mark.parametrize("effect", FREEZES)
def test_a_worker_frozen_past_its_lease(frozen, effect):
    bot, cases = frozen
    assert_once(bot, cases[effect][0], effect)


def test_a_schedule_and_an_ask_start_once_with_a_kill_and_two_beats(flaky):
    """Each is killed before Gitea has its issue, and after. What follows is one transaction, and then a usual task."""
    cases = {(kind, when): flaky.repo() for kind in ("schedule", "ask") for when in ("before", "after")}
    traps = []
    with ThreadPoolExecutor() as pool:
        for (kind, _), repo in cases.items():
            if kind == "schedule":
                flaky.commit_file(repo, toml("nightly"))
        for (kind, when), repo in cases.items():
            traps.append(flaky.proxy.on(f"POST .*/{repo.name}/issues$", hold=when))
            if kind == "ask":
                pool.submit(flaky.api, "POST", "gitea/ask/", repository=repo.name, text="Look.")
            else:
                owned(flaky, repo)
        for (kind, _), repo in cases.items():
            if kind == "schedule":
                fall_due(flaky, repo)
        for trap in traps:
            trap.wait()
        flaky.samovar.kill()
    for trap in traps:
        trap.release()
    for table in ("schedulestate", "ask"):  # their pause is over
        flaky.query(f"UPDATE gitea_agent_{table} SET look_at = '2020-01-01 00:00:00' WHERE look_at IS NOT NULL")
    beat = [sys.executable, "-m", "samovar.serve.child", "beat"]
    with subprocess.Popen(beat, env=flaky.samovar.env, stdin=subprocess.PIPE) as second:
        try:
            flaky.samovar.start()
            for repo in cases.values():
                assert flaky.task(Thread(repo, 1))["state"] == "succeeded"
            assert second.poll() is None
        finally:
            second.kill()

    for repo in cases.values():
        assert len(repo.api("GET", "/issues", state="all")) == len(flaky.tasks(Thread(repo, 1))) == 1
        assert len(Thread(repo, 1).finals()) == 1
