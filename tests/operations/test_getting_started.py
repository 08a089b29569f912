"""Every command of the getting-started pages, in a fresh clone. test_demo.py runs those of an installed demo."""

import re
import shlex
import signal
import subprocess

import httpx2
import pytest

from tests.support.demo import IN_A_CHECKOUT, SCRIPTED, WITH_A_PROVIDER, new_demo
from tests.support.manual import GETTING_STARTED, commands
from tests.support.model import API_KEY, OFFLINE, pass_doctor, say
from tests.support.packages import copy_repository, environment, run
from tests.support.server import Installation, signed_in

ACTIVATE = ". .venv/bin/activate"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = copy_repository(tmp_path_factory.mktemp("clone"))
    environment(folder / ".venv", "pip")
    return folder


class Reader:
    """Types the commands of a page, with their own values in place of its examples."""

    def __init__(self, page, clone, samovar, examples):
        self.clone, self.samovar, self.examples = clone, samovar, examples
        self.commands = commands(page)
        self.untried = set(self.commands)

    def run(self, beginning, more="", *, typing=""):
        line = self._line(beginning, more)
        return run("sh", "-c", f"exec 2>&1; {line}", input=typing, **self._options())

    def start(self, beginning, more=""):
        with self.samovar.log_file.open("w") as log:
            line = self._line(beginning, more)
            self.samovar.process = subprocess.Popen(["sh", "-c", line], stdout=log, stderr=log, **self._options())
        self.samovar.wait()

    def _line(self, beginning, more):
        [command] = {each for each in self.commands if each.startswith(beginning)}
        self.untried.discard(command)
        for example, own in self.examples.items():
            command = command.replace(example, shlex.quote(own))
        if not command.startswith("samovar"):
            return command
        self.untried.discard(ACTIVATE)
        return f"{ACTIVATE} && exec {command} {more}"

    def _options(self):
        # In a session of its own, a command reads a password from its input and not from the terminal of the tests.
        return {"cwd": self.clone, "env": self.samovar.env, "start_new_session": True}


def test_no_page_and_no_command_of_the_demo_is_without_its_test():
    assert sorted(page.name for page in GETTING_STARTED.iterdir()) == ["demo.md", "first-ten-minutes.md"]
    assert commands(GETTING_STARTED / "demo.md") == [IN_A_CHECKOUT, SCRIPTED, WITH_A_PROVIDER]


@pytest.mark.needs("gitea")
def test_make_demo_starts_it_and_sigterm_during_the_start_leaves_nothing(clone):
    with new_demo() as demo:
        demo.cwd = clone
        demo.start(IN_A_CHECKOUT, PIP_NO_CACHE_DIR="1")
        demo.wait_for(demo.listening, "Gitea to listen")
        demo.process.terminate()
        assert demo.end() == -signal.SIGTERM


@pytest.mark.needs("gitea")
def test_the_first_ten_minutes_on_the_command_line(clone, gitea, model, tmp_path):
    samovar, repo = Installation(tmp_path / "home"), gitea.repo()
    samovar.env["PORT"] = str(samovar.port)
    (samovar.home / "codex").mkdir()
    (samovar.home / "codex/config.toml").write_text(OFFLINE)
    examples = {"https://git.example.org": gitea.url, "acme/widget": repo.name, "192.0.2.10": "127.0.0.1"}
    reader = Reader(GETTING_STARTED / "first-ten-minutes.md", clone, samovar, examples)
    try:
        reader.start("make run")
        password_file = samovar.home / "first-password"
        assert samovar.url in samovar.log and str(password_file) in samovar.log
        assert "samovar init" not in samovar.log
        with signed_in(samovar.url, password_file.read_text().strip()) as browser:
            assert browser.post("/mcp", json={}).status_code == 401

        reader.run("samovar sessions add")
        assert "callback" in reader.run("samovar search").lower()
        assert f"{samovar.url}/mcp" in reader.run("samovar token create")
        reader.run("samovar model add", f"--base-url {model.url} --api responses", typing=API_KEY)
        assert "A test delivery arrived." in reader.run("samovar gitea connect", typing=gitea.tokens["bot"])

        model.on("what does this repository do?", say("It adds up prices."))
        issue = repo.issue()
        issue.say("@bot what does this repository do?")
        assert issue.final().startswith("It adds up prices.")
        assert repo.name in reader.run("samovar gitea tasks")
        model.on("check of your tools", *pass_doctor())
        assert "The model answers" in reader.run("samovar doctor")

        reader.run("samovar changepassword", typing="a-new-long-password-7\n" * 2)
        with signed_in(samovar.url, "a-new-long-password-7"):
            samovar.kill()

        reader.samovar = samovar = Installation(tmp_path / "empty")
        reader.start("samovar serve", f"--port {samovar.port}")
        assert "Creating the database." in samovar.log and "To sign in, run `samovar init`" in samovar.log
        [password_file] = re.findall(r"password in (\S+)", reader.run("samovar init"))
        with signed_in(samovar.url, (samovar.home / password_file).read_text().strip()):
            assert httpx2.post(f"{samovar.url}/mcp", json={}).status_code == 401
    finally:
        samovar.kill()
    assert reader.untried == set()
    assert run("git", "status", "--porcelain", cwd=clone) == ""
