"""A task ends at once, with the true cause, when its request no longer stands on Gitea."""

import pytest

from gitea_agent.run.runner import FRESH_SECONDS
from tests.support.bot import fix, reply
from tests.support.model import Gate, shell
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")
TRACKER = {"external_tracker_url": "http://tracker.invalid/", "external_tracker_style": "numeric"}


def start(bot, issue, cue):
    """A turn that has made its change, and waits."""
    *work, last = fix()
    bot.model.on(cue, *work, gate := Gate(last))
    issue.say(f"@bot {cue}")
    gate.wait()
    return gate


def delete(issue):
    issue.repo.api("DELETE", f"/issues/{issue.number}")


def lock(issue):
    issue.repo.api("PUT", f"/issues/{issue.number}/lock", lock_reason="Resolved")


def unsent(bot, repo):
    return bot.query("SELECT kind FROM gitea_agent_effect WHERE repository_id = ? AND state = 'intended'", repo.id)


def outcome(task):
    return task["state"], task["errorCode"]


def test_a_deleted_issue_ends_its_tasks_and_frees_the_queue(bot):
    repo = bot.repo()
    issue, other = repo.issue(), repo.issue()
    gate = start(bot, issue, "work on a doomed issue")
    issue.say("@bot and then this")
    bot.task(issue, 2, states={"queued"})

    delete(issue)

    bot.delivery(issue, reason="deleted")
    assert outcome(bot.task(issue)) == ("aborted", "issue_deleted")
    assert outcome(bot.task(issue, 2)) == ("cancelled", "issue_deleted")
    gate.open()
    assert bot.ask(other, "carry on elsewhere", reply())["state"] == "succeeded"
    assert list(repo.branches()) == ["main"] and not unsent(bot, repo)


def test_an_issue_that_goes_while_a_mention_joins_is_not_taken_for_a_deleted_mention(own_bot, proxy):
    bot = own_bot
    bot.gitea_url = proxy.url
    bot.samovar.start()
    issue = bot.repo(webhooks=False).issue()
    bot.model.on("begin the work", gate := Gate(reply()))
    issue.say("@bot begin the work")
    bot.samovar.run("gitea", "poll", "--all")
    gate.wait()
    mention = issue.say("@bot and then this")
    looking = proxy.on(f"GET .*/issues/comments/{mention['id']}$", hold="before")
    bot.samovar.run("gitea", "poll", "--all")

    looking.wait()
    delete(issue)
    looking.release(through=True)

    assert outcome(bot.task(issue, 2)) == ("cancelled", "issue_deleted")


def test_what_no_webhook_tells_of_ends_a_running_turn(bot, gitea):
    changes = {
        "repository_archived": lambda issue: issue.repo.api("PATCH", archived=True),
        "repository_gone": lambda issue: issue.repo.api("DELETE"),
        "issues_off": lambda issue: issue.repo.api("PATCH", has_issues=True, external_tracker=TRACKER),
        "conversation_locked": lock,
    }
    issues, gates = {cause: bot.repo().issue() for cause in changes}, []
    for cause, issue in issues.items():
        gates.append(start(bot, issue, f"run into {cause}"))
        changes[cause](issue)

    for cause, issue in issues.items():
        assert outcome(bot.task(issue)) == ("aborted", cause)
        assert cause == "repository_gone" or list(issue.repo.branches()) == ["main"]
        until(lambda repo=issue.repo: not unsent(bot, repo))
    for gate in gates:
        gate.open()
    bot.control(f"repositories/{issues['repository_gone'].repo.id}/disable")  # or other tests' polls would fail

    locked = issues["conversation_locked"]
    assert "was locked after the request" in locked.final()
    assert bot.ask(locked, "answer despite the lock", reply())["state"] == "succeeded"


def test_what_changes_in_a_turns_last_moment_keeps_it_from_pushing(bot):
    repo = bot.repo()
    issue, pull = repo.issue(), repo.pull({"extra.py": ""})
    for thread, cause, change in [
        (issue, "conversation_locked", lambda: lock(issue)),
        (pull, "pulls_off", lambda: repo.api("PATCH", has_pull_requests=False)),
    ]:
        before, (*work, last) = repo.branches(), fix()

        def finish(request, change=change, last=last):
            change()
            return last

        task = bot.ask(thread, f"finish into {cause}", shell(f"sleep {FRESH_SECONDS}"), *work, finish)

        assert outcome(task) == ("aborted", cause) and repo.branches() == before


def test_without_webhooks_a_reply_that_fails_finds_the_cause(bot, gitea):
    repo = bot.connect(gitea.repo(), webhooks=False)
    issue = repo.issue()
    bot.model.on("answer nobody", lambda request: delete(issue) or reply())
    issue.say("@bot answer nobody")

    bot.samovar.run("gitea", "poll")

    task = bot.task(issue)
    assert (*outcome(task), task["retries"]) == ("aborted", "issue_deleted", 0)


def test_a_transfer_is_followed_only_for_someone_who_may_still_write(bot, gitea):
    gitea.api("POST", "/orgs", username="heirs")
    for keeps_the_right in (True, False):
        repo = bot.repo()
        issue = repo.issue()
        gate = start(bot, issue, f"move house {keeps_the_right}")

        if not keeps_the_right:
            repo.api("DELETE", "/collaborators/bob")
        repo.name = repo.api("POST", "/transfer", new_owner="heirs")["full_name"]

        if keeps_the_right:
            gate.open()
            assert f"/{repo.name}/pulls/2" in issue.final()
        else:
            assert "has a new owner" in issue.final() and list(repo.branches()) == ["main"]
            gate.open()


def test_a_task_that_waits_to_publish_again_can_be_stopped(own_bot, proxy):
    bot = own_bot
    bot.gitea_url = proxy.url
    bot.samovar.env["SAMOVAR_RETRY_SECONDS"] = "600"
    bot.samovar.start()
    repo = bot.repo()
    proxy.on("POST .*/pulls$", status=500, times=10**6)
    bot.model.on("get stuck", *fix())

    for control in ("abort", "cancel"):
        issue = repo.issue()
        issue.say("@bot get stuck")
        [task] = until(lambda issue=issue: [each for each in bot.tasks(issue) if each["retries"]], timeout=300)

        assert bot.control(f"tasks/{task['id']}/{control}")["state"] == "cancelled"
        assert f"already been pushed to `samovar/issue-{issue.number}`" in issue.final()
