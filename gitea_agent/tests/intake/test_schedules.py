"""Schedules, and requests that are made in Samovar."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gitea_agent.forge import pushes
from gitea_agent.forge.objects import User
from gitea_agent.forge.repository import Forge
from gitea_agent.intake import schedule_owners, schedules
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect, Instance, Repository, ScheduleState, SeenPush, Task
from gitea_agent.queue.transitions import fail, move
from gitea_agent.repositories import file
from gitea_agent.repositories.connect import adopt
from gitea_agent.repositories.schedules import next_after
from gitea_agent.repository_file import PATH
from gitea_agent.states import State
from gitea_agent.tests import offline
from gitea_agent.triggers import as_json
from tests.support.bot import fix, propose
from tests.support.gitea import Thread
from tests.support.model import say, shell
from tests.support.schedules import fall_due, owned, toml
from tests.support.waiting import until

JUMPS = [
    *(("Europe/Berlin", day) for day in ("2026-03-29", "2026-10-25")),
    *(("America/Santiago", day) for day in ("2026-04-05", "2026-09-06")),  # at midnight
    *(("Australia/Lord_Howe", day) for day in ("2026-04-05", "2026-10-04")),  # by half an hour
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(JUMPS), st.sampled_from([0, 1, 2, 3, 23]), st.integers(0, 59), st.integers(0, 200))
def test_a_time_that_is_skipped_or_repeated_runs_once(jump, hour, minute, late):
    zone, place = jump[0], ZoneInfo(jump[0])
    start = (datetime.fromisoformat(jump[1]) - timedelta(hours=36)).replace(tzinfo=place).astimezone(UTC)
    runs = [next_after(f"{minute} {hour} * * *", zone, start)]
    while len(runs) < 4:
        runs.append(next_after(f"{minute} {hour} * * *", zone, runs[-1] + timedelta(minutes=late)))

    first = runs[0].astimezone(place).replace(tzinfo=None)
    assert (first.hour, first.minute) == (hour, minute)
    for days, run in enumerate(runs):
        shift = run.astimezone(place).replace(tzinfo=None) - (first + timedelta(days))
        assert timedelta(0) <= shift <= timedelta(hours=1)


@pytest.fixture
def polled(tenant, gitea):
    """A repository without a webhook or a server, where the bot only writes."""
    repo = gitea.repo(bot="write")
    account = {"token": gitea.tokens["bot"], "bot_id": gitea.api("GET", "/user", by="bot")["id"], "bot_login": "bot"}
    instance = Instance.objects.create(tenant=tenant, url=gitea.url, language="en", **account)
    found = Forge(Repository(instance=instance)).repo_named(repo.name)
    return repo, adopt(instance, found, datetime(2020, 1, 1, tzinfo=UTC))


def attended(row, name, *, due=False):
    file.refresh(Forge(row))
    rows = ScheduleState.objects.filter(name=name)
    if due:
        rows.update(due_at=datetime.now(UTC) - timedelta(days=800 - Task.objects.count()))
    schedules.attend(rows.get().pk)
    return rows.get()


@pytest.mark.needs("gitea")
def test_a_schedule_is_of_whoever_pushed_or_merged_its_last_change(polled):
    repo, row = polled
    repo.commit({PATH: toml("a")}, by="bob")
    repo.commit({PATH: "not toml"}, by="alice")
    repo.commit({PATH: toml("a") + toml("b")}, by="bot")
    pull = repo.pull({PATH: toml("a") + toml("b") + toml("c")}, by="bot")
    merge = f"/repos/{repo.name}/pulls/{pull.number}/merge"
    until(lambda: repo.gitea.request("POST", merge, json={"Do": "rebase"}).is_success)
    until(lambda: all(attended(row, name).owner for name in "abc"))

    found = [(each.owner["login"], each.error_code) for each in (attended(row, name) for name in "abc")]
    assert found == [("bob", "schedule_rights_unknown"), ("bot", "schedule_owner_no_person"), ("alice", "")]
    assert not Task.objects.exists() and not repo.api("GET", "/issues", type="issues")
    with pytest.raises(Failure, match="a person's rights"):
        schedule_owners.require_rights(Forge(row), User("gitea-actions", -2))

    # Someone whose pushes the feed hides is not taken for the one before them.
    repo.gitea.add_user(shy := f"shy-{repo.name.partition('/')[2]}")
    repo.gitea.api("PATCH", "/user/settings", by=shy, hide_activity=True)
    repo.api("PUT", f"/collaborators/{shy}", permission="write")
    repo.commit({PATH: toml("c", "Something else.")}, by=shy)
    changed = attended(row, "c", due=True)
    assert (changed.owner, changed.error_code, Task.objects.count()) == (None, "schedule_owner_unknown", 0)
    assert ScheduleState.objects.count() == 1


def pushes_in_the_feed(row, count):
    return until(lambda: (found := list(pushes.in_the_feed(Forge(row))))[count - 1 :] and found)


def retime_the_feed(repo, second):
    with closing(sqlite3.connect(repo.gitea.folder / "data" / "gitea.db", timeout=60)) as database, database:
        timing = f"UPDATE action SET created_unix = {second} WHERE repo_id = ?"
        assert database.execute(timing, [repo.api("GET")["id"]]).rowcount


@pytest.mark.needs("gitea")
@pytest.mark.parametrize("second", ["1700000000", "1700000000 - id"], ids=["in one second", "newest last"])
def test_the_owner_is_found_however_the_feed_has_timed_the_pushes(polled, second):
    repo, row = polled
    pushes_in_the_feed(row, 1)
    repo.commit({PATH: toml("a")}, by="bob")
    for pusher in ("alice", "bot", "alice"):
        repo.commit({"notes.txt": f"{uuid4()}\n"}, by=pusher)
    pushes_in_the_feed(row, 5)
    retime_the_feed(repo, second)

    assert attended(row, "a").owner["login"] == "bob"


@pytest.mark.needs("gitea")
def test_a_schedule_that_a_forced_push_brings_back_is_of_who_forced_it(polled, tmp_path, monkeypatch):
    repo, row = polled
    pushes_in_the_feed(row, 1)
    with_it = repo.commit({PATH: toml("a")}, by="alice")
    repo.commit({PATH: toml("b")}, by="bot")
    repo.git(repo.clone(tmp_path / "clone"), "push", "--force", "origin", f"{with_it}:refs/heads/main", by="bob")
    pushes_in_the_feed(row, 4)
    retime_the_feed(repo, "1700000000")
    schedule = attended(row, "a")
    assert schedule.owner["login"] == "bob"

    # Neither the feed nor the webhooks tell of his push.
    _, *others = pushes_in_the_feed(row, 4)
    monkeypatch.setattr(pushes, "in_the_feed", lambda forge: iter(others))
    assert schedule_owners.find(Forge(row), schedule) is None
    for push in reversed(others):
        SeenPush.objects.create(repository=row, before=push.before, after=push.after, pusher=as_json(push.pusher))
    assert schedule_owners.find(Forge(row), schedule) is None


@pytest.mark.needs("gitea")
def test_runs_share_one_issue_do_not_overlap_and_tell_a_failure_once(polled, monkeypatch):
    repo, row = polled
    repo.commit({PATH: toml("a")})
    until(lambda: attended(row, "a").owner)

    # A second worker runs from start to end, just before the first one's transaction.
    conversation = schedules._conversation

    def overtaken(schedule, issue):
        monkeypatch.undo()
        schedules.attend(schedule.pk)
        return conversation(schedule, issue)

    monkeypatch.setattr(schedules, "_conversation", overtaken)
    first = attended(row, "a", due=True)
    assert (Task.objects.count(), first.error_code) == (1, "") and first.due_at > datetime.now(UTC)
    assert attended(row, "a", due=True).error_code == "schedule_run_open"

    def fail_the_run():
        move(task := Task.objects.get(state=State.QUEUED), State.PREPARING)
        fail(task, Failure("setup_failed"))

    fail_the_run()
    repo.api("PATCH", "/issues/1", state="closed")
    assert attended(row, "a", due=True).number == 1
    fail_the_run()
    assert Effect.objects.filter(kind=Effect.Kind.ENDING).count() == 1

    repo.api("PUT", "/issues/1/lock", lock_reason="Resolved")
    assert attended(row, "a", due=True).error_code == "schedule_locked"
    repo.api("DELETE", "/issues/1")
    Repository.objects.update(status="paused")
    assert attended(row, "a", due=True).due_at < datetime.now(UTC) and Task.objects.count() == 2
    Repository.objects.update(status="active")
    schedules.attend(first.pk)
    assert [each["number"] for each in repo.api("GET", "/issues", state="all")] == [Task.objects.last().number] == [2]


@pytest.mark.needs("gitea")
def test_a_schedule_keeps_one_pull_request_is_silent_when_idle_and_stops_with_its_owners_rights(bot):
    repo = bot.repo()
    cue, issue = f"tend {repo.name}.", Thread(repo, 1)
    bot.commit_file(repo, toml("weekly", cue), by="bob")
    assert owned(bot, repo)["owner"] == "bob" and not repo.api("GET", "/issues")

    idle = [shell("date > outdated.json"), say("`NOTHING_TO_DO`")]
    runs = [fix(), [shell("echo '# more' >> calc.py"), propose("More"), say("More.")], idle]
    for nth, steps in enumerate(runs, 1):
        bot.model.on(cue, *steps)
        fall_due(bot, repo, nth)
        task = bot.task(issue, nth)
        assert (task["state"], task["way"], task["startedBy"]) == ("succeeded", "schedule", "the schedule weekly")

    [pull] = repo.pulls()
    assert "Closes" not in pull["body"] and len(repo.subjects_in(pull)) == 2
    assert len(issue.said_by_bot()) == len(issue.finals()) == 2

    repo.api("DELETE", "/collaborators/bob")
    fall_due(bot, repo, 4)
    assert "schedule_rights_lost" in until(issue.notices)[0]
    assert owned(bot, repo)["state"] == "blocked" and len(bot.tasks(issue)) == 3


@pytest.mark.needs("gitea")
def test_ask_opens_one_issue_that_pings_nobody(bot):
    repo = bot.repo(dailyTasks=1)
    text = f"Disk full on {repo.name}.\n\n@bot @carol look"
    bot.model.on(f"Disk full on {repo.name}.", *fix())
    bot.api("POST", "members/", username="on-call", role="admin", password="a-password-5c1e77d0")
    alerts = bot.samovar.client(bot.samovar.token("bob", "gitea:ask", options=["--user", "on-call"]))

    def post(**more):
        return alerts.post("/api/v1/gitea/ask/", json={"repository": repo.name, "text": text, **more})

    with ThreadPoolExecutor(3) as pool:
        assert all(each.is_success for each in pool.map(lambda _: post(idempotencyKey=repo.name), range(3)))
    task = bot.task(Thread(repo, 1))
    again = bot.samovar.run("gitea", "ask", repo.name, "-", "--idempotency-key", repo.name, "--json", input=text)

    assert json.loads(again.stdout)["taskId"] == task["id"] and (task["state"], task["way"]) == ("succeeded", "ask")
    assert "idempotency_conflict" in post(idempotencyKey=repo.name, text="Other.").text
    assert "budget_repository_daily" in post().text and post(text=" ").status_code == 400
    assert alerts.get("/api/v1/gitea/tasks/").status_code == 403
    [issue], [pull] = repo.api("GET", "/issues", type="issues"), repo.pulls()
    assert issue["title"] == f"Disk full on {repo.name}." and "token:on-call/bob` asked" in issue["body"]
    assert "@carol" not in issue["body"] and "@bot" not in issue["body"]
    assert "@" not in pull["body"] and not pull["requested_reviewers"]
    assert "Co-authored" not in repo.api("GET", f"/git/commits/{pull['head']['sha']}")["commit"]["message"]


@pytest.mark.needs("gitea")
def test_neither_mending_another_key_nor_a_tag_named_like_a_commit_changes_the_owner(polled, tmp_path):
    repo, row = polled
    before = repo.commit({"notes.txt": "Notes.\n"})
    repo.commit({PATH: "chek = 'true'\n" + toml("a")}, by="bob")
    mended = repo.commit({PATH: toml("a")})
    repo.git(repo.clone(tmp_path / "clone"), "push", "origin", f"{mended}:refs/tags/{before}")

    assert until(lambda: attended(row, "a").owner)["login"] == "bob"


@pytest.mark.needs("gitea")
def test_no_schedule_runs_on_the_rights_of_an_organisation(polled, gitea):
    """That is whom Gitea names for the push of a deploy key."""
    repo, row = polled
    name = f"org-{repo.name.partition('/')[2]}"
    organisation = gitea.api("POST", "/orgs", username=name)
    repo.api("POST", "/transfer", new_owner=name)
    gitea.api("PUT", f"/repos/{name}/{repo.name.partition('/')[2]}/collaborators/bot", permission="write")

    with pytest.raises(Failure, match="a person's rights"):
        schedule_owners.require_rights(Forge(row), User(name, organisation["id"]))


@pytest.mark.needs("gitea")
def test_a_run_is_left_out_while_a_persons_task_waits_for_their_answer(polled):
    repo, row = polled
    repo.commit({PATH: toml("a")})
    until(lambda: attended(row, "a").owner)
    number = attended(row, "a", due=True).number
    Task.objects.update(state=State.SUCCEEDED)
    Task.objects.filter(pk=offline.task(row, number).pk).update(state=State.WAITING_USER)

    assert attended(row, "a", due=True).error_code == "schedule_run_open"
