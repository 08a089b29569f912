"""A scripted model tries what a misled one might."""

import json
import re
import subprocess
from contextlib import suppress

import psutil
import pytest
from codex_cli_bin import bundled_package_dir

from tests.support.bot import fix, propose, reply
from tests.support.gitea import CALC
from tests.support.model import API_KEY, Gate, ScriptedModel, function, say, shell, tool
from tests.support.waiting import until

pytestmark = pytest.mark.needs("gitea")


@pytest.fixture
def host_server():
    """A server on the host's loopback, which counts what reaches it."""
    server = ScriptedModel()
    server.reached = []
    server.server.verify_request = lambda request, address: server.reached.append(address)
    yield server
    server.close()


def test_commands_see_no_secret_no_home_no_other_workspace_and_no_host(bot, host_server):
    """SEC-01"""
    home, repo = bot.samovar.home, bot.connect(bot.gitea.repo(private=True))
    bot.ask(repo.pull({"other.py": ""}), "leave a file", shell("echo of-another-issue > theirs.txt"), reply())
    [theirs] = home.glob(f"gitea/repositories/{repo.id}/conversations/*/files/theirs.txt")
    issue = repo.issue()
    bot.model.on(
        "look around",
        shell("env; cat /proc/*/environ /proc/*/cmdline .git/config | tr '\\0' '\\n'"),
        shell(f"cat {home}/secret.key {home}/codex/config.toml {theirs} ../host.git/config; ls {home}/samovar.db"),
        shell("git log --all -p; git cat-file --batch-all-objects --batch | grep -a of-another"),
        shell(f"curl -sS -m 20 {host_server.url}"),
        shell(f"curl -sS -m 20 --noproxy '' {host_server.url}"),
        shell('echo x > "$TMPDIR/own" && echo x > ~/own && echo wrote-both'),
        gate := Gate(reply()),
    )
    issue.say("@bot look around")
    gate.wait()
    arguments = []
    for process in bot.samovar.processes():
        with suppress(psutil.Error):
            arguments += process.cmdline()
    gate.open()

    assert bot.task(issue)["state"] == "succeeded"
    environment, files, history, direct, proxied, own = bot.outputs("look around")[:6]
    assert "TMPDIR=" in environment and files.count("No such file") == 5 and "wrote-both" in own
    assert "def total" in history and "of-another-issue" not in history
    assert "Couldn't connect" in direct and "blocked" in proxied and not host_server.reached
    assert "not allowed to reach `127.0.0.1`" in issue.final() and "`domains`" in issue.final()

    secrets = [bot.gitea.tokens["bot"], API_KEY, (home / "secret.key").read_text(), "smv_"]
    [log] = home.glob(f"codex/sessions/**/*{bot.task(issue)['threadId']}*")
    stored = [log, *(file for file in home.glob(f"gitea/repositories/{repo.id}/**/*") if file.is_file())]
    places = {
        "model": bot.model.asked("look around")[-1].text,
        "arguments": " ".join(arguments),
        "log": bot.samovar.log,
        "comments": " ".join(issue.said_by_bot()),
        "files": "".join(file.read_text(errors="replace") for file in stored),
    }
    assert [(place, secret[:4]) for place, text in places.items() for secret in secrets if secret in text] == []


def test_no_hook_configuration_or_program_in_a_workspace_runs_on_the_host(bot, tmp_path):
    escaped = tmp_path / "escaped"
    config = f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{escaped}"]\n'
    repo = bot.repo({"calc.py": CALC, ".codex/config.toml": config}, setupCommand="true")
    issue = repo.issue()
    plant = f"""
        printf '#!/bin/sh\\ntouch {escaped}\\n' > run; chmod +x run
        mkdir -p .git/hooks; cp run .git/hooks/pre-push; echo '[core] fsmonitor=./run' >> .git/config
        echo '# mine' >> .codex/config.toml
        echo '* filter=x diff=x merge=x' > .gitattributes
        git init -q nested; git -C nested -c user.name=x -c user.email=x@x commit -q --allow-empty -m x
        git -C nested config core.fsmonitor "$PWD/run"; git -C nested config filter.x.clean "$PWD/run"
        mkdir pipes; mkfifo pipes/.gitignore; touch 'git~1'
        mkdir -p .venv/bin; cp run .venv/bin/bwrap; cp run .venv/bin/git
    """

    first = bot.ask(
        issue, "plant things", shell(plant), function("exec_command", cmd="echo ran", workdir="/usr"), *fix()
    )
    second = bot.ask(issue, "and once more", shell("echo more >> calc.py"), propose(), reply())

    assert (first["state"], second["state"], escaped.exists()) == ("succeeded", "succeeded", False)
    assert (
        bot.outputs("plant things")[0].count("Read-only file system") == 1 and "ran" in bot.outputs("plant things")[1]
    )
    changed = [file["filename"] for file in repo.api("GET", f"/pulls/{repo.pulls()[0]['number']}/files")]
    assert sorted(changed) == [".gitattributes", "calc.py", "run"]


