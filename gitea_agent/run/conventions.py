"""How a repository words its commits and its pull requests, from its base branch."""

import re

from gitea_agent.messages import notices
from gitea_agent.workspace.mirror import Mirror
from samovar.core.text import shorten

LONGEST_TEMPLATE = 8000
SAMPLE = 20
FEWEST_SUBJECTS = 3
#: In the order in which Gitea looks for them, and then Forgejo's further places.
_TEMPLATES = [
    f"{folder}{name}.{suffix}"
    for folder in ("", ".gitea/", ".github/", ".forgejo/", "docs/")
    for name in ("PULL_REQUEST_TEMPLATE", "pull_request_template")
    for suffix in ("md", "yaml", "yml")
]
_PREFIX = re.compile(r"[\w./-]+(\([^()]*\))?!?[:：] ?\S")
_HEADING = re.compile(r"^#{1,6} +(\S.*?) *$", re.MULTILINE)


def template(mirror: Mirror, commit: str) -> tuple[str, str] | None:
    """The path and the text of the pull request template."""
    names = {entry.partition("\t")[2] for entry in mirror.listing(commit) if "_template." in entry.lower()}
    found = mirror.first_text(commit, [path for path in _TEMPLATES if path in names])
    return found and (found[0], shorten(found[1], LONGEST_TEMPLATE))


def on_subject(mirror: Mirror, commit: str, subject: str) -> str:
    """Advice for the agent, if most commits here begin with a prefix such as ``fix(cart):`` and its own does not."""
    if _PREFIX.match(subject):
        return ""
    subjects = mirror.git("log", "--no-merges", f"-{SAMPLE}", "--format=%s", commit).split("\n")
    prefixed = list(filter(_PREFIX.match, subjects))
    if len(prefixed) < max(FEWEST_SUBJECTS, len(subjects) * 2 / 3):
        return ""
    return f"Subjects here begin with a prefix, as in {notices.codes(prefixed[:3])}. Call this again with one."


def on_description(mirror: Mirror, commit: str, description: str) -> str:
    """Advice for the agent, if it has not used the template."""
    path, text = template(mirror, commit) or ("", "")
    headings = _HEADING.findall(text) if path.endswith(".md") else []
    if not headings or any(heading.lower() in description.lower() for heading in headings):
        return ""
    return f"The description does not follow {path}. Fill that in as `pullRequestBody` in your last call."
