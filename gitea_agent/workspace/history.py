"""The workspace's own ``.git``, for the agent's ``git log``, ``diff`` and ``blame``. The host never reads it."""

import os
import shutil
from dataclasses import replace

from gitea_agent.workspace import folders
from gitea_agent.workspace.workspace import Workspace

_NOT_OBJECTS = shutil.ignore_patterns("info", "tmp_*")


def expose(workspace: Workspace, branch: str, lfs_files: list[str]) -> None:
    """Make it anew. It must stand alone in the sandbox, so its objects are hard links, and it is read-only there."""
    host, mirror, record = workspace.git.directory, workspace.mirror, workspace.record
    own = workspace.files / ".git"
    folders.remove(own)
    with folders.locked(mirror.directory):
        shutil.copytree(mirror.directory / "objects", own / "objects", copy_function=os.link, ignore=_NOT_OBJECTS)
        refs = mirror.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
    shutil.copytree(host / "info", own / "info")
    (own / "refs").mkdir()
    remote = [line.replace(" refs/heads/", " refs/remotes/origin/", 1) for line in refs.splitlines()]
    (own / "packed-refs").write_bytes(os.fsencode("\n".join([f"{record.head} refs/heads/{branch}", *remote, ""])))
    (own / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{branch}\n"))
    (own / "config").write_text((host / "config").read_text().replace("bare = true", "bare = false"))
    # With the host's index, git knows that a file is unchanged without reading it.
    shutil.copy2(host / "index", own / "index")
    git = replace(workspace.git, index=own / "index")
    if record.tree != workspace.tree_of(record.head):
        git("read-tree", "--reset", record.head)
    if lfs_files:  # the agent's git has no LFS, and would show them all as changed
        git.attempt("update-index", "--assume-unchanged", "-z", "--stdin", input="\0".join([*lfs_files, ""]))
