"""How much a turn may leave behind, and how much of that may be pushed."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePosixPath

from gitea_agent.workspace import lfs
from gitea_agent.workspace.git import Git

MB = 10**6
FILE_MB = 10
PUSHED_FILES, PUSHED_MB = 1000, 50
SAVED_FILES, SAVED_MB, SAVED_LFS_MB = 10_000, 200, 2000


class Reason(StrEnum):
    BUILT = "built"
    LARGE = "large"
    MANY = "many"
    UNSAVED = "unsaved"


@dataclass(frozen=True)
class NewFile:
    path: PurePosixPath
    size: int
    #: The folders around it that are new too, innermost first.
    new_folders: list[PurePosixPath]

    @classmethod
    def of(cls, name: str, size: int, old_folders: Container[PurePosixPath]) -> "NewFile":
        path = PurePosixPath(name)
        return cls(path, size, [folder for folder in path.parents[:-1] if folder not in old_folders])


@dataclass(frozen=True)
class Omission:
    #: A file, a folder or a pattern.
    name: str
    reason: Reason
    paths: list[str]

    @classmethod
    def of(cls, name: str, reason: Reason, files: list[NewFile]) -> "Omission":
        return cls(name, reason, [str(file.path) for file in files])


def unsaved(git: Git, changes: dict[str, str]) -> list[Omission]:
    """What must not enter ``git``. It goes by sizes alone, as reading the files is the cost that it spares."""
    assert git.files
    sizes = {path: (git.files / path).lstat().st_size for path, status in changes.items() if status != "D"}
    if len(sizes) <= SAVED_FILES and sum(sizes.values()) <= FILE_MB * MB:
        return []
    entries = (entry.split("\t", 1) for entry in git.items("ls-tree", "-r", "-l", "-z", git("write-tree")))
    before = {path: int(about.split()[3]) for about, path in entries if " blob " in about}
    old_folders = {folder for path in before for folder in PurePosixPath(path).parents}
    grown = [
        NewFile.of(path, size - before.get(path, 0), old_folders)
        for path, size in sizes.items()
        if path not in before or size - before[path] > SAVED_MB * MB // SAVED_FILES
    ]
    removed = [before.get(path, 0) for path, status in changes.items() if status == "D"]  # they may only have moved
    in_lfs = set(map(PurePosixPath, lfs.among(git, [str(file.path) for file in grown])))
    largest = FILE_MB * MB + max(removed, default=0)
    plain = [file for file in grown if file.path not in in_lfs]
    groups = {str(file.path): [file] for file in plain if file.size > largest}
    rest = [file for file in plain if str(file.path) not in groups]
    room = shutil.disk_usage(git.directory).free // 4  # the turn may have been stopped for filling the disk
    groups |= excess(rest, SAVED_FILES + len(removed), min(SAVED_MB * MB, room) + sum(removed))
    groups |= excess(
        [file for file in grown if file.path in in_lfs], SAVED_FILES + len(removed), min(SAVED_LFS_MB * MB, room)
    )
    return [Omission.of(name, Reason.UNSAVED, files) for name, files in groups.items()]


def excess(files: list[NewFile], most_files: int, most_bytes: int) -> dict[str, list[NewFile]]:
    """The largest groups go first, so that the few files written by hand stay."""
    groups: dict[str, list[NewFile]] = defaultdict(list)
    bulk = _bulk_folders(files)
    for file in files:
        folder = next((each for each in file.new_folders if each in bulk), None)
        groups[f"{folder}/" if folder else str(file.path.with_name(f"*{file.path.suffix}"))].append(file)
    over = {}
    for weight, limit in ((len, most_files), (_bytes, most_bytes)):
        left = sum(map(weight, groups.values()))
        for name in sorted(groups, key=lambda name: -weight(groups[name])):
            if left > limit:
                over[name] = groups.pop(name)
                left -= weight(over[name])
    return over


def _bulk_folders(files: list[NewFile]) -> set[PurePosixPath]:
    """Those with nine tenths of a new folder's files, such as the objects beside a new service's source."""
    counts = Counter(folder for file in files for folder in file.new_folders)
    return {each for file in files for each in file.new_folders if counts[each] >= 0.9 * counts[file.new_folders[-1]]}


def _bytes(files: list[NewFile]) -> int:
    return sum(file.size for file in files)
