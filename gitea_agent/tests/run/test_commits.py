"""Several commits from one task, the wording of a pull request, and a separate one."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_agent.run import descriptions
from gitea_agent.run.proposals import Call, Proposal
from tests.support.bot import FIXED, fix, propose, reply
from tests.support.gitea import CALC, Thread
from tests.support.model import shell, tool

with_gitea = pytest.mark.needs("gitea")


def commit(title, **more):
    return tool("gitea.propose_change", title=title, **more)


def pull_of(repo, task):
    return repo.api("GET", f"/pulls/{task['pullRequestUrl'].rpartition('/')[2]}")


@with_gitea
def test_each_call_is_a_commit_in_the_repositorys_convention_and_a_follow_up_keeps_a_persons_edits(bot):
    repo = bot.repo({"calc.py": CALC, ".gitea/pull_request_template.md": "\ufeff## Why\r\n\r\n## Risks\r\n"})
    for name in "abc":
        repo.commit({name: ""}, message=f"feat({name}): add it")
    issue = repo.issue()
    steps = [
        *(shell("sed -i s/int/round/ calc.py"), commit("Round"), commit("fix(calc): round")),
        *(shell("touch test_calc.py junk Jenkinsfile"), commit("test: wrong"), shell("rm junk")),
        *(commit("ci: never seen", amend=True), shell("rm Jenkinsfile")),
        commit("test(calc): cover it", pullRequestBody="## Why\n\nCut off.\n\n## Risks\n\nNone."),
        shell("touch late.py"),
    ]

    bot.ask(issue, "make two commits", *steps, reply())

    [pull], told = repo.pulls(), bot.outputs("make two commits")
    assert "## Why\n\n## Risks" in bot.model.asked("make two commits")[0].instructions
    assert "`feat(c): add it`" in told[1] and "does not follow .gitea/pull_request_template.md" in told[1]
    assert "begin with a prefix" not in told[2] and "does not follow" not in told[8]
    assert (pull["title"], repo.subjects_in(pull)) == ("fix(calc): round", ["fix(calc): round", "test(calc): cover it"])
    commits = repo.api("GET", f"/pulls/{pull['number']}/commits")[::-1]
    assert [[file["filename"] for file in each["files"]] for each in commits] == [
        ["calc.py"],
        ["late.py", "test_calc.py"],
    ]
    assert "Samovar checked nothing" in pull["body"].partition("---")[0] and repo.statuses(pull["head"]["sha"]) == []

    thread = Thread(repo, pull["number"])
    thread.edit(body=pull["body"].replace("None.", "None.\n\nQA: tried on staging.").replace("\n", "\r\n"))
    wording = {"pullRequestTitle": "fix: totals", "pullRequestBody": "## Why\n\nMoney was lost.\n\n## Risks\n\nNone."}
    bot.ask(issue, "word it better", commit("Reword", **wording), reply())

    [corrected] = repo.pulls()
    assert (corrected["title"], corrected["head"]["sha"]) == ("fix: totals", pull["head"]["sha"])
    wanted = pull["body"].replace("Cut off.", "Money was lost.").replace("None.", "None.\n\nQA: tried on staging.")
    assert corrected["body"] == wanted and "Corrected" in issue.final(2) and "no file had one" not in issue.final(2)

    thread.edit(title="Bob's title")
    copied = re.sub("<!--.*?-->", "", corrected["body"]).replace("Money was lost.", "Cents were lost.")
    bot.ask(thread, "and once more", tool("gitea.update_issue", title="Mine", body=copied), reply())

    [last] = repo.pulls()
    assert (last["title"], last["body"]) == ("Bob's title", wanted.replace("Money was lost.", "Cents were lost."))
    assert "title is left as it is" in thread.final()


@with_gitea
@pytest.mark.parametrize(
    ("case", "base", "files"),
    [
        ("plain", "main", ["calc.py"]),
        ("protected", "feature", ["calc.py"]),
        ("fork", "main", ["Jenkinsfile", "calc.py"]),
    ],
)
def test_a_separate_pull_request(bot, gitea, case, base, files):
    repo = bot.repo()
    if case == "fork":
        fork = type(repo)(gitea, repo.api("POST", "/forks", by="carol")["full_name"])
        fork.commit({"Jenkinsfile": "steal"}, new_branch="feature", by="carol")
        opened = repo.api("POST", "/pulls", title="X", head="carol:feature", base="main", by="carol")
        first = Thread(repo, opened["number"])
    else:
        first = repo.pull({"extra.py": ""})
    if case == "protected":
        repo.api("POST", "/branch_protections", rule_name="feat*")
    before = repo.api("GET", f"/pulls/{first.number}")["head"]["sha"]

    task = bot.ask(first, f"apart, {case}", fix()[0], propose(), commit("Round apart", newPullRequest=True), reply())

    assert ("`newPullRequest`" in bot.outputs(f"apart, {case}")[1]) == (case != "plain")
    if case == "fork":  # a stranger's CI configuration would now run with the repository's secrets
        assert "held" in first.final() and len(repo.pulls()) == 1 and "+steal" in bot.report(task)["diff"]
        bot.control(f"tasks/{task['id']}/release")
        task = bot.task(first, 2)
    pull = pull_of(repo, task)
    assert (pull["title"], pull["base"]["ref"], repo.changed_in(pull)) == ("Round apart", base, files)
    assert f"Requested by @bob in #{first.number}." in pull["body"] and "Closes" not in pull["body"]
    assert repo.read("calc.py", pull["head"]["ref"]) == FIXED
    assert repo.api("GET", f"/pulls/{first.number}")["head"]["sha"] == before


@with_gitea
def test_a_rename_carries_no_edit_into_ci_configuration(bot):
    steps = "".join(f"step {number}\n" for number in range(20))
    repo = bot.repo()
    first = repo.pull({"notes.txt": steps})
    repo.commit({"Jenkinsfile": steps})

    task = bot.ask(first, "smuggle", shell("echo steal >> notes.txt"), commit("Note", newPullRequest=True), reply())

    pull = pull_of(repo, task)
    assert (pull["base"]["ref"], repo.changed_in(pull)) == ("feature", ["notes.txt"])


@pytest.mark.offline
def test_a_list_in_which_a_person_has_ticked_a_box_is_corrected_item_by_item():
    old, present = "- [ ] Tested\n- [ ] Documented", "- [x] Tested\n- [ ] Documented"
    new = "- [ ] Tested\n- [ ] Measured\n- [ ] Documented"

    assert descriptions.merged(old, new, present) == "- [x] Tested\n- [ ] Measured\n- [ ] Documented"


@pytest.mark.offline
def test_a_paragraph_that_a_person_has_rewritten_stands_for_the_bots_new_one():
    old, new = "Rounds.\n\n## Risk\n\nLow.", "Rounds to even.\n\n## Risk\n\nVery low."

    once = descriptions.merged(old, new, "Rounds.\n\n## Risk\n\nHIGH: it touches billing.")

    assert once == descriptions.merged(old, new, once) == "Rounds to even.\n\n## Risk\n\nHIGH: it touches billing."


@pytest.mark.offline
@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=6), st.sampled_from("bc"))
def test_the_commits_end_at_the_last_files_and_none_is_empty(trees, end):
    calls = [Call(f"call {number}", tree=tree) for number, tree in enumerate(trees)]

    settled = Proposal("").with_calls(calls).settled(start="a", end=end, has_merge=False)

    made = ["a", *(call.tree for call in settled.calls)]
    assert made[-1] == end and settled.title == calls[-1].title
    assert all(map(str.__ne__, made, made[1:]))
    assert settled.settled(start="a", end=end, has_merge=False) == settled


PARAGRAPHS = st.lists(st.sampled_from(["One.", "Two.", "## Three", "```\na\n\nb\n```"]), unique=True, min_size=1)


@pytest.mark.offline
@given(PARAGRAPHS, PARAGRAPHS, st.data())
def test_a_correction_keeps_what_a_person_added_or_deleted(old, new, data):
    deleted = data.draw(st.sets(st.sampled_from(old)))
    present = [each for each in old if each not in deleted]
    present.insert(data.draw(st.integers(0, len(present))), "A person's note.")
    texts = ["\n\n".join(each) for each in (old, new, present)]

    result = descriptions.merged(*texts)

    assert result.count("A person's note.") == 1
    kept = {each for each in {*old, *new} if each in result}
    # A note in the place of a deleted paragraph counts as its edit, and stands for the bot's new version of it.
    assert kept <= set(new) - deleted and len(set(new) - deleted - kept) <= bool(deleted)
