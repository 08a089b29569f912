"""The one copy of a repository's history on this machine. Workspaces borrow its objects, so it never drops one."""

import os
import re
from pathlib import Path

from gitea_agent.workspace import facts, folders
from gitea_agent.workspace.git import Git, Remote, network_failure

MOST_PACKS = 50


class Mirror:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.objects = directory / "objects"
        self.git = Git(directory)
        self._refs: dict[str, tuple[str, str]] | None = None
        self._listed = ("", "")
        self._attribute_files: dict[str, dict[str, str]] = {}

    @classmethod
    def of(cls, repository_id: int) -> "Mirror":
        return cls(folders.of_repository(repository_id) / "mirror.git")

    def fetch(self, remote: Remote, *, also: str = "") -> None:
        """All branches and tags, and one more ref if it exists."""
        refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        refs += [f"+{also}*:{also}*"] if also else []
        self._refs = None
        with folders.locked(self.directory):
            self.git.init(remote.object_format)
            self.git.unlock()
            for pattern in ("pack/tmp_*", "pack/*.keep"):  # of a fetch that was cut off
                for leftover in list(self.objects.glob(pattern)):
                    leftover.unlink()
            done = self.git.reaching(remote).attempt(
                "fetch", "--quiet", "--prune", "--no-write-fetch-head", "origin", *refs
            )
        if done.returncode:
            raise network_failure(done.stderr)

    def tip(self, branch: str) -> str:
        """The branch's commit, or "". A name such as ``main~3`` is no branch."""
        commit, tree = self._read_refs().get(f"refs/heads/{branch}", ("", ""))
        facts.learn("tree", commit, answer=tree)
        return commit

    def refs(self) -> dict[str, str]:
        """The id of each branch and tag, by its full name."""
        return {name: found for name, (found, _) in self._read_refs().items()}

    def listing(self, commit: str) -> list[str]:
        """The entries of ``ls-tree -r``. A task has several uses for those of its base, and lists them once."""
        if self._listed[0] != commit:
            self._listed = commit, self.git("ls-tree", "-r", "-z", commit)
        return self._listed[1].split("\0")[:-1]

    def attribute_files(self, commit: str) -> dict[str, str]:
        """The text of each ``.gitattributes``, by its path. git follows no symbolic link of that name."""
        if commit not in self._attribute_files:
            names = ("\t.gitattributes", "/.gitattributes")
            entries = [entry.split("\t", 1) for entry in self.listing(commit) if entry.endswith(names)]
            ids = {path: about.split()[2] for about, path in entries if about.startswith("100")}
            texts = map(os.fsdecode, self.git.blobs(list(ids.values())))
            self._attribute_files[commit] = dict(zip(ids, texts, strict=True))
        return self._attribute_files[commit]

    def first_text(self, commit: str, paths: list[str]) -> tuple[str, str] | None:
        """The first of these files that is not blank, and its text."""
        for path in paths:
            options = ("--batch=%(objecttype)", "--follow-symlinks")
            kind, _, content = self.git.start_of("cat-file", *options, input=f"{commit}:{path}\n").partition("\n")
            text = re.sub(r"\r\n?", "\n", os.fsencode(content).decode("utf-8-sig", errors="replace")).strip()
            if kind == "blob" and text:
                return path, text
        return None

    def _read_refs(self) -> dict[str, tuple[str, str]]:
        """Once after each ``fetch`` of this object, so that one piece of work sees one state of the repository."""
        if self._refs is None:
            listed = self.git("for-each-ref", "--format=%(refname) %(objectname) %(tree)", "refs/heads", "refs/tags")
            rows = (line.split(" ") for line in listed.split("\n") if line)
            self._refs = {name: (found, tree) for name, found, tree in rows}
        return self._refs

    def repack(self) -> None:
        if len(list(self.directory.glob("objects/pack/*.pack"))) > MOST_PACKS:
            with folders.locked(self.directory):
                self.git("repack", "--quiet", "-a", "-d", "--keep-unreachable", "--no-write-bitmap-index")
