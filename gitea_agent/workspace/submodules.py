"""Submodules on the same Gitea, as plain read-only files. A commit never changes one."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from gitea_agent.forge.objects import Repo
from gitea_agent.forge.repository import Forge
from gitea_agent.workspace import folders, lfs
from gitea_agent.workspace.git import Git
from gitea_agent.workspace.mirror import Mirror
from gitea_agent.workspace.workspace import GITLINK
from samovar.core.remotes import remote_key

DEEPEST = 3


def fill(forge: Forge, git: Git, files: Path, *, commit: str, declared_in: str) -> dict[Path, bool]:
    """Check out each submodule of ``commit``, and tell for its folder whether that worked.

    Their addresses come from ``declared_in``: a stranger's pull request must not choose what the bot's token fetches.
    """
    return _fill(forge, forge.repo, git, files, commit, declared_in, DEEPEST)


def _fill(
    forge: Forge, parent: Repo, git: Git, files: Path, commit: str, declared_in: str, depth: int
) -> dict[Path, bool]:
    if not git.has(f"{commit}:.gitmodules"):
        return {}
    addresses, filled = _addresses(git, declared_in), {}
    for entry in git.items("ls-tree", "-r", "-z", commit):
        if not entry.startswith(GITLINK):
            continue
        about, _, path = entry.partition("\t")
        wanted, folder = about.split()[2], folders.inside(files, path)
        repo = _allowed(forge, parent, addresses.get(path, "")) if depth else None
        mirror = repo and _holding(forge, repo, wanted)
        filled[files / path] = bool(folder and mirror)
        if folder and repo and mirror:
            _write(forge, repo, mirror, wanted, folder)
            filled |= _fill(forge, repo, mirror.git, folder, wanted, wanted, depth - 1)
    return filled


def _addresses(git: Git, commit: str) -> dict[str, str]:
    listed = git.attempt("config", "-z", "--no-includes", "--blob", f"{commit}:.gitmodules", "--list").stdout
    values = {key: value for key, _, value in (entry.partition("\n") for entry in listed.split("\0"))}
    return {path: values.get(f"{key[:-5]}.url", "") for key, path in values.items() if key.endswith(".path")}


def _allowed(forge: Forge, parent: Repo, address: str) -> Repo | None:
    """The repository at that address, if it is on this Gitea and no more secret than the one that includes it."""
    if address.startswith(("./", "../")):
        address = f"{forge.url}/{posixpath.normpath(f'{parent.full_name}/{address}')}"
    host, _, name = remote_key(address).partition("/")
    ours = {remote_key(url).partition("/")[0] for url in (parent.html_url, parent.ssh_url, forge.clone_url_of(parent))}
    if host not in ours or not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", name):
        return None
    repo, main = forge.find(f"/repos/{quote(name)}", Repo), forge.repo
    if repo is None or repo.is_public:
        return repo
    same_owner = repo.owner_login == main.owner_login
    return repo if same_owner and (main.private or not repo.private) else None


def _holding(forge: Forge, repo: Repo, commit: str) -> Mirror | None:
    mirror = Mirror(folders.of_repository(forge.repository.pk) / f"submodule-{repo.id}.git")
    if not (mirror.directory.exists() and mirror.git.resolve(commit)):
        mirror.fetch(forge, repo)
    return mirror if mirror.git.resolve(commit) else None


def _write(forge: Forge, repo: Repo, mirror: Mirror, commit: str, folder: Path) -> None:
    folders.remove(folder)
    folder.mkdir(parents=True)
    git = replace(mirror.git, files=folder, config={**lfs.config(mirror.directory), "core.bare": "false"})
    with folders.locked(mirror.directory):
        (mirror.directory / "index").unlink(missing_ok=True)
        git.reaching(forge, repo)("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
