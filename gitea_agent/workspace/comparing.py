"""Whether a branch still makes the change that it once made."""

from gitea_agent.workspace import folders
from gitea_agent.workspace.git import Remote, network_failure
from gitea_agent.workspace.mirror import Mirror
from gitea_agent.workspace.workspace import HOST


def makes_the_same_change(mirror: Mirror, remote: Remote, *, first: str, ref: str, base: str) -> bool:
    """Whether ``ref`` has just the files that come of merging ``base`` into the commit ``first``.

    It compares files and not commits, so a merge of the base, a rebase or a squash makes no difference.
    """
    mirror.fetch(remote, also=ref)
    git = mirror.git
    head, base = git.resolve(ref), git.resolve(base)
    if head == first:
        return True
    if not (head and base and _obtain(mirror, remote, first)):
        return False
    if base == head:  # it was merged by hand, and where it branched off is lost
        base = first
    merged = git.attempt("merge-tree", "--write-tree", "--no-messages", base, first)
    return not merged.returncode and merged.stdout.strip() == git("rev-parse", f"{head}^{{tree}}")


def moved_onto(mirror: Mirror, remote: Remote, commit: str, *, made_on: str, onto: str) -> str:
    """The files that ``commit`` would have, had it left its base at ``onto``; "" if it is nowhere to be had.

    Conflicts stay in them as markers, so that a diff from there shows how they were resolved.
    """
    git = mirror.git
    if not (_obtain(mirror, remote, commit) and git.resolve(made_on)):
        return ""
    if made_on == onto:
        return commit
    sides = [git("commit-tree", f"{each}^{{tree}}", "-p", made_on, input="A side", **HOST) for each in (onto, commit)]
    merged = git.attempt("merge-tree", "--write-tree", "--no-messages", *sides)
    return merged.stdout.partition("\n")[0] if merged.returncode in (0, 1) else ""


def _obtain(mirror: Mirror, remote: Remote, commit: str) -> bool:
    """After a forced push no ref leads to it, but the server has it until it collects its garbage."""
    if mirror.git.resolve(commit):
        return True
    with folders.locked(mirror.directory):
        done = mirror.git.reaching(remote).attempt("fetch", "--quiet", "--no-write-fetch-head", "origin", commit)
    if done.returncode and not any(words in done.stderr for words in ("not our ref", "unadvertised object")):
        raise network_failure(done.stderr)
    return not done.returncode
