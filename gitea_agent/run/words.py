"""The agent's words, as they may stand on Gitea."""

import html
import re
import unicodedata
from collections.abc import Iterable

from gitea_agent.messages import notices
from gitea_agent.messages.sanitize import lines_of_code, safe_comment
from gitea_agent.models import Task
from gitea_agent.run import file_links

_TAG = re.compile(r"<[^<>]{1,200}>")
_VERDICT = re.compile(r"[\W\d_]*samovar[\W_]{1,9}check(?![a-z])", re.IGNORECASE)


def safe(task: Task, text: str, *, may_ping: Iterable[str] = ()) -> str:
    text = attributed(file_links.on_gitea(text, task), task.language)
    return safe_comment(text, may_ping=may_ping, secrets=task.repository.instance.known_secrets)


def in_sequence(earlier: str, later: str) -> str:
    """Two answers as one. A model that goes on after a full answer often ends with a mere "Done."."""
    earlier, later = earlier.strip(), later.strip()
    return later if earlier in later else f"{earlier}\n\n{later}".strip()


def attributed(text: str, language: str) -> str:
    """A line that begins like the host's verdict on a check says whose it is."""
    code, claim = lines_of_code(text), notices.say(language, "agents_claim")
    return "\n".join(
        f"{claim} {line}" if number not in code and _VERDICT.match(_as_seen(line[:2000])) else line
        for number, line in enumerate(text.split("\n"))
    )


def _as_seen(line: str) -> str:
    text = unicodedata.normalize("NFKC", html.unescape(_TAG.sub("", line)))
    return "".join(each for each in text if unicodedata.category(each) != "Cf" and each not in "*`")
