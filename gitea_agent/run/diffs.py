"""A pull request's diff for the model: every file's name, and then as much of the patches as fits, source first."""

import re
import tempfile
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import printable, storable

LONGEST_PATCHES = 48_000
#: A lock file or a generated one is shown only whole, and only up to this length.
LONGEST_GENERATED = 4000
#: Less of a patch than this tells nothing.
SHORTEST_PART = 1500
#: Of the files' names together: room for a few thousand.
LONGEST_LIST = 200_000

_GENERATED = re.compile(
    r"(\.lock|\.lockb|\.lockfile|[.-]lock\.(json|yaml|hcl)|\.min\.(js|css)|\.map|\.snap|\.svg|\.pb\.(go|cc|h)"
    r"|_pb2(_grpc)?\.pyi?|[._](generated|gen)\.\w+)$"
    r"|(^|/)(go\.sum|npm-shrinkwrap\.json|pylock[^/]*\.toml)$|(^|/)(vendor|node_modules|dist|generated)/"
)
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass
class File:
    path: str
    old_path: str
    status: str
    #: Both None for a binary file.
    added: int | None
    removed: int | None
    is_generated: bool = False
    patch: str = ""
    remark: str = "not shown"

    @property
    def lines(self) -> int:
        return (self.added or 0) + (self.removed or 0)

    def __str__(self) -> str:
        name = self.path if self.path == self.old_path else f"{self.old_path} -> {self.path}"
        size = "binary, or text that is not UTF-8" if self.added is None else f"+{self.added} -{self.removed}"
        facts = "; ".join(filter(None, [size, "generated" if self.is_generated else "", self.remark]))
        return f"{self.status} {printable(storable(name))} ({facts})"


def describe(workspace: Workspace, old: str, new: str, *, only: set[str] | None = None, base: str = "") -> str:
    """``base`` is where the pull request left its base, if that is not ``old``."""
    files = [file for file in changed_files(workspace, old, new) if only is None or storable(file.path) in only]
    marked = _marked_as_generated(workspace, base or old, [file.path for file in files])
    for file in files:
        file.is_generated = file.path in marked or bool(_GENERATED.search(file.path))
        if file.status == "R" and file.added is not None and not file.lines:
            file.remark = "only moved"
    texts = [file for file in files if file.added is not None and file.remark != "only moved"]
    texts.sort(key=lambda file: file.lines)
    source = [file for file in texts if not file.is_generated and file.status != "D"]
    rest = [file for file in texts if file.is_generated or file.status == "D"]

    room = LONGEST_PATCHES
    for done, file in enumerate(source):  # each gets an even share, and what a short one leaves goes to the longer
        if room >= SHORTEST_PART:
            patch = workspace.diff(old, new, file.old_path, file.path)
            room -= _show(file, patch, max(room // (len(source) - done), SHORTEST_PART))
    for file in sorted(rest, key=lambda file: file.is_generated)[:100]:
        most = min(room, LONGEST_GENERATED) if file.is_generated else room
        if file.lines < most and len(patch := workspace.diff(old, new, file.old_path, file.path)) <= most:
            room -= _show(file, patch, most)

    files.sort(key=lambda file: file.is_generated)
    names = list(map(str, files))
    fit = sum(length <= LONGEST_LIST for length in accumulate(map(len, names)))
    names[fit:] = [f"… and {len(files) - fit:,} more, which `git diff --stat` lists"] if names[fit:] else []
    return "\n".join([f"Changed files: {len(files):,}", *names, "", "".join(file.patch for file in files)])


def _show(file: File, patch: str, most: int) -> int:
    """Give the file so much of its patch, and return the room that this takes."""
    remarks = ["not UTF-8, so � stands for each byte that could not be read"] if _UNDECODED.search(patch) else []
    if len(patch) > most:
        remarks.append("shown in part")
        patch = f"{patch[:most].rpartition(chr(10))[0]}\n[The rest of this file's diff is left out.]\n"
    file.patch, file.remark = storable(_UNDECODED.sub("�", patch)), "; ".join(remarks)
    return len(patch)


def changed_files(workspace: Workspace, old: str, new: str) -> list[File]:
    listing = ("diff-tree", "-r", "-z", "--find-renames")
    statuses = iter(workspace.git.items(*listing, "--name-status", old, new))
    counts = iter(workspace.git.items(*listing, "--numstat", old, new))
    files = []
    for status in statuses:
        old_path = path = next(statuses)
        added, removed = (int(each) if each.isdecimal() else None for each in next(counts).split("\t")[:2])
        if status.startswith("R"):
            path, _, _ = next(statuses), next(counts), next(counts)
        files.append(File(path, old_path, status[0], added, removed))
    return files


def _marked_as_generated(workspace: Workspace, commit: str, paths: list[str]) -> set[str]:
    """By the .gitattributes of that commit, which the pull request's author did not write."""
    with tempfile.TemporaryDirectory() as folder:
        git = replace(workspace.git, index=Path(folder, "index"))
        git("read-tree", commit)
        asked = ("check-attr", "--cached", "-z", "--stdin", "linguist-generated", "linguist-vendored")
        found = git.items(*asked, input="".join(f"{path}\0" for path in paths))
    return {path for path, value in zip(found[::3], found[2::3], strict=True) if value in ("set", "true")}
