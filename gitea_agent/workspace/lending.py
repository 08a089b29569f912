"""Making a set-up's results appear in a workspace, as symbolic links into the cache, which a turn can only read."""

import json
import os
from pathlib import Path

from gitea_agent.workspace import folders
from gitea_agent.workspace.setup import Cache
from gitea_agent.workspace.workspace import Workspace


def lend(workspace: Workspace, cache: Cache) -> None:
    free = {}
    for name in json.loads(cache.manifest.read_text()):
        place = folders.inside(workspace.files, name)
        wanted = Path(name).name != "__pycache__" and "\n" not in name
        if wanted and place and place.parent.is_dir() and not place.exists():
            free[name] = place
    workspace.remember(links=list(free))
    workspace.exclude(free)
    for name, place in free.items():
        _link(cache.source / name, place)


def take_back(workspace: Workspace) -> None:
    for name in workspace.record.links:
        folder, _, leaf = name.rpartition("/")
        if parent := folders.inside(workspace.files, folder) if folder else workspace.files:
            folders.remove(parent / leaf)
    workspace.remember(links=[])
    workspace.exclude([])


def python_path(workspace: Workspace, cache: Cache) -> list[str]:
    """The workspace's counterparts of the folders that an editable install put on Python's path."""
    listed = [file for file in cache.source.glob("*/lib/python*/site-packages/*.pth") if file.resolve() == file]
    paths = [Path(line) for file in listed for line in file.read_text(errors="replace").splitlines()]
    return [
        str(workspace.files / path.relative_to(cache.source)) for path in paths if path.is_relative_to(cache.source)
    ]


def _link(made: Path, place: Path) -> None:
    if made.is_symlink():
        # Copied as it is, a monorepo's relative link leads to the workspace's package rather than the cache's.
        place.symlink_to(os.readlink(made))  # noqa: PTH115
    elif made.is_dir() and (made.name == "node_modules" or made.name.startswith("@") or made.name == ".bin"):
        place.mkdir()
        for entry in made.iterdir():
            _link(entry, place / entry.name)
    else:
        place.symlink_to(made)
