"""The text of the summary: the commit, the model's verdict, the findings that stand, and what was left out."""

from gitea_agent.effects.summaries import link
from gitea_agent.messages import notices
from gitea_agent.messages.sanitize import safe_comment
from gitea_agent.models import Task
from gitea_agent.run.findings import Finding, Ledger
from gitea_agent.run.review_scope import Scope

SEVERITIES = ("low", "medium", "high")
MOST_LISTED = 30
LONGEST_LINE = 300


def text_of(task: Task, ledger: Ledger, scope: Scope) -> str:
    """With no finding and a short verdict, it is one line."""
    language = task.language
    standing = sorted(
        (each for each in ledger.findings if each.stands),
        key=lambda each: (-SEVERITIES.index(each.severity), each.path, each.line),
    )
    notice = "review_done" if ledger.read == ledger.head else "review_current" if ledger.read else "review_needless"
    parts = [notices.say(language, notice, commit=link(task, ledger.head), read=link(task, ledger.read)), ledger.words]
    if ledger.read and not (standing or ledger.words):
        parts.append(notices.say(language, "review_nothing"))
    items = [_item(task, each) for each in standing[:MOST_LISTED]]
    if len(standing) > MOST_LISTED:
        items.append(f"- … (+{len(standing) - MOST_LISTED})")
    parts += ["\n".join(items), _left_out(language, ledger, scope)]
    is_brief = not standing and len(ledger.words) <= LONGEST_LINE and "\n" not in ledger.words
    return (" " if is_brief else "\n\n").join(filter(None, parts))


def labelled(language: str, severity: str, text: str) -> str:
    """A block of Markdown, such as code, must begin a line."""
    label = f"**{notices.say(language, f'severity_{severity}')}** · "
    return f"{label}\n\n{text}" if text.startswith(("```", "~~~", "#", ">", "- ", "|", "    ")) else label + text


def _item(task: Task, finding: Finding) -> str:
    place = notices.code(f"{finding.path}:{finding.line}")
    place = f"[{place}]({finding.url})" if finding.url else place
    item = labelled(task.language, finding.severity, f"{place} {finding.gist}")
    return safe_comment(f"- {item}", secrets=task.repository.instance.known_secrets)


def _left_out(language: str, ledger: Ledger, scope: Scope) -> str:
    counts = {
        **ledger.dropped,
        "settled": sum(each.is_settled for each in ledger.findings if each.line),
        "files": scope.ignored_files,
    }
    reasons = [
        notices.say(language, f"review_dropped_{reason}", count=count) for reason, count in counts.items() if count
    ]
    return notices.say(language, "review_left_out", reasons="; ".join(reasons)) if reasons else ""
