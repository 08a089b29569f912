"""The set-up, and each conversation's own copy of what it installed."""

import functools
import sys
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.support.bot import propose, reply
from tests.support.model import shell, tool

pytestmark = pytest.mark.needs("gitea")


@pytest.fixture
def index(tmp_path):
    """The command with which pip installs from a server that has two packages, each with a program."""
    for name in ("early", "late"):
        with zipfile.ZipFile(tmp_path / f"{name}-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", "def main():\n    import late, shop\n    print(shop.NAME, late.__name__)\n")
            wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(
                f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            wheel.writestr(f"{name}-1.dist-info/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
            wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # The sandbox has a loopback of its own, so the host's is reached only through its proxy.
        pip = "no_proxy= NO_PROXY= pip install -q --disable-pip-version-check --no-index"
        yield f"{pip} --find-links http://localhost:{server.server_port}/"
        server.shutdown()


def test_a_dependency_that_the_agent_adds_stays_in_its_own_conversation(bot, index):
    editable = 'echo "$PWD/src" > "$(echo .venv/lib/python3*)/site-packages/shop.pth"'
    setup = f"python3 -m venv .venv\n{index} -r requirements.txt\n{editable}\necho fetched > ~/module"
    files = {"requirements.txt": "early\n", "src/shop.py": "NAME = 'old'\n"}
    repo = bot.repo(files, setupCommand=setup, readablePaths=[sys.base_prefix], domains=["localhost"])
    issue = repo.issue()
    add = f"echo late >> requirements.txt; {index} -r requirements.txt; echo more >> ~/module"

    bot.ask(issue, "add a dependency", shell(add), shell("sed -i s/old/new/ src/shop.py; early"), propose(), reply())
    bot.ask(issue, "use it again", shell("late; cat ~/module; rm -r .venv"), reply())
    bot.ask(repo.issue(), "use it elsewhere", shell("early; cat ~/module"), reply())
    bot.ask(issue, "have it back", shell("ls .venv/bin; cat ~/module"), reply())

    assert bot.outputs("add a dependency")[1].endswith("new late\n")
    assert repo.changed_in(*repo.pulls()) == ["requirements.txt", "src/shop.py"]
    assert bot.outputs("use it again")[0].endswith("new late\nfetched\nmore\n")
    assert bot.outputs("use it elsewhere")[0].endswith("No module named 'late'\nfetched\n")
    assert "early" in bot.outputs("have it back")[0] and bot.outputs("have it back")[0].endswith("more\n")


def test_what_the_set_up_built_from_the_base_is_older_than_a_pull_requests_sources(bot):
    repo = bot.repo({"Makefile": "built: source\n\tcp source built\n", "source": "base\n"}, setupCommand="make")

    bot.ask(repo.pull({"source": "changed\n"}), "build the change", shell("make -s; cat built"), reply())

    assert bot.outputs("build the change")[0].endswith("changed\n")


def test_gitea_setup_shows_the_output_has_git_with_its_tags_and_fills_the_cache(bot):
    repo = bot.repo()
    repo.api("POST", "/tags", tag_name="v1.2.0", message="A release")
    repo.commit({"newer.py": ""})

    def try_out(command, *options):
        bot.set(repo, setupCommand=command)
        return bot.samovar.run("gitea", "setup", repo.name, *options, check=False)

    assert "has no set-up command" in try_out("").stderr
    assert "has no branch 'gone'" in try_out("true", "--branch", "gone").stderr
    failed = try_out("echo 第一步; seq 5000; echo broken >&2; false")
    assert failed.returncode == 1 and "set-up command failed" in failed.stderr
    assert failed.stdout.split() == ["第一步", *map(str, range(1, 5001)), "broken"]
    worked = try_out("git describe --dirty | tee version")
    assert worked.returncode == 0 and worked.stdout.startswith("v1.2.0-1-g") and "It made: version." in worked.stderr

    task = bot.ask(repo.issue(), "tell the version", shell("cat version; git describe --dirty"), reply())

    assert bot.outputs("tell the version")[0].endswith(worked.stdout * 2) and "dirty" not in worked.stdout
    assert "task.setup_cached" in [event["action"] for event in bot.report(task)["timeline"]]


def test_a_try_that_fails_leaves_the_cache_as_it_was(bot):
    repo = bot.repo({"works": "true"}, setupCommand="sh works; echo made > result")
    bot.samovar.run("gitea", "setup", repo.name)
    repo.commit({"works": "false"})

    assert bot.samovar.run("gitea", "setup", repo.name, check=False).returncode == 1

    bot.ask(repo.issue(), "use the earlier results", shell("cat result"), reply())
    assert bot.outputs("use the earlier results")[0].endswith("made\n")


def test_the_agents_files_are_pushed_from_a_folder_that_the_set_up_made(bot):
    repo = bot.repo(setupCommand="mkdir -p tests/data logs; echo fetched > tests/data/sample; echo 1 > app.lock")
    issue = repo.issue()
    write = shell("echo pass > tests/test_new.py; echo 2 >> app.lock")

    bot.ask(issue, "add a test", write, tool("gitea.propose_change", title="Add a test", keep=["app.lock"]), reply())
    bot.ask(issue, "look again", shell("ls -d logs; cat tests/test_new.py tests/data/sample app.lock"), reply())

    assert repo.changed_in(*repo.pulls()) == ["app.lock", "tests/test_new.py"]
    assert bot.outputs("look again")[0].endswith("logs\npass\nfetched\n1\n2\n")
