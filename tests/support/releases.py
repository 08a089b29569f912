"""Released versions of Samovar, each installed as its users have it."""

import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[2]
ARCHIVES = {file.name.removesuffix(".tar.xz"): file for file in sorted(ROOT.glob("fixtures/releases/*.tar.xz"))}


def command_of(release):
    """The release's ``samovar``, with the dependencies and the Codex that it pinned. It is kept between runs."""
    folder = ROOT / ".cache" / "releases" / release
    with FileLock(folder.with_name("lock")):
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            uv = [sys.executable, "-m", "uv", "--quiet"]
            for command in (
                ["tar", "--extract", "--file", ARCHIVES[release]],
                [*uv, "venv", "--no-project", "--python", sys.executable, "venv"],
                [*uv, "pip", "install", "--python", "venv", "--compile-bytecode", "-r", "requirements.txt", "."],
            ):
                subprocess.run(command, cwd=folder, check=True)
            (folder / "installed").touch()
    return str(folder / "venv" / "bin" / "samovar")
