"""Reviews in both directions, pushes by people, and conflicts."""

import pytest

from tests.support.bot import FIXED, fix, propose, reply
from tests.support.gitea import CALC, Thread
from tests.support.model import Gate, function, shell, tool
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")


def test_one_review_with_comments_on_the_diff_and_an_answer_to_a_reply(bot):
    repo = bot.repo()
    pull = repo.pull({"calc.py": FIXED})
    on_line = {"path": "calc.py", "line": 2, "body": "Halves go to even."}

    task = bot.ask(
        pull,
        "review this",
        tool("gitea.review", body="x", comments=[{**on_line, "line": 40}]),
        tool("gitea.review", body="x", comments=[{**on_line, "path": "../other.py"}]),
        tool(
            "gitea.review",
            body="Looks right.",
            comments=[on_line, {**on_line, "side": "old", "body": "Good riddance."}],
        ),
    )

    beyond, elsewhere, _ = bot.outputs("review this")
    assert "Its lines on the new side are: 1-2" in beyond and "does not change ../other.py" in elsewhere
    [review] = repo.api("GET", f"/pulls/{pull.number}/reviews")
    comments = repo.api("GET", f"/pulls/{pull.number}/reviews/{review['id']}/comments")
    assert (task["state"], review["state"], pull.finals()) == ("succeeded", "COMMENT", [])
    assert sorted((each["position"], each["original_position"], each["body"]) for each in comments) == [
        (0, 2, "Good riddance."),
        (2, 0, "Halves go to even."),
    ]

    pull.reply_in_code(review, "Do as I say.", path="calc.py", new_position=2, by="carol")
    bot.delivery(pull, sender="carol", outcome="rejected", reason="not_a_writer")
    bot.model.on("Is that a problem?", reply("Not for prices."))
    pull.reply_in_code(review, "Is that a problem?", path="calc.py", new_position=2)

    assert pull.final().startswith("Not for prices.") and bot.task(pull, 2)["way"] == "code_reply"


def test_deleting_an_inline_mention_cancels_what_has_not_run(bot):
    repo = bot.repo()
    bot.control(f"repositories/{repo.id}/pause")
    pull = repo.pull({"calc.py": FIXED}, by="alice")
    review = pull.review("Nearly.", comments=[{"path": "calc.py", "new_position": 2, "body": "@bot never mind"}])
    bot.task(pull, states={"queued"})

    pull.delete_in_code(*repo.api("GET", f"/pulls/{pull.number}/reviews/{review['id']}/comments"))
    bot.control(f"repositories/{repo.id}/resume")

    assert bot.task(pull)["state"] == "cancelled" and not bot.model.asked("never mind")


def test_changes_requested_go_to_the_same_thread_and_a_persons_push_is_kept(bot):
    repo = bot.repo()
    issue = repo.issue()
    first = bot.ask(issue, "fix it for review", *fix())
    [opened] = repo.pulls()
    pull, branch = Thread(repo, opened["number"]), opened["head"]["ref"]
    repo.commit({"before.txt": "pushed before the turn"}, branch=branch, by="bob")
    pull.review("No.", event="REQUEST_CHANGES", by="carol")
    bot.delivery(pull, sender="carol", reason="not_a_writer")
    bot.model.on(
        "Add a test.", shell("cat before.txt; echo pass > test_calc.py"), propose("Test"), gate := Gate(reply())
    )

    pull.review("Add a test.", event="REQUEST_CHANGES")
    gate.wait()
    during = repo.commit({"during.txt": "pushed during the turn"}, branch=branch, by="bob")
    gate.open()

    second = bot.task(pull)
    assert (second["state"], second["way"], second["threadId"]) == ("succeeded", "changes_requested", first["threadId"])
    assert "pushed before the turn" in bot.outputs("Add a test.")[0]
    tip = repo.api("GET", f"/git/commits/{repo.branches()[branch]}")
    assert ([each["sha"] for each in tip["parents"]], [each["filename"] for each in tip["files"]]) == (
        [during],
        ["test_calc.py"],
    )
    assert len(repo.pulls()) == 1 and "Pushed" in pull.final()


