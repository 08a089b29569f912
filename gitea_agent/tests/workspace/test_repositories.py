"""Large and unusual repositories, and what housekeeping does with their workspaces."""

import shutil
import subprocess
import sys

import pytest

from tests.support.bot import fix, propose, reply
from tests.support.gitea import CALC
from tests.support.model import Gate, shell
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea", "git-lfs")


@pytest.fixture
def unusual(gitea, tmp_path):
    """A public repository with LFS, modes, links, CRLF, and submodules that are public, private and elsewhere."""
    repo = gitea.repo()
    modules = {
        "public": gitea.repo({"lib.txt": "public code"}),
        "private": gitea.repo({"lib.txt": "secret"}, private=True),
    }
    clone = repo.clone(tmp_path / "clone")
    (clone / ".gitattributes").write_text("*.bin filter=lfs -text\n*.bat text eol=crlf\n*.py ident\n")
    (clone / "data.bin").write_text("large content")
    (clone / "windows.txt").write_bytes(b"one\r\ntwo\r\n")
    (clone / "build.bat").write_bytes(b"echo\r\n")
    (clone / "run.sh").write_text("#!/bin/sh\n")
    (clone / "run.sh").chmod(0o755)
    (clone / "link").symlink_to("/etc/hostname")
    urls = {
        "public": f"../{modules['public'].name.partition('/')[2]}.git",
        "private": modules["private"].clone_url,
        "elsewhere": "https://elsewhere.invalid/a/b.git",
    }
    (clone / ".gitmodules").write_text(
        "".join(f'[submodule "{n}"]\npath = vendor/{n}\nurl = {u}\n' for n, u in urls.items())
    )
    repo.git(clone, "add", "--all")
    for name in urls:
        commit = modules.get(name, modules["public"]).branches()["main"]
        repo.git(clone, "update-index", "--add", "--cacheinfo", f"160000,{commit},vendor/{name}")
    repo.git(clone, "commit", "--quiet", "-m", "Add odd things")
    repo.git(clone, "lfs", "push", "origin", "main")
    repo.git(clone, "push", "--quiet")
    repo.local = clone
    return repo


def changes_in(repo):
    repo.git(repo.local, "fetch", "--quiet")
    return repo.git(repo.local, "diff", "--name-status", "main", f"origin/{repo.pulls()[0]['head']['ref']}").split()


def test_submodules_lfs_modes_links_and_line_ends_work_and_are_not_damaged(bot, unusual):
    issue = bot.connect(unusual).issue()
    read = shell("cat data.bin vendor/*/lib.txt; git status -s")
    edit = "sed -i s/two/2/ windows.txt; echo more > new.bin; touch run.sh *.bat data.bin; rm -r vendor"

    bot.ask(issue, "touch everything", read, shell(edit), propose(), reply())

    assert bot.outputs("touch everything")[0].endswith("Output:\nlarge contentpublic code")
    assert "`vendor/private` is missing" in issue.final() and "`vendor/elsewhere` is missing" in issue.final()
    assert changes_in(unusual) == ["A", "new.bin", "M", "windows.txt"]
    branch = unusual.pulls()[0]["head"]["ref"]
    assert (unusual.read("windows.txt", branch), unusual.read("new.bin", branch)) == ("one\r\n2\r\n", "more\n")
    assert unusual.git(unusual.local, "show", f"origin/{branch}:new.bin").startswith("version https://git-lfs")


def test_without_git_lfs_the_task_says_so_and_leaves_those_files_alone(own_bot, unusual, tmp_path):
    bot, programs = own_bot, tmp_path / "bin"
    programs.mkdir()
    for name in ("git", "find"):
        (programs / name).symlink_to(shutil.which(name))
    bot.samovar.env["PATH"] = str(programs)
    bot.samovar.start()
    issue = bot.connect(unusual).issue()

    bot.ask(issue, "overwrite the data", shell("echo raw > data.bin; echo raw > new.bin"), *fix())

    assert "git-lfs is not installed" in issue.final()
    assert changes_in(unusual) == ["M", "calc.py"]


def test_an_admin_can_allow_several_conversations_at_once(bot):
    repo = bot.repo(parallel=2)
    issues, gates = [repo.issue() for _ in range(3)], [Gate(reply()) for _ in range(3)]
    for issue, gate in zip(issues, gates, strict=True):
        bot.model.on(f"side by side {issue.number}", gate)
        issue.say(f"@bot side by side {issue.number}")
        until(issue.receipts)
    gates[0].wait()
    gates[1].wait()

    assert bot.tasks(issues[2])[0]["state"] == "queued"
    assert ["has to wait" in issue.receipts()[0] for issue in issues] == [False, False, True]
    for gate in gates:
        gate.open()
    assert [bot.task(issue)["state"] for issue in issues] == ["succeeded"] * 3


def test_a_large_repository_keeps_a_checkout_ready_for_the_next_conversation(bot, gitea, tmp_path):
    repo = gitea.repo()
    clone = repo.clone(tmp_path / "clone")
    for number in range(2500):
        (clone / f"file-{number}.txt").touch()
    repo.git(clone, "add", "--all")
    repo.git(clone, "commit", "--quiet", "-m", "Grow")
    repo.git(clone, "push", "--quiet")
    bot.ask(bot.connect(repo).issue(), "be the first", shell("echo mine > private.txt"), reply())
    spare = bot.samovar.home / "gitea" / "repositories" / str(repo.id) / "conversations" / "spare"
    until(lambda: (spare / "ready").exists())
    written_once = (spare / "files" / "file-1.txt").stat().st_ino
    repo.commit({"calc.py": "newer\n"})

    bot.ask(
        repo.issue(),
        "be the second",
        shell("stat -c %i file-1.txt; cat calc.py private.txt 2>&1; git status -s"),
        reply(),
    )

    assert bot.outputs("be the second")[0].endswith(
        f"{written_once}\nnewer\ncat: private.txt: No such file or directory\n"
    )


def test_housekeeping_removes_closed_workspaces_and_old_saved_work_but_nothing_of_a_persons(bot):
    repo = bot.repo()
    closed, dirty, still_open = issues = [repo.issue() for _ in range(3)]
    for issue in issues:
        bot.ask(issue, "leave a note", shell(f"echo note > note-{issue.number}"), reply())
    folder = bot.samovar.home / "gitea" / "repositories" / str(repo.id)
    files = {issue: next(folder.rglob(f"note-{issue.number}")).parent for issue in issues}
    (files[dirty] / "calc.py").write_text("by hand")
    for issue in (closed, dirty):
        issue.edit(state="closed")
        bot.delivery(issue, reason="withdrawn")

    def keep_house(**environment):
        code = "import django; django.setup(); from gitea_agent.tasks import keep_house; keep_house()"
        environment = {**bot.samovar.env, "DJANGO_SETTINGS_MODULE": "samovar.settings", **environment}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        return [issue for issue in issues if files[issue].exists()]

    assert keep_house() == [dirty, still_open]
    assert keep_house(SAMOVAR_WORKSPACE_GB="0") == [dirty]
    saved = f"refs/saved/task-{bot.tasks(closed)[0]['id']}:note-{closed.number}"
    assert repo.git(files[closed].with_name("host.git"), "show", saved) == "note"

    bot.query("update gitea_agent_task set finished_at = '2020-01-01' where repository_id = ?", repo.id)
    keep_house()
    assert [issue for issue in issues if files[issue].parent.exists()] == [dirty]

    bot.ask(still_open, "come back", shell("cat calc.py"), reply())
    assert CALC in bot.outputs("come back")[0]
