"""Reading and searching the issues and pull requests of the task's repository, as far as the asker could."""

import secrets
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from capabilities import Refusal
from gitea_agent.effects.chores import digest
from gitea_agent.effects.markers import MARKER
from gitea_agent.forge import issues
from gitea_agent.forge.issues import Details
from gitea_agent.forge.objects import NOBODY, Comment
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Task
from gitea_agent.run.asker import Asker
from gitea_agent.run.context import LONGEST_HUNK
from gitea_agent.run.references import headline
from gitea_agent.tools.checkout import as_refusal
from samovar.core.masking import mask_keys
from samovar.core.text import storable

#: Codex cuts a result at an eighth of the model's context. This fits where that context is 32,000 tokens.
PAGE_BYTES = 12_000
DIFF_BYTES = 1_000_000
HITS = 20


class Reading(NamedTuple):
    text: str
    pages: int
    diff_page: int | None


@as_refusal()
def read(task: Task, number: int, page: int) -> Reading:
    forge = Forge(task.repository)
    if not (issue := Asker(forge, task).find(number)):
        raise Refusal(f"{forge.repo.full_name} has no issue or pull request #{number} that {task.requester} may read.")
    # Masked before it is cut, so that no secret escapes by lying on two pages.
    head = _masked(task, _head(forge, issue))
    talk = "".join(f"\n\n{_masked(task, each)}" for each in _remarks(forge, issue))
    before_diff = f"{head}{talk}\n\n# Diff\n" if issue.is_pull else head + talk
    pages = _cut(before_diff + (_masked(task, _diff(forge, number)) if issue.is_pull else ""))
    if page > len(pages):
        raise Refusal(f"#{number} has only {len(pages)} page(s).")
    if number == task.number and page == _page_at(len(head), pages):
        last_read = {"title": digest(issue.title), "body": digest(issue.body)}
        Task.objects.filter(pk=task.pk, token=task.token_id).update(last_read=last_read)
    kind = f"{'pull_request' if issue.is_pull else 'issue'} {number}"
    diff_page = _page_at(len(before_diff) + 1, pages) if issue.is_pull else None
    return Reading(_untrusted(kind, pages[page - 1]), len(pages), diff_page)


@as_refusal()
def search(task: Task, query: str, state: str, kind: str, page: int) -> tuple[str, int | None]:
    """The hits of one page, and how many there are in all."""
    forge = Forge(task.repository)
    asker = Asker(forge, task)
    kinds = [each for each in ("issues", "pulls") if kind in (each, "all") and asker.may_read(pulls=each == "pulls")]
    if not kinds:
        raise Refusal(f"Gitea does not confirm that {task.requester} may read those, so they were not searched.")
    only = "" if kinds[1:] else kinds[0]
    found, total = issues.matching(forge, storable(query).strip(), state=state, kind=only, page=page, size=HITS)
    lines = [
        f"{headline(each)} (by {each.author.login}; updated {_day(each.updated_at)}; labels: {_list(each.label_ids)})"
        for each in found
    ]
    text = _untrusted("search results", _masked(task, "\n".join(lines))) if lines else "This page has no match."
    if only and kind == "all":
        text += f"\nOnly {only} were searched, as Gitea does not confirm that {task.requester} may read the rest."
    return text, total


def _head(forge: Forge, issue: Details) -> str:
    lines = [
        f"# {headline(issue)}",
        f"Opened by {issue.author.login}, {_day(issue.created_at)}{'. Locked' if issue.is_locked else ''}",
        f"Labels: {_list(issue.label_ids)}",
        f"Assignees: {_list(issue.assignee_ids)}",
    ]
    if issue.is_pull:
        pull = forge.pull(issue.number)
        lines.append(f"From {pull.head.ref} ({pull.head.sha[:12]}) into {pull.base.ref}")
    if issue.assets:
        lines.append(f"Attachments, which this tool does not read: {', '.join(each.name for each in issue.assets)}")
    return "\n".join([*lines, "", MARKER.sub("", issue.body).strip()])


def _remarks(forge: Forge, issue: Details) -> list[str]:
    """Comments and reviews, oldest first."""
    found = [(each.created_at, _comment(each)) for each in forge.comments(issue.number) if not _is_notice(forge, each)]
    found += _reviews(forge, issue.number) if issue.is_pull else []
    return [MARKER.sub("", text).strip() for _, text in sorted(found, key=lambda each: each[0] or forge.now)]


def _reviews(forge: Forge, number: int) -> Iterator[tuple[datetime | None, str]]:
    for review in forge.reviews(number):
        if review.is_submitted:
            by = f"## {(review.user or NOBODY).login}, {_day(review.submitted_at)}, review: {review.state}"
            inline = map(_comment, forge.inline_comments(number, review))
            yield review.submitted_at, "\n\n".join([f"{by}\n{review.body}".strip(), *inline])


def _comment(comment: Comment) -> str:
    by = f"## {comment.author.login}, {_day(comment.created_at)}"
    if comment.path:
        hunk = comment.diff_hunk[-LONGEST_HUNK:]
        hunk = hunk if hunk == comment.diff_hunk else hunk.partition("\n")[2]  # half a key would not be masked
        by = f"#{by}, on {comment.path}, line {comment.position or comment.original_position}\n{hunk}\n"
    return "\n".join([by, comment.body, *(f"Attached, and not read: {each.name}" for each in comment.assets or [])])


def _is_notice(forge: Forge, comment: Comment) -> bool:
    return forge.is_bot(comment.user) and comment.body.startswith("giteabot:")


def _diff(forge: Forge, number: int) -> str:
    try:
        diff, is_whole = issues.start_of_diff(forge, number, DIFF_BYTES)
    except Failure as failure:
        return f"[Gitea did not give the diff: {failure.message}]"
    return diff if is_whole else f"{diff}\n[The diff is longer than {DIFF_BYTES:,} bytes, and the rest is left out.]"


def _cut(text: str) -> list[str]:
    """At the end of a line, where that leaves a page at least half full."""
    pages, start = [], 0
    while start < len(text):
        page = text[start : start + PAGE_BYTES].encode()[:PAGE_BYTES].decode(errors="ignore")
        if start + len(page) < len(text) and (end := page.rfind("\n")) > len(page) // 2:
            page = page[: end + 1]
        pages.append(page)
        start += len(page)
    return pages


def _page_at(length: int, pages: list[str]) -> int:
    """The page on which the first ``length`` characters end."""
    for number, page in enumerate(pages, 1):
        if (length := length - len(page)) <= 0:
            return number
    return len(pages)


def _untrusted(kind: str, text: str) -> str:
    """The tag's name is drawn after the text was written, so no text can close it."""
    tag = f"untrusted-{secrets.token_hex(4)}"
    return f'<{tag} kind="{kind}">\n{text}\n</{tag}>'


def _masked(task: Task, text: str) -> str:
    return mask_keys(storable(text), task.repository.instance.known_secrets)


def _day(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M}" if time else "undated"


def _list(names: dict[str, int]) -> str:
    return ", ".join(names) or "none"
