"""Pip installs a whole product from git. test_demo.py installs the wheel, and test_getting_started.py a clone."""

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.bot import FIXED, Bot, fix
from tests.support.packages import DECLARED, ROOT, assert_serves_pages, copy_repository, install, needed


@pytest.mark.needs("gitea")
def test_a_package_installed_from_git_serves_pages_and_runs_a_turn(samovar, gitea, model, tmp_path):
    programs = install(f"git+file://{copy_repository(tmp_path / 'source')}", tmp_path)
    samovar.executable = programs / "samovar"
    bot = Bot(samovar, gitea, model)
    samovar.start()
    assert "登录" in assert_serves_pages(samovar.url)
    repo = bot.repo()
    assert bot.ask(repo.issue(), "fix the rounding", *fix())["state"] == "succeeded"
    assert repo.read("calc.py", repo.pulls()[0]["head"]["ref"]) == FIXED


def test_requirements_txt_pins_exactly_what_is_declared():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pinned = {canonicalize_name(Requirement(line).name) for line in lines if not line.startswith("#")}
    assert pinned == set(needed(DECLARED))
