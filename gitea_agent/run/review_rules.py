"""What a repository's file says about the review of a path. Globs are read like the lines of a ``.gitignore``."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from pathspec import GitIgnoreSpec

from gitea_agent.messages import notices
from gitea_agent.models import Repository


def matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """As in git, a pattern that is malformed matches nothing."""
    usable = []
    for glob in globs:
        with suppress(ValueError):
            GitIgnoreSpec.from_lines([glob])
            usable.append(glob)
    return GitIgnoreSpec.from_lines(usable).match_file


def for_paths(repository: Repository, paths: Collection[str]) -> str:
    """For the model. They are the default branch's, so the pull request's author did not write them."""
    rules = [
        f"- In {notices.code(rule.glob)}: {rule.instructions.strip()}"
        for rule in repository.in_force.review.paths
        if any(map(matcher([rule.glob]), paths))
    ]
    return "\n".join(["The team's rules for a review of the changed files:", *rules]) if rules else ""
