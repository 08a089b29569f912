"""How a repository's file gets from its default branch into force."""

from datetime import timedelta

import pytest
from django.utils import timezone

from gitea_agent.forge.repository import Forge
from gitea_agent.intake.poll import poll_instance
from gitea_agent.models import Repository
from gitea_agent.repositories import connect, file, file_status
from gitea_agent.repository_file import PATH
from samovar.core.management.base import operator_in
from tests.support.bot import propose, reply
from tests.support.model import say, shell
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")
REFUSED = [("samovar/config", "failure")]


def test_the_file_is_followed_shown_and_guarded(bot):
    repo = bot.repo({PATH: "check = 'echo first'\nci.fix = true\n", "a.txt": "a\n"})

    def shown():
        return bot.api("GET", f"gitea/repositories/{repo.id}/")

    def in_force(key):
        return next((each["value"], each["source"]) for each in shown()["inForce"] if each["key"] == key)

    assert [in_force("check"), in_force("review.auto")] == [("echo first", "file"), (False, "default")]
    bot.set(repo, fixCi=False, checkCommand="none")
    assert [in_force("ci.fix"), in_force("check")] == [(False, "samovar"), ("", "samovar")]
    bot.set(repo, fixCi=None, checkCommand="")
    assert in_force("ci.fix") == (True, "file")

    bad = repo.commit({PATH: "\nchek = 'true'\n"})
    assert until(lambda: repo.statuses(bad)) == REFUSED
    assert [(each["key"], each["line"]) for each in shown()["fileProblems"]] == [("chek", 2)]
    assert in_force("check") == ("echo first", "file")

    # No webhook tells of a new default branch.
    repo.commit({PATH: "check = 'echo second'\n"}, new_branch="next")
    repo.api("PATCH", default_branch="next")
    issue = repo.issue()
    bot.ask(issue, "drop the check", shell(f"echo \"check = 'true'\" > {PATH}"), propose(), reply(), say("Done."))
    assert "is held" in issue.final() and PATH in issue.final() and repo.pulls() == []
    assert in_force("check") == ("echo second", "file") and shown()["fileProblems"] == []
    assert repo.statuses(bad) == REFUSED


@pytest.fixture
def polled(db, gitea, proxy):
    """A repository without a webhook, and its row."""
    repo, by = gitea.repo({PATH: "check = 'first'"}), operator_in("default", create=True)
    where = {"repositories": [repo.name], "address": "http://127.0.0.1", "language": "en", "webhooks": False}
    return repo, connect.connect(proxy.url, gitea.tokens["bot"], by=by, **where).repositories[0]


def fresh(row):
    return Repository.objects.get(pk=row.pk)


def test_polling_follows_the_default_branch_alone(polled, proxy, tmp_path):
    repo, row = polled

    def poll_until(condition):
        until(lambda: poll_instance(row.instance) == [] and condition(fresh(row)), every=0.3)

    assert fresh(row).in_force.check == "first"
    other = repo.commit({PATH: "check = 'other'"}, new_branch="other")
    good = repo.commit({PATH: "\ufeffcheck = 'second'\r\n"})
    clone = repo.clone(tmp_path / "clone")
    repo.git(clone, "push", "origin", f"{other}:refs/tags/main", f"{other}:refs/tags/{good}")
    poll_until(lambda now: now.file_commit == good and now.file_stamp)
    assert fresh(row).in_force.check == "second"

    (clone / PATH).unlink()
    (clone / PATH).symlink_to("check = 'link'")
    repo.git(clone, "commit", "-am", "Link")
    repo.git(clone, "commit", "--allow-empty", "-m", "Go on")
    repo.git(clone, "push", "origin", "HEAD:refs/heads/main")
    poll_until(lambda now: now.file_problems)
    assert [each.kind for each in file_status.problems_of(fresh(row))] == ["not_a_file"]
    assert repo.statuses(repo.git(clone, "rev-parse", "HEAD~")) == REFUSED and fresh(row).in_force.check == "second"

    repo.git(clone, "rm", PATH)
    repo.git(clone, "commit", "-m", "Remove")
    repo.git(clone, "push", "origin", "HEAD:refs/heads/main")
    poll_until(lambda now: (now.file, now.file_commit, now.file_problems) == ({}, "", []))

    def is_free():
        proxy.requests.clear()
        assert poll_instance(row.instance) == []
        return not [each for each in proxy.requests if "/branches/" in each or "/git/" in each]

    until(is_free, "a poll that reads no file, once Gitea's queue has stamped the last push", every=0.3)


def test_a_slow_reading_and_a_death_change_nothing(polled, monkeypatch):
    repo, row = polled
    repo.commit({PATH: "check = 'older'"})
    content = file.trees.content

    def overtaken(forge, entry):
        monkeypatch.undo()
        repo.commit({PATH: "check = 'newer'"})
        file.refresh(Forge(fresh(row)))
        return content(forge, entry)

    monkeypatch.setattr(file.trees, "content", overtaken)
    file.refresh(Forge(fresh(row)))
    assert fresh(row).in_force.check == "newer"

    for is_sent in (False, True):
        bad, forge = repo.commit({PATH: f"check = {int(is_sent)}"}), Forge(fresh(row))

        def die(*args, is_sent=is_sent, send=forge.post_status, **fields):
            if is_sent:
                send(*args, **fields)
            raise SystemExit

        forge.post_status = die
        with pytest.raises(SystemExit):
            file.refresh(forge)
        file.refresh(Forge(fresh(row)))
        assert len(repo.statuses(bad)) == is_sent, "the turn is still the dead one's"
        Repository.objects.update(file_report_at=timezone.now() - timedelta(seconds=1))
        file.catch_up(row.instance)
        assert repo.statuses(bad) == REFUSED and fresh(row).file_report_at is None
