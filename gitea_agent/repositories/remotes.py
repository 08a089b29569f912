"""A repository as git reaches it, with the submodules that may be fetched for it."""

import posixpath
import re

from gitea_agent.forge.objects import Repo
from gitea_agent.forge.repository import Forge
from gitea_agent.workspace.git import Remote
from samovar.core.remotes import remote_key


def remote_of(forge: Forge, other: Repo | None = None) -> Remote:
    repo = other or forge.repo

    def submodule(address: str) -> Remote | None:
        found = _allowed(forge, repo, address)
        return remote_of(forge, found) if found else None

    credentials = f"{forge.repository.instance.bot_login}:{forge.token}"  # LFS takes no other form
    addresses = f"{forge.repo.html_url.rsplit('/', 2)[0]}/", f"{forge.url}/"
    return Remote(repo.id, forge.clone_url_of(repo), credentials, repo.object_format_name, addresses, submodule)


def _allowed(forge: Forge, parent: Repo, address: str) -> Repo | None:
    """The repository at that address, if it is on this Gitea and no more secret than the one that includes it."""
    if address.startswith(("./", "../")):
        address = f"{forge.url}/{posixpath.normpath(f'{parent.full_name}/{address}')}"
    host, _, name = remote_key(address).partition("/")
    ours = {remote_key(url).partition("/")[0] for url in (parent.html_url, parent.ssh_url, forge.clone_url_of(parent))}
    if host not in ours or not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", name):
        return None
    repo, main = forge.find_repo(name), forge.repo
    if repo is None or repo.is_public:
        return repo
    same_owner = repo.owner_login == main.owner_login
    return repo if same_owner and (main.private or not repo.private) else None
