"""Building Samovar's distributions, and environments to install them in.

Installing the dependencies each time would take minutes. So a new environment gets links to those that the package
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
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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


def install(package, folder):
    """Into a new environment in that folder. Returns the folder of its programs."""
    programs = environment(folder / "venv", "pip")
    run(programs / "python", "-m", "pip", "install", "--quiet", package, cwd=folder)
    imported = run(programs / "python", "-c", "import gitea_agent; print(gitea_agent.__file__)", cwd=folder)
    assert imported.startswith(str(folder / "venv"))
    return programs


def assert_serves_pages(url):
    with httpx2.Client(base_url=url, follow_redirects=True, timeout=60) as browser:
        page = browser.get("/", headers={"Accept-Language": "zh-CN"}).raise_for_status()
        assets = set(re.findall(r'(?:href|src)="(/static/[^"]+)"', page.text))
        assert assets
        assert {browser.get(asset).status_code for asset in assets} == {200}
        return page.text


def copy_repository(folder):
    """A repository with what is in the working tree, whether committed or not."""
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
