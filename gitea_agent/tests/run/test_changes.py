"""What of a turn's files is pushed, and what the model is told of that."""

import pytest

from tests.support.bot import FIXED, fix, propose, reply
from tests.support.gitea import CALC, Thread
from tests.support.model import shell, tool

pytestmark = pytest.mark.needs("gitea")


def test_build_output_is_never_pushed_and_both_the_model_and_the_reply_hear_of_it(bot):
    repo = bot.repo({"calc.py": CALC, "src/main.c": "", "web/package.json": "{}"})
    issue = repo.issue()
    build = """
        sed -i s/int/round/ calc.py; mkdir -p tests/target svc/objs web/dist env; echo pass > tests/target/test_calc.py
        { seq -f svc/objs/%g.dat 3000; seq -f src/%g.d 1200; } | xargs touch src/new.c svc/a.c
        head -c 60000000 /dev/urandom | tee src/main.c > bundle.bin
        cp /bin/true app; touch web/dist/app.js env/pyvenv.cfg
    """

    bot.ask(issue, "build carelessly", shell(build), propose(), reply())

    [pull] = repo.pulls()
    assert repo.changed_in(pull) == ["calc.py", "src/new.c", "svc/a.c", "tests/target/test_calc.py"]
    for text in (bot.outputs("build carelessly")[1], issue.final()):
        assert (
            "as build output: `app`, `env/`, `web/dist/`." in text
            and "files and 200 MB: `src/main.c`, `bundle.bin`." in text
        )
        assert "at most 1000 files and 50 MB: `svc/objs/`, `src/*.d`." in text
    [workspace] = bot.samovar.home.glob(f"gitea/repositories/{repo.id}/conversations/[0-9]*/")
    assert sum(file.stat().st_size for file in workspace.rglob("*") if file.is_file()) < 2_000_000


def test_the_model_can_mend_what_it_is_told(bot):
    repo = bot.repo()
    issue = repo.issue()
    steps = [
        shell("mkdir build out; echo FROM scratch > build/Dockerfile; touch out/bundle.js"),
        propose(),
        shell("echo /out > .gitignore; touch out/fixture.log"),
        tool("gitea.propose_change", title="Add a Dockerfile", keep=["./build/", "out/fixture.log", "gone"]),
    ]

    bot.ask(issue, "add a Dockerfile", *steps, reply())

    told, _, mended = bot.outputs("add a Dockerfile")[1:4]
    assert "There is no change" in told and "`build/`, `out/`" in told and "`keep`" in told
    assert "Left out" not in mended + issue.final() and "by itself: `gone`" in mended
    assert repo.changed_in(repo.pulls()[0]) == [".gitignore", "build/Dockerfile", "out/fixture.log"]


def test_moved_files_do_not_count_as_new(bot, gitea, tmp_path):
    repo = gitea.repo()
    (old := repo.clone(tmp_path / "clone") / "old").mkdir()
    for number in range(1100):
        (old / f"{number}.py").write_text(f"value = {number}\n")
    (old / "large.bin").write_bytes(bytes(11_000_000))
    for command in (["add", "--all"], ["commit", "-qm", "Grow"], ["push", "-q"]):
        repo.git(old.parent, *command)
    issue = bot.connect(repo).issue()

    bot.ask(issue, "move the package", shell("git mv old new"), propose(), reply())

    assert " MB" not in issue.final()
    assert all(repo.read(f"new/{name}", repo.pulls()[0]["head"]["ref"]) for name in ("1099.py", "large.bin"))


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("fork", "its branch is in a fork"),
        ("protected", "its branch is protected"),
        ("nothing", "nothing will be committed"),
        ("workflow", "waits for an admin"),
        ("plain", "pushes the change to pull request #1"),
    ],
)
def test_a_proposals_result_says_what_will_happen(bot, gitea, case, said):
    repo = bot.repo()
    if case == "fork":
        fork = type(repo)(gitea, repo.api("POST", "/forks", by="carol")["full_name"])
        fork.commit({"extra.py": ""}, new_branch="feature", by="carol")
        pull = Thread(
            repo, repo.api("POST", "/pulls", title="X", head="carol:feature", base="main", by="carol")["number"]
        )
    else:
        pull = repo.pull({"extra.py": ""})
    if case == "protected":
        repo.api("POST", "/branch_protections", rule_name="feat*")
    edits = {"nothing": shell("true"), "workflow": shell("echo x > Jenkinsfile")}
    before = repo.branches()

    bot.ask(pull, f"propose, {case}", edits.get(case, fix()[0]), propose(), reply())

    assert said in bot.outputs(f"propose, {case}")[1].replace("this pull request's", "its")
    assert (repo.branches() != before) == ("Pushed" in pull.final()) == (case == "plain")
    assert ("no file had one" in pull.final()) == (case == "nothing")


def test_the_agent_can_use_git_and_the_host_takes_only_the_files(bot):
    repo = bot.repo({"calc.py": CALC, "other.py": "kept\n"})
    repo.commit({"other.py": "of the release\n"}, new_branch="release")
    use_git = """set -e
        echo spoilt > other.py; git restore other.py; sed -i s/int/round/ calc.py; touch new.py; git stash -uq
        git checkout -q release; cat other.py; git checkout -q -; git stash pop -q; git clean -fdq
        git commit -qam First; echo pass > test_calc.py; git add .; git commit -qm Second; git log --format=%s
    """

    bot.ask(repo.issue(), "work with git", shell(use_git), propose(), reply())

    assert bot.outputs("work with git")[0].endswith("of the release\nSecond\nFirst\nChange files\n")
    [pull] = repo.pulls()
    commits = repo.api("GET", f"/pulls/{pull['number']}/commits")
    assert (len(commits), repo.changed_in(pull)) == (1, ["calc.py", "test_calc.py"])
    assert repo.read("calc.py", pull["head"]["ref"]) == FIXED


def test_a_look_at_an_older_release_does_not_become_a_pull_request_that_reverts_to_it(bot):
    repo = bot.repo()
    repo.api("POST", "/tags", tag_name="v1")
    repo.commit({"calc.py": FIXED})
    issue = repo.issue()

    bot.ask(issue, "look at the release", shell("git checkout -q v1"), reply())

    assert repo.pulls() == [] and "without proposing that, so nothing was pushed" in issue.final()
