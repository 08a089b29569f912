"""``samovar-client``, installed as its users install it, against real servers of today and of each release."""

import shutil
import sys
import tomllib
import zipfile

import pytest

from memory_search.tests.logs import append, claude, claude_log
from tests.support import releases
from tests.support.packages import DECLARED, ROOT, copy_repository, environment, run, wheel_of
from tests.support.server import Installation
from tests.support.waiting import until

UV = [sys.executable, "-m", "uv", "--quiet"]
MORNING = 1_772_321_400_000  # 07:30 on 1 March 2026 in Shanghai

IMPORT_ALL_WITHOUT_POSIX = """
import importlib, os, pathlib, signal, sys
import asyncio, getpass, shutil, subprocess  # these choose by the platform's name, not by what they find
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
del os.fork, os.killpg, os.O_NOFOLLOW, signal.SIGKILL, signal.SIGHUP
import samovar_client
source = pathlib.Path(samovar_client.__file__).with_name("source")
sys.path.insert(0, str(source))
for file in source.rglob("*.py"):
    print(importlib.import_module(".".join(file.relative_to(source).with_suffix("").parts)).__name__)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copy_repository(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """By way of the source distribution, as a release is built."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source / "client")
    return next(folder.glob("*.whl"))


def install(package, venv):
    run(*UV, "venv", "--no-project", "--python", sys.executable, venv)
    run(*UV, "pip", "install", "--python", venv, "--compile-bytecode", "-c", ROOT / "requirements.txt", package)
    return venv


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("wheel") / "venv")


@pytest.fixture
def from_git(source, tmp_path):
    return install(f"samovar-client @ git+file://{source}#subdirectory=client", tmp_path / "venv")


@pytest.fixture(scope="module")
def server(installing):
    with installing() as samovar:
        yield samovar.start()


def laptop_of(server, folder, executable=None):
    token = folder / "token"
    token.write_text(server.token(folder.name, "memory:read", "memory:write") + "\n")
    laptop = Installation(folder / "home", SAMOVAR_URL=server.url, SAMOVAR_TOKEN_FILE=str(token), TZ="Asia/Shanghai")
    laptop.executable = executable or laptop.executable
    return laptop


def hits_once_indexed(laptop, word):
    """A search does not wait for a worker that is indexing the push. It says that it is catching up."""
    return until(lambda: not (found := laptop.json("search", word))["catchingUp"] and found, "the index")["hits"]


def assert_pushes_and_searches(laptop, logs, word):
    log = claude_log(logs, word, f"{word} 幂等键", time=MORNING)
    assert "Sent 1 event of 1 session" in laptop.run("sessions", "push", logs, "--all").stderr
    append(log, [claude("appended")])
    assert "Sent 1 event of 1 session" in laptop.run("sessions", "push", logs, "--all").stderr
    assert [hit["text"] for hit in hits_once_indexed(laptop, word)] == [f"{word} 幂等键"]
    assert "appended" in laptop.run("sessions", "show", word).stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_is_small_and_pushes_and_searches_from_an_empty_environment(way, request, server, logs, tmp_path):
    venv = request.getfixturevalue(f"from_{way}")
    assert sum(file.lstat().st_size for file in (venv / "lib").rglob("*")) < 50_000_000
    assert list(venv.glob("lib/*/site-packages/django")) == []
    assert "memory_search.readers.codex\n" in run(venv / "bin/python", "-I", "-c", IMPORT_ALL_WITHOUT_POSIX)
    assert_pushes_and_searches(laptop_of(server, tmp_path, venv / "bin/samovar"), logs, f"by{way}")