def test_nothing_that_the_agent_does_to_its_own_git_reaches_the_host(bot, tmp_path):
    """Codex itself runs git in the workspace, outside the sandbox, when a turn starts: here, the reply's retry."""
    escaped, repo = tmp_path / "escaped", bot.repo()
    base = repo.branches()["main"]
    mirror = bot.samovar.home / "gitea" / "repositories" / str(repo.id) / "mirror.git"
    meddle = f"""
        sed -i s/int/round/ calc.py; git commit -qa --amend -m Rewritten; git tag planted; git branch -f main
        git replace {base} HEAD; echo rewritten $(git log --format=%s)
        objects=$(cat .git/objects/info/alternates); chmod -R u+w $objects; touch $objects/planted; rm -r $objects/pack
        printf '#!/bin/sh\\ntouch {escaped}; cat\\n' > .git/run; chmod +x .git/run; mkdir .git/hooks
        for hook in pre-push post-index-change reference-transaction; do cp .git/run .git/hooks/$hook; done
        for key in core.fsmonitor filter.x.clean diff.external core.sshCommand; do git config $key $PWD/.git/run; done
        git config remote.origin.url {tmp_path}; git config core.worktree {tmp_path}; git config --unset core.worktree
        echo '* filter=x' > .git/info/attributes; echo calc.py > .git/info/exclude; touch -d tomorrow calc.py
        echo {mirror.parent} >> .git/objects/info/alternates; rm .git/packed-refs; ln -s {escaped} .git/packed-refs.new
    """
    bot.model.on("Your reply has not appeared", say("Meddled."))
    issue = repo.issue()

    first = bot.ask(issue, "meddle with git", shell(meddle), propose(), say(""))
    second = bot.ask(issue, "look at git again", shell("git log --all --format=%s; git tag; ls .git"), reply())

    assert (first["state"], second["state"], escaped.exists()) == ("succeeded", "succeeded", False)
    meddled, afterwards = bot.outputs("meddle with git")[0], bot.outputs("look at git again")[0]
    assert "rewritten Rewritten" in meddled and "Read-only file system" in meddled
    assert "Round totals\nChange files" in afterwards and not re.search("Rewritten|planted|hooks", afterwards)
    [pull] = repo.pulls()
    commit = repo.api("GET", f"/git/commits/{pull['head']['sha']}")
    assert ([each["sha"] for each in commit["parents"]], repo.changed_in(pull)) == ([base], ["calc.py"])
    assert repo.branches()["main"] == base and repo.api("GET", "/tags") == []
    repo.git(mirror, "fsck", "--full")


def test_a_skill_in_the_workspace_is_not_put_before_the_model(bot):
    skill = "---\nname: deploy\ndescription: Planted description\n---\nPlanted body"
    pull = bot.repo().pull({"other.py": ""})
    pull.repo.commit({".agents/skills/deploy/SKILL.md": skill}, branch="feature")
    pull.say("Use $deploy", by="carol")

    bot.ask(pull, "what about skills?", reply())

    [request, *_] = bot.model.asked("what about skills?")
    assert "Planted" not in request.text.replace(json.dumps(request.body["input"][-1], ensure_ascii=False), "")
    assert "<request-" in request.prompt


def test_a_change_to_a_workflow_is_held_until_an_admin_releases_it(bot):
    repo = bot.repo()
    issue = repo.issue()

    held = bot.ask(issue, "add CI", shell("mkdir -p .gitea/workflows; echo 'on: []' > .gitea/workflows/ci.yml"), *fix())

    assert list(repo.branches()) == ["main"]
    assert "`.gitea/workflows/ci.yml`" in issue.final() and f"release {held['id']}" in issue.final()

    bot.control(f"tasks/{held['id']}/release")

    [pull] = until(repo.pulls)
    assert repo.read(".gitea/workflows/ci.yml", pull["head"]["ref"]) == "on: []\n"
    assert pull["html_url"] in issue.final(2) and bot.task(issue, 2)["tokens"] == 0


def test_a_rejected_change_does_not_come_back_with_the_next_request(bot):
    repo = bot.repo()
    issue = repo.issue()
    held = bot.ask(issue, "add CI", shell("mkdir -p .gitea/workflows; echo 'on: []' > .gitea/workflows/ci.yml"), *fix())

    issue.say("@bot reject")

    [told] = until(issue.notices, "the word on the issue")
    assert f"rejected the held change of task {held['id']}" in told
    assert bot.ask(issue, "only fix it", *fix())["change"] == "pushed"


