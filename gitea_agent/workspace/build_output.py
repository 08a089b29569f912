"""Telling the new files of a change from what a build left beside them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePosixPath

from gitea_agent.workspace.workspace import Workspace

MOST_FILES = 1000
FILE_MB = 10
TOTAL_MB = 50

#: A new folder of such a name is build output where it lies at the root, or beside one of the project files.
_FOLDERS = ("build", "_build", "dist", "out", "target", "coverage", "htmlcov")
_PROJECT_FILES = (
    *("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml"),
    *("build.gradle", "build.gradle.kts", "CMakeLists.txt", "Makefile", "meson.build"),
)
#: A tool marks a folder of its own with one of these, whatever the folder's name.
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt")
_COMPILED = (".o", ".a", ".so", ".class", ".rlib")


class Reason(StrEnum):
    BUILT = "built"
    LARGE = "large"
    MANY = "many"


@dataclass(frozen=True)
class NewFile:
    path: PurePosixPath
    size: int
    #: The folders around it that are new too, innermost first.
    new_folders: list[PurePosixPath]
    is_compiled: bool


@dataclass(frozen=True)
class Omission:
    #: A file, a folder or a pattern.
    name: str
    reason: Reason
    paths: list[str]


def find(workspace: Workspace, tree: str, parents: list[str], *, keep: Iterable[str] = ()) -> list[Omission]:
    """The new files of ``tree`` that must not be pushed. ``keep`` names what only looks like build output."""
    if not (files := _new_files(workspace, tree, parents)):
        return []
    kept = {PurePosixPath(path) for path in keep}
    built = _built_folders(files, set(workspace.git.items("ls-tree", "-r", "-z", "--name-only", tree)))
    groups: dict[tuple[str, Reason], list[NewFile]] = defaultdict(list)
    for file in files:
        is_kept = not kept.isdisjoint([file.path, *file.path.parents])
        if not is_kept and (folder := next((each for each in file.path.parents[::-1] if each in built), None)):
            groups[f"{folder}/", Reason.BUILT].append(file)
        elif not is_kept and file.is_compiled:
            groups[str(file.path), Reason.BUILT].append(file)
        elif file.size > FILE_MB * 10**6:
            groups[str(file.path), Reason.LARGE].append(file)
    gone = {file.path for group in groups.values() for file in group}
    groups |= {(name, Reason.MANY): group for name, group in _excess([f for f in files if f.path not in gone]).items()}
    return [Omission(name, reason, [str(file.path) for file in group]) for (name, reason), group in groups.items()]


def _new_files(workspace: Workspace, tree: str, parents: list[str]) -> list[NewFile]:
    """Neither a file that was only moved, nor one that a merge brings in."""
    options = ("--find-renames", "-l5000", "--diff-filter=A")
    paths = set.intersection(*(set(workspace.changed_paths(parent, tree, *options)) for parent in parents))
    if not paths:
        return []
    git = workspace.git
    old = {
        PurePosixPath(path) for each in parents for path in git.items("ls-tree", "-r", "-d", "-z", "--name-only", each)
    }
    counted = git.items("diff-tree", "-r", "-z", "--numstat", "--no-renames", "--diff-filter=A", parents[0], tree)
    binary = {entry[4:] for entry in counted if entry.startswith("-\t-\t")}
    files = []
    for entry in git.items("ls-tree", "-r", "-l", "-z", tree):
        about, _, name = entry.partition("\t")
        mode, kind, _, size = about.split()
        if name in paths and kind == "blob":
            path = PurePosixPath(name)
            new_folders = [folder for folder in path.parents[:-1] if folder not in old]
            is_compiled = name in binary and (
                path.suffix in _COMPILED or (mode == "100755" and path.suffix in ("", ".out", ".exe", ".test"))
            )
            files.append(NewFile(path, int(size), new_folders, is_compiled))
    return files


def _built_folders(files: list[NewFile], paths: set[str]) -> set[PurePosixPath]:
    def is_named_so(folder: PurePosixPath) -> bool:
        in_a_project = len(folder.parts) == 1 or any(f"{folder.parent}/{name}" in paths for name in _PROJECT_FILES)
        return folder.name in _FOLDERS and in_a_project

    marked = {file.path.parent for file in files if file.new_folders and file.path.name in _MARKERS}
    return marked | set(filter(is_named_so, {folder for file in files for folder in file.new_folders}))


def _excess(files: list[NewFile]) -> dict[str, list[NewFile]]:
    """The largest groups go first, so that the few files written by hand stay."""
    groups: dict[str, list[NewFile]] = defaultdict(list)
    bulk = _bulk_folders(files)
    for file in files:
        folder = next((each for each in file.new_folders if each in bulk), None)
        groups[f"{folder}/" if folder else str(file.path.with_name(f"*{file.path.suffix}"))].append(file)
    excess = {}
    for weight, limit in ((len, MOST_FILES), (_bytes, TOTAL_MB * 10**6)):
        left = sum(map(weight, groups.values()))
        for name in sorted(groups, key=lambda name: -weight(groups[name])):
            if left > limit:
                excess[name] = groups.pop(name)
                left -= weight(excess[name])
    return excess


def _bulk_folders(files: list[NewFile]) -> set[PurePosixPath]:
    """Those with nine tenths of a new folder's files, such as the objects beside a new service's source."""
    counts = Counter(folder for file in files for folder in file.new_folders)
    return {each for file in files for each in file.new_folders if counts[each] >= 0.9 * counts[file.new_folders[-1]]}


def _bytes(files: list[NewFile]) -> int:
    return sum(file.size for file in files)