def test_it_prints_what_the_full_command_prints(from_wheel, server, logs, tmp_path):
    laptop = laptop_of(server, tmp_path)
    full, client = laptop.executable, from_wheel / "bin/samovar"
    claude_log(logs, "same", "sapodilla 幂等键\n", time=MORNING)

    def both(*arguments):
        answers = []
        for laptop.executable in (full, client):
            done = laptop.run(*arguments, check=False)
            answers.append((done.returncode, done.stdout, done.stderr))
        assert answers[0] == answers[1]
        return answers[0][1] + answers[0][2]

    assert "Would send 1 event" in both("sessions", "push", logs, "--all", "--dry-run")
    laptop.run("sessions", "push", logs, "--all")
    assert hits_once_indexed(laptop, "sapodilla")
    assert "2026-03-01 07:30 +08:00 user  «sapodilla»" in both("search", "sapodilla", "--since", "2026-03-01")
    assert "2026-03-01 07:30 +08:00" in both("sessions", "show", "same")
    assert "幂等键" in both("sessions", "show", "same", "--json")
    assert "edited src/a.py" in both("search", "--file", "src/a.py")
    assert "is ambiguous" in both("search", "sapodilla", "--until", "01/02/2026")


@pytest.mark.parametrize(
    ("arguments", "variables", "said"),
    [
        (["serve"], {}, "install samovar-platform"),
        (["sessions", "add", "--yes"], {}, "install samovar-platform"),
        (["search", "word", "--local"], {}, "install samovar-platform"),
        (["search", "word"], {}, "Set SAMOVAR_URL"),
        (["search", "word"], {"SAMOVAR_URL": "nowhere"}, "SAMOVAR_URL is not valid"),
    ],
)
def test_it_says_what_is_missing(from_wheel, tmp_path, arguments, variables, said):
    laptop = Installation(tmp_path / "home", **variables)
    laptop.executable = from_wheel / "bin/samovar"
    done = laptop.run(*arguments, check=False)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_its_dependencies_are_some_of_the_platforms():
    assert set(tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]["dependencies"]) < set(DECLARED)


def test_both_distributions_live_in_one_environment(source, wheel, tmp_path):
    full = wheel_of(source, tmp_path)
    assert set(zipfile.ZipFile(full).namelist()).isdisjoint(zipfile.ZipFile(wheel).namelist())
    programs = environment(tmp_path / "venv", "pip")
    pip = [programs / "python", "-m", "pip", "--quiet"]

    def version(*command):
        return run(*command, "--version", cwd=tmp_path).strip()

    for package in (full, wheel, full):  # each after the other
        run(*pip, "install", "--no-deps", "--no-index", "--no-compile", "--force-reinstall", package)
        assert not version(programs / "samovar").endswith("(client)")
    shutil.copytree(tmp_path / "venv", tmp_path / "twin", symlinks=True)
    run(*pip, "uninstall", "--yes", "samovar-platform")
    assert version(programs / "samovar-client").endswith("(client)")
    twin = tmp_path / "twin/bin/python"
    run(twin, "-m", "pip", "uninstall", "--yes", "samovar-client")
    assert not version(twin, "-m", "samovar").endswith("(client)")


@pytest.mark.parametrize("release", releases.ARCHIVES)
def test_it_works_against_a_released_server(release, from_wheel, logs, tmp_path):
    old = Installation(tmp_path / "old" / "home")
    old.executable = releases.command_of(release)
    laptop = laptop_of(old, tmp_path, from_wheel / "bin/samovar")
    try:
        old.start()
        log = claude_log(tmp_path / "earlier", "earlier", "pushed by the release")
        token = {"SAMOVAR_URL": old.url, "SAMOVAR_TOKEN": (tmp_path / "token").read_text()}
        old.run("sessions", "push", log, "--all", env=token)
        laptop.run("sessions", "push", append(log, [claude("goes on with quince")]), "--all")
        assert hits_once_indexed(laptop, "quince")
        assert_pushes_and_searches(laptop, logs, "elder")
        assert laptop.json("search", "elder", "--since", "2026/03/01 07:00", "--until", "yesterday")["hits"]
        assert "too old to search by file" in laptop.run("search", "elder", "--file", "a.py", check=False).stderr
    finally:
        old.kill()


@pytest.mark.parametrize("release", releases.ARCHIVES)
def test_a_released_client_works_against_this_server(release, server, logs, tmp_path):
    laptop = laptop_of(server, tmp_path, releases.command_of(release))
    laptop.env["SAMOVAR_TOKEN"] = (tmp_path / "token").read_text()
    assert_pushes_and_searches(laptop, logs, f"from{release}")