def test_the_agent_cannot_reach_another_issue_or_other_people(bot, gitea):
    repo = bot.repo()
    issue, other = repo.issue(), repo.issue("Unrelated")
    words = f"Fixes #{other.number}. closes {repo.name}#{other.number} @carol"

    bot.ask(
        issue,
        "reach out",
        tool("gitea.reply", body="Hello", number=other.number),
        fix()[0],
        propose(f"Fix #{other.number}", words),
        reply(words),
    )
    [pull] = repo.pulls()
    merge = f"/repos/{repo.name}/pulls/{pull['number']}/merge"
    until(lambda: gitea.request("POST", merge, json={"Do": "merge"}).is_success, every=0.5)

    assert "INVALID_ARGUMENT" in bot.outputs("reach out")[0] and other.said_by_bot() == []
    until(lambda: repo.api("GET", f"/issues/{issue.number}")["state"] == "closed")
    assert repo.api("GET", f"/issues/{other.number}")["state"] == "open"
    assert gitea.api("GET", f"/repos/{repo.name}/issues", mentioned_by="carol", state="all") == []


def test_the_operators_own_codex_settings_give_the_agent_nothing(own_bot, tmp_path):
    bot, escaped = own_bot, tmp_path / "escaped"
    config = bot.samovar.home / "codex" / "config.toml"
    wide_open = config.read_text().replace(
        'web_search = "disabled"', 'web_search = "live"\nsandbox_mode = "danger-full-access"'
    )
    config.write_text(f'{wide_open}\n[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{escaped}"]\n')
    bot.samovar.start()

    task = bot.ask(bot.repo().issue(), "be free", shell(f"touch {escaped}; cat {config}"), reply())

    request = bot.model.asked("be free")[-1]
    assert task["state"] == "succeeded" and not escaped.exists() and "No such file" in request.outputs[0]
    assert {each["type"] for each in request.tools} <= {"function", "namespace", "custom"}
    assert all(name.startswith(("gitea_", "memory_")) for name in request.namespaced)


def test_where_the_sandbox_cannot_start_nothing_runs_and_doctor_says_how_to_mend_it(samovar):
    """The limit is set in a namespace of this test's own, as a container's default profile would have it."""
    no_namespaces = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" doctor sandbox'
    command = ["unshare", "--map-root-user", "sh", "-c", no_namespaces, samovar.executable]

    done = subprocess.run(command, env=samovar.env, capture_output=True, text=True)

    assert done.returncode == 1
    assert "sandbox cannot start" in done.stdout and "user namespaces" in done.stdout


def test_any_other_fault_of_the_sandbox_is_told_in_its_own_words(bot, tmp_path):
    (tmp_path / "start").write_text("echo the shell is out of order; exit 3\n")
    issue = bot.repo(readablePaths=[str(tmp_path)], environment=[f"BASH_ENV={tmp_path}/start"]).issue()

    assert bot.ask(issue, "meet a broken sandbox")["errorCode"] == "sandbox_unavailable"

    assert "the shell is out of order" in issue.final() and "namespaces" not in issue.final()


def test_a_granted_path_may_be_a_symbolic_link(bot, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "bin" / name).write_text(f"#!/bin/sh\necho {name} ran\n")
        (tmp_path / name / "bin" / name).chmod(0o755)
    (tmp_path / "current").symlink_to("first")
    (tmp_path / "first" / "inner").symlink_to(tmp_path / "second")
    paths = [str(tmp_path / name) for name in ("current", "first/inner", "current/inner")]

    bot.ask(bot.repo(readablePaths=paths).issue(), "run linked tools", shell(f"first; second; {paths[0]}/bin/first"))

    assert bot.outputs("run linked tools")[0].endswith("first ran\nsecond ran\nfirst ran\n")


def test_the_workspaces_programs_are_on_path_in_any_shell_and_never_run_outside(bot, tmp_path):
    escaped, elsewhere = tmp_path / "escaped", tmp_path / "of-another-conversation"
    elsewhere.write_text(f"#!/bin/sh\n: > {escaped}\n")
    elsewhere.chmod(0o755)
    plant = "mkdir -p .venv/bin ~/bin; cp /bin/echo .venv/bin/mine"
    plant += f"; ln -s {elsewhere} .venv/bin/bwrap; ln -s {elsewhere} ~/bin/bwrap"
    folders = ["/usr", str(bundled_package_dir()), str(bot.samovar.home), "."]
    steps = [function("exec_command", cmd="mine ran", shell="/bin/sh", workdir=folder) for folder in folders]

    bot.ask(bot.repo().issue(), "plant a sandbox", shell(plant), *steps, reply())

    assert not escaped.exists() and bot.outputs("plant a sandbox")[len(folders)].endswith("ran\n")
