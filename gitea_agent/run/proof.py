"""The host's own words about a check. They head a pull request's description, where the agent cannot write."""

import re

from gitea_agent.messages import notices
from gitea_agent.messages.sanitize import safe_commit_message
from gitea_agent.models import Check, Task
from gitea_agent.run.checks import MOST_OUTPUT_MB

SHOWN_LINES = 30
SHOWN_LENGTH = 3000
#: ``safe_comment`` breaks every such marker in the agent's words.
SECTION = re.compile(r"<!-- samovar:check ([0-9a-f]{32}) -->.*?<!-- samovar:checked \1 -->\s*", re.DOTALL)


def of_commit(task: Task, commit: str) -> Check | None:
    return Check.objects.filter(task__conversation=task.conversation_id, commit=commit).last()


def verdict(check: Check, language: str) -> str:
    """In one sentence, which is also the commit status's description."""
    time = f"{check.seconds:.0f}" if check.seconds >= 10 else f"{check.seconds:.1f}"
    return notices.say(language, f"check_{check.outcome}", seconds=time, status=check.exit_status, mb=MOST_OUTPUT_MB)


def summary(check: Check, language: str) -> str:
    mark = "✅" if check.passed else "❌"
    head = notices.say(language, "check_head", mark=mark, commit=check.commit[:10], verdict=verdict(check, language))
    said = [head]
    if check.base_outcome and check.base_outcome != Check.Outcome.PASSED:
        notice = "check_base_fails" if check.base_outcome == Check.Outcome.FAILED else "check_base_unfinished"
        said.append(notices.say(language, notice, commit=check.base_commit[:10]))
    elif check.base_outcome:
        said.append(notices.say(language, "check_base_passes", commit=check.base_commit[:10]))
    ways = [way for way in ("removed", "changed", "added", "steering") if way in check.tests]
    said += [notices.say(language, f"tests_{way}", paths=notices.codes(check.tests[way])) for way in ways]
    return _inert(" ".join(said))


def report(check: Check, language: str) -> str:
    end = "\n".join(check.output.split("\n")[-SHOWN_LINES:])[-SHOWN_LENGTH:]
    shown = notices.block(_inert(f"$ {check.command}\n{end}"))
    return f"{summary(check, language)}\n\n{notices.say(language, 'check_output', output=shown)}"


def section(task: Task, check: Check | None) -> str:
    words = report(check, task.language) if check else notices.say(task.language, "check_none")
    return f"<!-- samovar:check {task.uuid.hex} -->\n{words}\n\n---\n<!-- samovar:checked {task.uuid.hex} -->"


def _inert(text: str) -> str:
    """A squash merge can make the description a commit message, in which a code block shields nothing."""
    return safe_commit_message(text)
