"""A repository's AGENTS.md and CLAUDE.md files, from git's objects: the workspace's may be a pull request's."""

from collections import defaultdict
from pathlib import PurePosixPath

from gitea_agent.messages import notices
from gitea_agent.run.targets import Target
from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import storable

LONGEST_ROOT = 100_000
#: Of all the guides of folders together.
LONGEST_NESTED = 64_000
MOST_NESTED = 200

_NAMES = ("agents.md", "claude.md")
_ROOT = PurePosixPath()


def of(workspace: Workspace, target: Target) -> list[str]:
    """A section for each folder that has a guide, outermost first."""
    git = workspace.mirror.git
    candidates = _candidates(workspace.mirror.listing(target.base_commit))
    sections = {}
    if found := workspace.mirror.first_text(target.base_commit, candidates.pop(_ROOT, [])):
        path, text = found
        if len(text) > LONGEST_ROOT:
            text = f"{text[:LONGEST_ROOT]}\n\n[Read the rest with `git show origin/{target.base}:{path}`.]"
        sections[_ROOT] = f"# {path}\n\n{text}"

    changed = (
        git.attempt("diff", "--name-only", "-z", f"{target.base_commit}...{target.head}").stdout if candidates else ""
    )
    touched = {folder for path in changed.split("\0") for folder in PurePosixPath(path).parents}
    room, unread = LONGEST_NESTED, []
    for rank, folder in enumerate(sorted(candidates, key=lambda each: (each not in touched, len(each.parts), each))):
        if rank >= MOST_NESTED:
            unread.append(candidates[folder][0])
        elif found := workspace.mirror.first_text(target.base_commit, candidates[folder]):
            path, text = found
            if len(text) > room:
                unread.append(path)
            else:
                room -= len(text)
                sections[folder] = f"# {path}\n\nFor files under {folder}/, this overrides the guides above.\n\n{text}"
    more = (
        f"# Further guides\n\nBefore you work in one of these folders, read its guide with "
        f"`git show origin/{target.base}:PATH`: {notices.codes(sorted(unread), most=MOST_NESTED)}."
    )
    return [storable(text) for text in (*(sections[folder] for folder in sorted(sections)), more if unread else "")]


def _candidates(listing: list[str]) -> dict[PurePosixPath, list[str]]:
    """For each folder, its guides in order of preference."""
    found = defaultdict(list)
    for name in (entry.partition("\t")[2] for entry in listing):
        if name.rpartition("/")[2].lower() in _NAMES and "\n" not in name:
            folder = PurePosixPath(name).parent
            found[folder.parent if folder.name == ".claude" else folder].append(name)
    return {
        folder: sorted(names, key=lambda name: (PurePosixPath(name).name.lower(), len(name), name))
        for folder, names in found.items()
    }
