"""Each way in, on a real Gitea, for a writer and for someone who may not write code."""

import time

import pytest

from tests.support.bot import reply
from tests.support.gitea import Thread
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")
LINE = {"path": "extra.py", "new_position": 1}


@pytest.fixture(scope="module")
def repo(bot, gitea):
    """An organisation's repository. tess writes through a team, and triage may manage issues but not code."""
    gitea.api("POST", "/orgs", username="acme")
    for login, code in {"tess": "write", "triage": "read"}.items():
        gitea.add_user(login)
        units = {"repo.code": code, "repo.issues": "write", "repo.pulls": "write"}
        team = gitea.api("POST", "/orgs/acme/teams", name=login, units_map=units, includes_all_repositories=True)
        gitea.api("PUT", f"/teams/{team['id']}/members/{login}")
    [owners] = [team for team in gitea.api("GET", "/orgs/acme/teams") if team["name"] == "Owners"]
    gitea.api("PUT", f"/teams/{owners['id']}/members/bot")
    connect = ["gitea", "connect", gitea.url, "--org", "acme", "--language", "en"]
    assert bot.samovar.json(*connect, input=gitea.tokens["bot"])["hookCreated"]

    later = gitea.repo(owner="acme")  # the organisation's one hook serves it too
    later.label = later.api("POST", "/labels", name="Agent", color="00aabb")["id"]
    first = later.issue()
    bot.delivery(first, reason="no_mention")
    later.id = bot.api("GET", "gitea/repositories/")["results"][0]["id"]
    bot.set(later, label="agent")
    assert later.api("GET", "/hooks") == []
    bot.delivery(gitea.repo(owner="acme").issue(), reason="no_mention")
    return later


def new_pull(repo):
    return repo.pull({"extra.py": "x = 1\n"}, branch=f"b{time.time_ns()}", by="alice")


def mention_in_a_comment(repo, by):
    (issue := repo.issue(by="alice")).say("@bot please", by=by)
    return issue


def mention_in_a_new_issue(repo, by):
    return repo.issue(body="@bot please", by=by)


def mention_in_a_new_pull_request(repo, by):
    repo.commit({"extra.py": "x = 1\n"}, new_branch=f"by-{by}")
    opened = repo.api("POST", "/pulls", title="A change", body="@bot please", head=f"by-{by}", base="main", by=by)
    return Thread(repo, opened["number"])


def mention_added_to_a_comment(repo, by):
    comment = (issue := repo.issue(by="alice")).say("Hm.", by="alice")
    repo.api("PATCH", f"/issues/comments/{comment['id']}", body="Hm. @bot please", by=by)
    return issue


def mention_added_to_a_description(repo, by):
    (issue := repo.issue(by="alice")).edit(body="@bot please", by=by)
    return issue


def assignment(repo, by):
    (issue := repo.issue(by="alice")).edit(assignees=["bot"], by=by)
    return issue


def label(repo, by):
    issue = repo.issue(by="alice")
    repo.api("POST", f"/issues/{issue.number}/labels", labels=[repo.label], by=by)
    return issue


def review_request(repo, by):
    pull = new_pull(repo)
    repo.api("POST", f"/pulls/{pull.number}/requested_reviewers", reviewers=["bot"], by=by)
    return pull


def mention_in_a_review(repo, by):
    (pull := new_pull(repo)).review("@bot please", event="APPROVED", by=by)
    return pull


def mention_in_an_inline_comment(repo, by):
    (pull := new_pull(repo)).review(comments=[{**LINE, "body": "@bot please"}], by=by)
    return pull


def mention_in_a_code_thread(repo, by):
    review = (pull := new_pull(repo)).review(comments=[{**LINE, "body": "Why one?"}])
    pull.reply_in_code(review, "@bot please", **LINE, by=by)
    return pull


WAYS = {
    mention_in_a_comment: ("comment", "@bot please"),
    mention_in_a_new_issue: ("opened", "mentioned you in the description of issue"),
    mention_in_a_new_pull_request: ("opened", "mentioned you in the description of pull request"),
    mention_added_to_a_comment: ("edit", "Hm. @bot please"),
    mention_added_to_a_description: ("edit", "mentioned you in the description"),
    assignment: ("assignment", "@tess assigned issue"),
    label: ("label", "@tess labelled issue"),
    review_request: ("review_request", "@tess asks you to review"),
    mention_in_a_review: ("review", "in a review of"),
    mention_in_an_inline_comment: ("review", "extra.py, line 1:\n@bot please"),
    mention_in_a_code_thread: ("comment", "on extra.py, line 1"),
}


@pytest.mark.parametrize("act", WAYS, ids=lambda act: act.__name__)
def test_each_way_in(bot, repo, act):
    way, told = WAYS[act]
    bot.model.on(told, reply("At your service."))

    refused = act(repo, "triage")
    served = act(repo, "tess")

    task = bot.task(served)
    assert (task["state"], task["way"], task["requester"]) == ("succeeded", way, "tess")
    assert len(served.receipts()) == 1 and served.final().startswith("At your service.")
    bot.delivery(refused, sender="triage", outcome="rejected", reason="not_a_writer")
    assert bot.tasks(refused) == refused.said_by_bot() == []


def test_an_issue_opened_with_a_mention_the_label_and_the_assignee_is_one_request(bot, repo):
    bot.control(f"repositories/{repo.id}/pause")

    issue = repo.issue(body="@bot please", labels=[repo.label], assignees=["bot"], by="tess")

    until(lambda: len([each for each in bot.deliveries(issue) if each["outcome"] != "pending"]) >= 3)
    assert len(bot.tasks(issue)) == 1


def test_where_rights_cannot_be_checked_a_request_is_held_unless_a_recent_comment_vouches(bot, gitea):
    repo = bot.connect(gitea.repo(bot="write"))
    bot.control(f"repositories/{repo.id}/pause")
    connected = bot.samovar.json("gitea", "connect", gitea.url, "--repo", repo.name)
    assert not connected["hookCreated"]
    config = {"url": connected["webhookUrl"], "secret": connected["secret"], "content_type": "form"}
    repo.api("POST", "/hooks", type="gitea", active=True, events=["issues", "issue_comment"], config=config)

    unknown = repo.issue(body="@bot please")
    held = bot.delivery(unknown, outcome="held", reason="rights_unknown")
    assert bot.tasks(unknown) == []
    assert f"{repo.name}: the bot is not its administrator" in bot.samovar.run("doctor", "gitea", check=False).stdout

    unknown.say("Any news? + & %")
    bot.delivery(unknown, reason="no_mention")
    bot.task(repo.issue(body="@bot please"), states={"queued"})

    assert bot.control(f"deliveries/{held['id']}/admit")["newTaskId"] == bot.tasks(unknown)[0]["id"]
