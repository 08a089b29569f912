"""Correcting a pull request that the bot opened, while keeping whatever people have edited in it."""

import re
from difflib import SequenceMatcher, get_close_matches
from itertools import pairwise

from markdown_it import MarkdownIt

from gitea_agent.effects import records
from gitea_agent.effects.markers import MARKER
from gitea_agent.forge.objects import Pull
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.sanitize import safe_commit_message
from gitea_agent.models import Check, Effect, Repository, Task
from gitea_agent.queue.leases import Lease
from gitea_agent.run import proof
from gitea_agent.run.changes import DRAFT, one_line
from gitea_agent.run.words import safe
from gitea_agent.states import State

_BLOCKS = MarkdownIt("commonmark").enable("table").disable("inline")
#: Gitea's default ways to mark a draft.
_DRAFT_MARK = re.compile(r"(?:(?:WIP:|\[WIP\]) *)?", re.IGNORECASE)


def safe_title(task: Task, title: str) -> str:
    return safe_commit_message(one_line(title), secrets=task.repository.instance.known_secrets)


def last_written(repository: Repository, number: int) -> Effect | None:
    """None for a pull request that the bot did not open."""
    kinds = (Effect.Kind.PULL_REQUEST, Effect.Kind.DESCRIPTION)
    return repository.effects.filter(kind__in=kinds, state=Effect.State.CONFIRMED, remote_id=str(number)).last()


def ask_for(task: Task, *, title: str, words: str) -> None:
    """During a turn, and inside a transaction."""
    row = Task.objects.filter(pk=task.pk, token=task.token_id, state=State.RUNNING)
    if now := row.select_for_update(no_key=True).only("rewording").first():
        row.update(
            rewording=now.rewording | {name: text for name, text in (("title", title), ("words", words)) if text}
        )


def correct(lease: Lease, forge: Forge, number: int, *, title: str, words: str, pushed: str) -> None:
    """Each of the three may be empty. A repeat finds nothing left to change."""
    task, last = lease.task, last_written(lease.task.repository, number)
    if not last or last.task_id == task.pk or not (title or words or pushed):
        return None
    # The last paragraph of an opening is the host's, and names the issue and who asked.
    old = last.body.rpartition("\n\n")[0] if last.kind == Effect.Kind.PULL_REQUEST else last.body
    if not (pull := forge.find_pull(number)):
        return None
    body = re.sub(r"\r\n?", "\n", pull.body)
    # The agent may have copied what is the host's or a person's. That stays anyway, and stays theirs.
    theirs = set(_paragraphs(MARKER.sub("", body))) - set(_paragraphs(old))
    new = safe(task, "\n\n".join(each for each in _paragraphs(words) if each not in theirs)).strip()
    check = proof.of_commit(task, pushed) if pushed else None
    ours = _with_mark(_mark_of(last.title), safe_title(task, title)) if title else last.title
    if check and check.passed and _is_a_draft_for_its_check(task.repository, number):
        ours = ours.removeprefix(DRAFT)
    effect = lease.intend(Effect.Kind.DESCRIPTION, new or old, ours)
    if effect.state != Effect.State.INTENDED:
        return None
    earlier, rest = proof.SECTION.search(body), proof.SECTION.sub("", body, count=1)
    above = proof.section(task, check) if pushed else earlier[0].strip() if earlier else ""
    wanted = {
        "title": _title_for(pull, last.title, effect.title),
        "body": f"{above}\n\n{merged(old, effect.body, rest)}".strip(),
    }
    if title and _bare(wanted["title"]) != _bare(effect.title):
        lease.say("title_kept")
    if fields := {name: value for name, value in wanted.items() if value != getattr(pull, name)}:
        records.begin(effect)
        forge.edit_pull(pull, **fields)
    if words or (title and _bare(wanted["title"]) == _bare(effect.title)):
        lease.say("pull_corrected", url=pull.html_url)
    return records.conclude(effect, Effect.State.CONFIRMED, number, pull.html_url)


def merged(old: str, new: str, present: str) -> str:
    """``present``, with the bot's ``old`` paragraphs replaced by its ``new`` ones.

    A paragraph that a person added or edited stays, and one that they deleted does not come back.
    """
    if old == new:
        return present
    return "\n\n".join(_merged_parts(*map(_paragraphs, (old, new, present))))


def _merged_parts(before: list[str], after: list[str], present: list[str]) -> list[str]:
    reworded = _replacements(before, after, apart_from=present)
    for old, edited in _replacements(before, present, apart_from=after).items():
        new, both = reworded.get(old, old), edited
        if new not in after:  # the bot has dropped it, and the person's version stays as their own
            continue
        if new != old and "\n" in old and not old.startswith(("```", "~~~")):  # such as a list with a box ticked
            both = "\n".join(_merged_parts(*(each.split("\n") for each in (old, new, edited))))
        before, after, present = (
            [both if each == was else each for each in parts]
            for was, parts in ((old, before), (new, after), (edited, present))
        )
    result, place = list(present), None
    for part in after:
        if part in result:
            place = result.index(part) + 1
        elif part not in before:
            if place is None:
                place = next((index for index, each in enumerate(result) if each in before), 0)
            result.insert(place, part)
            place += 1
    return [part for part in result if part in after or part not in before]


def _replacements(before: list[str], after: list[str], *, apart_from: list[str]) -> dict[str, str]:
    """For each part that is gone, the new one in its place: the likest, or else the first that is left."""
    found: dict[str, str] = {}
    for _, start, end, first, last in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        gone = [each for each in before[start:end] if each not in after]
        new = [each for each in after[first:last] if each not in before and each not in apart_from]
        for old in list(gone):
            for likest in get_close_matches(old, new, n=1, cutoff=0.5):
                found[old] = likest
                gone.remove(old)
                new.remove(likest)
        found |= zip(gone, new, strict=False)
    return found


def _paragraphs(text: str) -> list[str]:
    """A list, a table and a code block each count as one."""
    lines = text.split("\n")
    starts = {block.map[0] for block in _BLOCKS.parse(text) if block.level == 0 and block.map}
    parts = ("\n".join(lines[start:end]).rstrip() for start, end in pairwise(sorted({0, *starts, len(lines)})))
    return list(filter(None, parts))


def _title_for(pull: Pull, old: str, new: str) -> str:
    """The words and the draft's mark each stay as they are once a person has changed them."""
    mark = _mark_of(new if _mark_of(pull.title) == _mark_of(old) else pull.title)
    return mark + _bare(new if _bare(pull.title) == _bare(old) else pull.title)


def _is_a_draft_for_its_check(repository: Repository, number: int) -> bool:
    opening = repository.effects.filter(kind=Effect.Kind.PULL_REQUEST, remote_id=str(number))
    last = Check.objects.filter(task__in=opening.exclude(task__proposal=None).values("task")).last()
    return last is not None and not last.passed


def _bare(title: str) -> str:
    return _DRAFT_MARK.sub("", title, count=1)


def _mark_of(title: str) -> str:
    return title.removesuffix(_bare(title))


def _with_mark(mark: str, title: str) -> str:
    return (mark or _mark_of(title)) + _bare(title)