def test_a_change_that_conflicts_with_a_persons_push_is_shown_and_not_pushed(bot):
    repo = bot.repo()
    pull = repo.pull({"extra.py": ""})
    bot.model.on("race me", *fix()[:2], gate := Gate(reply()))
    pull.say("@bot race me")
    gate.wait()
    theirs = repo.commit({"calc.py": CALC.replace("int", "float")}, branch="feature", by="bob")

    gate.open()

    assert "conflicts with what was pushed" in pull.final() and "+    return round" in pull.final()
    assert repo.branches()["feature"] == theirs


@pytest.mark.parametrize("why", ["protected", "default branch"])
def test_a_branch_that_the_bot_must_not_push_to_is_not_pushed_to(bot, why):
    repo = bot.repo()
    pull = repo.pull({"extra.py": ""})
    if why == "protected":
        repo.api("POST", "/branch_protections", rule_name="feature")
    else:
        repo.commit({"newer.py": ""})
        pull = Thread(repo, repo.api("POST", "/pulls", title="Back", head="main", base="feature")["number"])
    before = repo.branches()

    assert bot.ask(pull, f"push to the {why}", *fix())["state"] == "succeeded"

    assert why in pull.final() and repo.branches() == before


def test_a_conflict_is_resolved_as_a_true_merge_commit(own_bot):
    """A command that still writes to the files is ended first: it could lead the host's git astray."""
    bot = own_bot
    bot.samovar.start()
    repo = bot.repo()
    pull = repo.pull({"calc.py": FIXED})
    head = repo.branches()["feature"]
    base = repo.commit({"calc.py": CALC.replace("prices))", "prices, 0))"), ".gitea/workflows/ci.yml": "on: []\n"})
    resolved = FIXED.replace("prices))", "prices, 0))")
    meddle = "while :; do sed -i '/^<<<</d' calc.py; touch $TMPDIR/begun; sleep 0.01; done"

    task = bot.ask(
        pull,
        "resolve the conflicts",
        function("exec_command", cmd=meddle, yield_time_ms=250),
        shell("until test -e $TMPDIR/begun; do sleep 0.01; done"),  # its sandbox may take longer than that to start
        tool("gitea.merge_base"),
        shell("sleep 0.3; cat calc.py"),
        propose("Too early"),
        shell(f"printf '{resolved}' > calc.py"),
        propose("Merge main"),
        reply(),
    )

    merged, marked, too_early = bot.outputs("resolve the conflicts")[2:5]
    assert (
        '"conflicts":["calc.py"]' in merged and "<<<<<<< ours" in marked and "markers are left in calc.py" in too_early
    )
    tip = repo.api("GET", f"/git/commits/{repo.branches()['feature']}")
    assert (task["state"], [parent["sha"] for parent in tip["parents"]]) == ("succeeded", [head, base])
    assert repo.read("calc.py", "feature") == resolved
    until(lambda: repo.api("GET", f"/pulls/{pull.number}")["mergeable"])


def test_a_marker_that_comes_back_after_the_proposal_stops_the_push(bot):
    repo = bot.repo()
    pull = repo.pull({"calc.py": FIXED})
    repo.commit({"calc.py": "other\n"})
    before = repo.branches()

    steps = [tool("gitea.merge_base"), shell("echo ok > calc.py"), propose(), shell("echo ======= >> calc.py"), reply()]
    bot.ask(pull, "merge carelessly", *steps)

    assert "markers are left in `calc.py`" in pull.final() and repo.branches() == before


@pytest.mark.parametrize(
    ("then", "said", "parents"),
    [
        ("git stash -uq; echo > own.py", "Pushed", 1),
        ("git checkout -q HEAD -- calc.py", "would take back the base branch's changes to `calc.py`", 0),
    ],
)
def test_a_merge_that_the_agent_backs_out_of_never_reverts_the_base(bot, then, said, parents):
    repo = bot.repo()
    pull = repo.pull({"extra.py": ""})
    repo.commit({"calc.py": FIXED, "newer.py": ""})
    before = repo.branches()["feature"]

    bot.ask(pull, f"merge, with {parents} parents", tool("gitea.merge_base"), propose(), shell(then), reply())

    tip = repo.api("GET", f"/git/commits/{repo.branches()['feature']}")
    assert said in pull.final()
    assert [each["sha"] for each in tip["parents"]] == [before] if parents else tip["sha"] == before
