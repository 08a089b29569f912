"""A file of a commit, by ids alone. A route that takes a ``ref`` may prefer a branch that is named like an id."""

from base64 import b64decode
from urllib.parse import quote

from msgspec import Struct

from gitea_agent.forge.client import MOST_PAGES, _decode, too_long, unless_refused
from gitea_agent.forge.repository import Forge


class Entry(Struct, frozen=True):
    path: str
    mode: str
    sha: str
    size: int = 0

    @property
    def is_file(self) -> bool:
        """As opposed to a folder, a symbolic link or a submodule."""
        return self.mode.startswith("100")

    @property
    def is_folder(self) -> bool:
        return self.mode.lstrip("0") == "40000"


class _Tree(Struct):
    tree: list[Entry] | None = None
    total_count: int = 0


class _Tip(Struct):
    id: str


class _Branch(Struct):
    commit: _Tip


class _Commit(Struct):
    sha: str


class _Blob(Struct):
    content: str | None = None


def tip(forge: Forge, branch: str) -> str:
    """The branch's commit, or "". A tag of the same name plays no part."""
    found = forge.api.find(f"{forge.path}/branches/{quote(branch)}", _Branch)
    return found.commit.id if found else ""


def entry(forge: Forge, commit: str, path: str) -> Entry | None:
    """No symbolic link is followed on the way."""
    name, _, rest = path.partition("/")
    found = _child(forge, commit, name)
    if not rest:
        return found
    return entry(forge, found.sha, rest) if found and found.is_folder else None


def content(forge: Forge, file: Entry) -> bytes:
    return b64decode(forge.api.get(f"{forge.path}/git/blobs/{file.sha}", _Blob).content or "")


def last_change(forge: Forge, commit: str, path: str) -> str:
    """The commit that made the file as it is in ``commit``, or that one if Gitea does not tell."""
    params = {"sha": commit, "path": path, "limit": 1, "stat": "false", "verification": "false", "files": "false"}
    with unless_refused(), forge.api.stream("GET", f"/api/v1{forge.path}/commits", params=params) as response:
        for found in _decode(response.read(), list[_Commit], "GET commits"):
            return found.sha
    return commit


def _child(forge: Forge, tree: str, name: str) -> Entry | None:
    path, seen = f"{forge.path}/git/trees/{tree}", 0
    for page in range(1, MOST_PAGES + 1):
        listing = forge.api.get(path, _Tree, page=page)
        entries = listing.tree or []
        seen += len(entries)
        found = next((each for each in entries if each.path == name), None)
        if found or not entries or seen >= listing.total_count:
            return found
    raise too_long(path)
