"""Whether a branch still makes the change that it once made."""

from gitea_agent.workspace import folders
from gitea_agent.workspace.git import Remote, network_failure
from gitea_agent.workspace.mirror import Mirror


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


def _obtain(mirror: Mirror, remote: Remote, commit: str) -> bool:
    """After a forced push no ref leads to it, but the server has it until it collects its garbage."""
    if mirror.git.resolve(commit):
        return True
    with folders.locked(mirror.directory):
        done = mirror.git.reaching(remote).attempt("fetch", "--quiet", "--no-write-fetch-head", "origin", commit)
    if done.returncode and not any(words in done.stderr for words in ("not our ref", "unadvertised object")):
        raise network_failure(done.stderr)
    return not done.returncode
