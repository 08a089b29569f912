"""Each way to install gives a whole product: the wheel, pip from git, and ``make run`` in a fresh clone.

Installing the dependencies thrice would take minutes. So each new environment gets links to those that the package
declares, and to no others: one that is imported and not declared is missing there, as it would be for a user.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.bot import FIXED, Bot, fix
from tests.support.server import Installation
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
DECLARED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needed(requirements, extras=("",), found=None):
    """The installed distributions that those requirements lead to, by name."""
    found = {} if found is None else found
    for requirement in map(Requirement, requirements):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in extras):
            name = canonicalize_name(requirement.name)
            if name not in found or requirement.extras:
                found[name] = metadata.distribution(name)
                assert found[name].version in requirement.specifier, f"{found[name].version} is not {requirement}"
                needed(found[name].requires or [], ("", *requirement.extras), found)
    return found


def environment(folder, *more):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for distribution in needed([*DECLARED, *more]).values():
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
    return folder / "bin"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository with what is in the working tree, whether committed or not."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "--quiet"], ["add", "."], [*author, "commit", "--quiet", "--message", "All"]):
        run("git", *command, cwd=folder)
    return folder


def wheel_of(source, folder):
    """By way of the source distribution, as a release is built."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    [wheel] = folder.glob("*.whl")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    assert tops == {"samovar", "capabilities", "gitea_agent", "memory_search"}
    assert [name for name in zipfile.ZipFile(wheel).namelist() if "/tests/" in name] == []
    return wheel


def assert_serves_pages(url):
    with httpx2.Client(base_url=url, follow_redirects=True, timeout=60) as browser:
        page = browser.get("/", headers={"Accept-Language": "zh-CN"}).raise_for_status()
        assets = set(re.findall(r'(?:href|src)="(/static/[^"]+)"', page.text))
        assert assets
        assert {browser.get(asset).status_code for asset in assets} == {200}
        return page.text


@pytest.mark.needs("gitea")
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_serves_pages_and_runs_a_turn(way, source, samovar, gitea, model, tmp_path):
    programs = environment(tmp_path / "venv", "pip")
    package = wheel_of(source, tmp_path) if way == "wheel" else f"git+file://{source}"
    run(programs / "python", "-m", "pip", "install", "--quiet", package, cwd=tmp_path)
    imported = run(programs / "python", "-c", "import gitea_agent; print(gitea_agent.__file__)", cwd=tmp_path)
    assert imported.startswith(str(tmp_path))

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


def test_make_run_in_a_fresh_clone_serves_and_leaves_the_tree_clean(source, tmp_path):
    run("git", "clone", "--quiet", source, clone := tmp_path / "clone")
    environment(clone / ".venv", "pip")
    samovar = Installation(tmp_path / "home")
    with samovar.log_file.open("w") as log:
        samovar.process = subprocess.Popen(
            ["make", "run", f"PORT={samovar.port}"],
            cwd=clone,
            env=samovar.env,
            stdout=log,
            stderr=log,
        )
    try:
        until(samovar.healthy, "make run", timeout=280)
        assert samovar.url in samovar.log
        password_file = samovar.home / "first-password"
        assert str(password_file) in samovar.log
        with httpx2.Client(base_url=samovar.url, follow_redirects=True, timeout=60) as browser:
            page = browser.get("/")
            form = {"username": "admin", "password": password_file.read_text().strip(), "next": "/admin/"}
            form["csrfmiddlewaretoken"] = browser.cookies["samovar_csrf"]
            assert browser.post(page.url, data=form).url.path == "/admin/"
            assert browser.post("/mcp", json={}).status_code == 401
        assert run("git", "status", "--porcelain", cwd=clone) == ""
    finally:
        samovar.kill()
