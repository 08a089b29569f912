"""A conversation's files, and the host's own git directory for them, which the agent cannot see."""

import dataclasses
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gitea_agent.models import Conversation
from gitea_agent.workspace import facts, folders, lfs, limits, line_ends
from gitea_agent.workspace.git import Git
from gitea_agent.workspace.limits import Omission
from gitea_agent.workspace.mirror import Mirror
from samovar.core.text import storable
from samovar.home import write_private

GITLINK = "160000"
#: Tools leave these behind in repositories that never thought to ignore them.
JUNK = (
    *("__pycache__/", "*.pyc", "*.egg-info/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/"),
    *(".tox/", ".nox/", ".coverage", ".venv/", "node_modules/", ".nyc_output/", ".gradle/"),
)
_RULE_FILES = (".gitignore", ".gitattributes")
HOST = {f"GIT_{who}_{what}": "samovar" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Record(Struct, frozen=True):
    """What the host last saw in the workspace. It is a file beside it, and so is true for this machine."""

    head: str = ""
    tree: str = ""
    #: The task whose turn left ``tree``.
    task: int = 0
    #: While this is set, changes are explained, even if the process dies.
    busy: Literal["", "checkout", "turn"] = ""
    #: The base commit that is being merged in, and the files that had conflicts.
    merging: str = ""
    conflicts: list[str] = []
    #: What the host copied there from the set-up's cache. "links" is its name in format 1.
    outputs: list[str] = msgspec.field(default_factory=list, name="links")
    #: The id of that set-up, or "" for none. Any other word, such as "partial", has the copy made anew.
    setup: str = "unknown"


class Workspace:
    def __init__(self, repository_id: int, name: str) -> None:
        self.mirror = Mirror.of(repository_id)
        self.root = folders.of_repository(repository_id) / "conversations" / name
        self.files = self.root / "files"
        self.scratch = self.root / "scratch"
        #: The commands' own, which begins as a copy of the set-up's.
        self.home = self.root / "home"
        #: Names the agent's process of the present turn.
        self.process_file = self.root / "codex.pid"
        self.attachments = self.root / "attachments"
        directory, config = self.root / "host.git", lfs.config(self.mirror.directory)
        self.git = Git(directory, self.files, config={**config, "core.bare": "false", "checkout.workers": "0"})

    @classmethod
    def of(cls, conversation: Conversation) -> "Workspace":
        return cls(conversation.repository_id, str(conversation.pk))

    @property
    def record(self) -> Record:
        file = self.root / "record.json"
        return msgspec.json.decode(file.read_bytes(), type=Record) if file.exists() else Record()

    def remember(self, **changes: object) -> None:
        write_private(self.root / "record.json", msgspec.json.encode(replace(self.record, **changes)).decode())

    def open(self, object_format: str) -> None:
        self.git.init(object_format)
        self.git.unlock()
        objects = self.git.directory / "objects"
        (objects / "info" / "alternates").write_text(os.path.relpath(self.mirror.objects, objects))
        if not self.files.exists():
            (self.git.directory / "index").unlink(missing_ok=True)
            self.remember(busy="checkout", outputs=[], setup="")
            self.files.mkdir()
        self.exclude(self.record.outputs)

    def exclude(self, paths: Iterable[str]) -> None:
        literal = ["/" + "".join(f"\\{each}" if each in "*?[\\ " else each for each in path) for path in paths]
        (self.git.directory / "info" / "exclude").write_bytes(os.fsencode("\n".join([*JUNK, *literal, ""])))

    def is_dirty(self) -> bool:
        """Whether something other than a turn has changed it."""
        return self.files.exists() and not self.record.busy and bool(self._changes())

    def save(self, name: str, tree: str) -> str:
        """Keep ``tree`` under ``refs/saved/NAME``. The commit, or "" if it is the head's."""
        record = self.record
        if tree == self.tree_of(record.head) and not record.merging:
            return ""
        commit = self.commit(tree, record.head, *filter(None, [record.merging]))
        ref = f"refs/saved/{name}"
        if self.git.attempt("update-ref", ref, commit, "").returncode:  # it exists
            if earlier := self.git.resolve(ref):
                self.git("update-ref", f"{ref}-{earlier[:8]}", earlier)
            self.git("update-ref", ref, commit)
        return commit

    def end_turn(self, keep: Iterable[str] = ()) -> tuple[str, list[Omission]]:
        """Save the files, and undo what is past the limits. The commit, if anything changed, and what was undone."""
        self.make_readable()
        changes = self._changes(keep)
        tree, unsaved = _take(self.git, changes, bounded=True)
        # git will not track some names, and left there they too would look like a stranger's.
        tracked = set(self.git.items("ls-files", "-z")) if unsaved or "?" in changes.values() else set(changes)
        for path in [path for path, status in changes.items() if status != "D" and path not in tracked]:
            (self.files / path).unlink(missing_ok=True)
        if grown := [path for omission in unsaved for path in omission.paths if path in tracked]:
            self.git("checkout-index", "--force", "--index", "-z", "--stdin", input="\0".join([*grown, ""]))
        commit = self.save(f"task-{self.record.task}", tree)
        self.remember(tree=tree, busy="")
        return commit, unsaved

    def make_readable(self) -> None:
        """git fails on a file that it may not read, and waits for ever on a named pipe."""
        mend = "( -type d ! -perm -700 -exec chmod u+rwx {} ; ) -o ( -type f ! -perm -400 -exec chmod u+r {} ; )"
        remove = "( ! -type d ! -type f ! -type l -exec rm -f -- {} + )"
        subprocess.run(["find", self.files, *f"{mend} -o {remove}".split()], check=False, capture_output=True)

    def snapshot(self, *, bounded: bool) -> str:
        """Bring the host's index up to the files, and return its tree. A person's changes are not ``bounded``."""
        return _take(self.git, self._changes(), bounded=bounded)[0]

    def preview(self, keep: Iterable[str] = (), *, bounded: bool) -> tuple[str, list[Omission]]:
        """What a snapshot would give now. It works on a copy of the index, and so changes nothing."""
        with tempfile.TemporaryDirectory() as folder:
            git = dataclasses.replace(self.git, index=Path(shutil.copy2(self.git.directory / "index", folder)))
            return _take(git, self._changes(keep), bounded=bounded)

    @contextmanager
    def on_trial(self) -> Iterator["Workspace"]:
        """Whatever git stores during the block is thrown away after it."""
        with tempfile.TemporaryDirectory(dir=self.root, prefix="trial-") as folder:
            Path(folder, "info").mkdir()
            Path(folder, "info", "alternates").write_bytes(os.fsencode(self.git.directory / "objects"))
            real, self.git = self.git, dataclasses.replace(self.git, objects=Path(folder))
            try:
                yield self
            finally:
                self.git = real

    def outlast_trial(self, tree: str) -> None:
        """Keep all that ``tree`` needs. As single files, which is how a backup finds the pointers to LFS content."""
        pack = self.git.whole("pack-objects", "--quiet", "--revs", "--local", "--stdout", input=f"{tree}\n")
        dataclasses.replace(self.git, objects=None)("unpack-objects", "-q", input=os.fsdecode(pack))

    def without(self, tree: str, paths: list[str]) -> str:
        if not paths:
            return tree
        with tempfile.TemporaryDirectory() as folder:
            git = dataclasses.replace(self.git, index=Path(folder, "index"))
            git("read-tree", tree)
            git("update-index", "--force-remove", "-z", "--stdin", input="\0".join([*paths, ""]))
            return git("write-tree")

    def check_out(self, head: str, tree: str, *, base: str, through: Git) -> None:
        """Make the files ``tree``, as changes on top of ``head``, with the line ends that the commit ``base`` asks for.

        Ignored files stay, so builds stay warm. The workspace must not be dirty.
        """
        record, rules = self.record, line_ends.rules(self.mirror.attribute_files(base))
        present = "" if record.busy == "checkout" else self.git("write-tree")
        if rules != line_ends.in_force(self.git):
            self.remember(busy="checkout")
            for path in line_ends.affected(self.git, rules):  # git would not write them again by itself
                if (file := folders.inside(self.files, path)) and file.is_file():
                    file.unlink()
            line_ends.enforce(self.git, rules)
            present = ""
        if tree != present:
            self.remember(busy="checkout")
            if not (present and self._switch(present, tree, through)):
                was_empty = not any(self.files.iterdir())
                through("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
                if not was_empty:
                    through("clean", "--quiet", "-f", "-d")
        write_private(self.git.directory / "HEAD", f"{head}\n")
        self.remember(head=head, tree=tree, busy="" if record.busy == "checkout" else record.busy)

    def _switch(self, present: str, tree: str, git: Git) -> bool:
        """Look only at the files that differ. False if others may be affected too, or if something is in the way."""
        differences = self.differences(present, tree)
        if any(GITLINK in about[:14] or path.endswith(_RULE_FILES) for about, path in differences):
            return False
        return not git.attempt("read-tree", "-m", "-u", "--no-recurse-submodules", present, tree).returncode

    def lfs_files(self, base: str) -> list[str]:
        """Asking git about every file is spared if they are those of ``base``, whose attributes know no LFS."""
        in_base = any("lfs" in text for text in self.mirror.attribute_files(base).values())
        return lfs.tracked(self.git) if in_base or self.record.tree != self.tree_of(base) else []

    def fetch_lfs(self, paths: list[str], *, through: Git) -> list[str]:
        """Return those that stay pointers. Files are missing meanwhile, which must not look like a person's doing."""
        if not paths:
            return []
        self.remember(busy="checkout")
        pointers = lfs.fetch_missing(through, paths)
        self.remember(busy="")
        return pointers

    def replay(self, tree: str, *, made_on: str, onto: str) -> str:
        """The change from ``made_on`` to ``tree``, applied to ``onto``; "" if they conflict."""
        if made_on == onto:
            return tree
        sides = [self.commit(each, made_on) for each in (self.tree_of(onto), tree)]
        merged = self.git.attempt("merge-tree", "--write-tree", *sides)
        return "" if merged.returncode else merged.stdout.strip()

    def commit(self, tree: str, *parents: str, message: str = "Saved by Samovar", **identity: str) -> str:
        lineage = [part for parent in parents for part in ("-p", parent)]
        commit = self.git("commit-tree", tree, *lineage, input=message, **{**HOST, **identity})
        facts.learn("tree", commit, answer=tree)
        facts.learn("parents", commit, answer="\n".join(parents))
        return commit

    def tree_of(self, commit: str) -> str:
        return facts.recall("tree", commit, ask=lambda: self.git("rev-parse", f"{commit}^{{tree}}"))

    def parents_of(self, commit: str) -> list[str]:
        return facts.recall("parents", commit, ask=lambda: self.git("rev-parse", f"{commit}^@")).split()

    def changed_paths(self, old: str, new: str, *, only: str = "ADMT") -> list[str]:
        """``only`` has git's letters for added, deleted, modified and changed in type."""
        return [path for about, path in self.differences(old, new) if about[-1] in only]

    def differences(self, old: str, new: str) -> list[tuple[str, str]]:
        """For each path, git's ":MODE MODE ID ID STATUS"."""
        sides = [facts.known("tree", side) or side for side in (old, new)]
        listed = facts.recall("diff", *sides, ask=lambda: self.git("diff-tree", "-r", "-z", "--no-renames", *sides))
        parts = listed.split("\0")[:-1]
        return list(zip(parts[::2], parts[1::2], strict=True))

    def diff(self, old: str, new: str, *paths: str, whole: bool = False) -> str:
        """With ``whole``, every line of each file, even of one that looks binary."""
        options = [
            "-r",
            "--patch",
            "--no-ext-diff",
            *(["--text", "--unified=1000000"] if whole else ["--find-renames"]),
        ]
        return self.git.start_of("--literal-pathspecs", "diff-tree", *options, old, new, "--", *paths)

    def patch(self, old: str, new: str) -> str:
        """A diff that ``git apply`` takes after it has been through a comment, which holds only UTF-8."""
        options = ("diff-tree", "-r", "--binary", "--find-renames", "--no-ext-diff", old, new)
        patch = self.git.start_of(*options)
        if storable(patch) == patch:
            return patch
        every_file_as_binary = {"diff.default.binary": "true", "core.quotePath": "true"}
        encoded = dataclasses.replace(self.git, config=self.git.config | every_file_as_binary).start_of(*options)
        as_text, as_binary = (re.split(r"^(?=diff --git )", each, flags=re.MULTILINE) for each in (patch, encoded))
        if len(as_text) != len(as_binary):  # one was cut short
            return encoded
        return "".join(text if storable(text) == text else code for text, code in zip(as_text, as_binary, strict=True))

    def remove_files(self) -> None:
        """What turns left behind stays, in the host's git directory."""
        self.remember(busy="checkout")
        for folder in (self.files, self.scratch, self.home, self.attachments):
            folders.remove(folder)

    def _changes(self, keep: Iterable[str] = ()) -> dict[str, str]:
        """Files that differ from the host's index, with those in ``keep`` even if they are ignored.

        git never looks into a repository that lies among them.
        """
        options = ["--porcelain=v2", "-z", "--untracked-files=all", "--ignore-submodules=all", "--no-renames"]
        wanted = {path for path in keep if (file := folders.inside(self.files, path)) and file.is_file()}
        others = wanted and self.git.items("--literal-pathspecs", "ls-files", "-z", "--others", "--", *wanted)
        changes = dict.fromkeys(wanted.intersection(others), "?")
        rewritten = []
        for entry in self.git.items("status", *options):
            if entry.startswith("? ") and not entry.endswith("/"):
                changes[entry[2:]] = "?"
            elif entry.startswith("1 "):
                _, status, _, _, mode, mode_now, _, _, path = entry.split(" ", 8)
                if status[1] != "." and mode != GITLINK:
                    changes[path] = "D" if mode_now == GITLINK else status[1]
                if status[1] == "M" and mode == mode_now and mode.startswith("100"):
                    rewritten.append(path)
        for path in line_ends.as_checked_out(self.git, rewritten):
            del changes[path]
        if not lfs.is_installed():  # their content would be committed in place of their pointers
            for path in lfs.among(self.git, [path for path, status in changes.items() if status != "D"]):
                del changes[path]
        return changes


def _take(git: Git, changes: dict[str, str], *, bounded: bool) -> tuple[str, list[Omission]]:
    unsaved = limits.unsaved(git, changes) if bounded else []
    left = {path for omission in unsaved for path in omission.paths}
    gone = [path for path, status in changes.items() if status == "D"]
    rest = [path for path, status in changes.items() if status != "D" and path not in left]
    for paths, options in ((gone, ["--force-remove"]), (rest, ["--add", "--replace"])):
        if paths:
            git("update-index", *options, "-z", "--stdin", input="\0".join([*paths, ""]))
    return git("write-tree"), unsaved
