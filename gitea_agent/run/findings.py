"""A finding is known by its file and by the code that it is on, since its words change and its line moves."""

import re
from difflib import SequenceMatcher

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gitea_agent.forge.objects import Comment
from gitea_agent.forge.repository import Forge
from gitea_agent.models import Task
from samovar.core.text import storable

LONGEST_CODE = 300
LONGEST_GIST = 200
#: How alike two lines are if one is a small edit of the other.
_ALIKE = 0.8
_NEIGHBOURS = (-2, -1, 1, 2)
_KEY = re.compile(r"<!-- samovar:finding (\w+) -->")
_SEVERITY = re.compile(r"\A\*\*\w+\*\* · ")


class Anchor(Struct, frozen=True):
    """A line of code. Its neighbours tell it from its twins, which are the file's lines with the same text."""

    code: str
    line: int
    neighbours: list[str] = []
    twins: int = 1

    @classmethod
    def at(cls, lines: list[str], line: int) -> "Anchor":
        code = _line(lines, line)
        return cls(code, line, [_line(lines, line + step) for step in _NEIGHBOURS], lines.count(code))

    def find(self, lines: list[str]) -> int:
        """Its number among those lines, or 0 if it has changed."""

        def fit(line: int) -> int:
            pairs = zip(_NEIGHBOURS, self.neighbours, strict=False)
            return sum(_line(lines, line + step) == text for step, text in pairs)

        found = [number for number, text in enumerate(lines, 1) if text == self.code]
        if len(found) < self.twins:  # the one that is gone may be this one
            found = [line for line in found if fit(line) >= len(_NEIGHBOURS) - 1]
        return max(found, key=lambda line: (fit(line), -abs(line - self.line)), default=0)


class Finding(Struct, frozen=True):
    path: str
    side: str
    anchor: Anchor
    gist: str
    #: In its comment's marker. One without a key is from another review by the bot, and no summary lists it.
    key: str = ""
    severity: str = ""
    #: Its line now, or 0 if its code has changed.
    line: int = 0
    url: str = ""
    #: A person has resolved, answered or deleted its comment.
    is_settled: bool = False

    @property
    def stands(self) -> bool:
        return bool(self.key and self.line and not self.is_settled)

    def is_repeated_by(self, new: "Finding") -> bool:
        if new.path != self.path:
            return False
        if self.line:  # the same words on another line are the same mistake, made again
            return (new.side, new.line) == (self.side, self.line)
        if new.gist.casefold() == self.gist.casefold():
            return True
        return self.is_settled and SequenceMatcher(None, self.anchor.code, new.anchor.code).ratio() >= _ALIKE


class Ledger(Struct, frozen=True):
    """What one automatic review leaves for the next."""

    #: The head that is dealt with, and where it had left its base.
    head: str = ""
    fork: str = ""
    #: A digest of each changed file at that head, for when the commit itself is gone.
    files: list[str] = []
    findings: list[Finding] = []
    #: The last head that a model read, what it said of it, and how many of its findings were dropped for each reason.
    read: str = ""
    words: str = ""
    dropped: dict[str, int] = {}


def ledger_of(task: Task) -> Ledger:
    record = task.repository.review_records.filter(number=task.number).first()
    return msgspec.convert(record.ledger, Ledger) if record else Ledger()


def marker(finding: Finding) -> str:
    return f"<!-- samovar:finding {finding.key} -->"


def plain(code: str) -> str:
    """Indenting a line anew does not make it another."""
    return " ".join(storable(code).split())[:LONGEST_CODE]


def gist_of(body: str) -> str:
    text = " ".join(_SEVERITY.sub("", body.partition("<!-- samovar:")[0]).split())
    return text if len(text) <= LONGEST_GIST else f"{text[:LONGEST_GIST]}…"


def as_on_gitea(forge: Forge, number: int, findings: list[Finding]) -> list[Finding]:
    """With what people have done to each since, and followed by the bot's other comments on lines."""
    reviews = [review for review in forge.reviews(number) if review.is_submitted]
    comments = [(review.id, each) for review in reviews for each in forge.inline_comments(number, review)]
    by_people = [(review, each) for review, each in comments if not forge.is_bot(each.user)]
    known = {each.key: replace(each, is_settled=bool(each.url)) for each in findings if each.key}
    others = []
    for review, comment in comments:
        if not forge.is_bot(comment.user):
            continue
        is_settled = comment.resolver is not None or any(
            _answers(each, comment, in_its_review=other == review) for other, each in by_people
        )
        if (key := _KEY.search(comment.body)) and key[1] in known:
            known[key[1]] = replace(known[key[1]], url=comment.html_url, is_settled=is_settled)
        else:
            anchor = Anchor(_code_under(comment), comment.position or comment.original_position)
            side = "new" if comment.position else "old"
            others.append(Finding(comment.path, side, anchor, gist_of(comment.body), is_settled=is_settled))
    return [*known.values(), *others]


def _answers(reply: Comment, comment: Comment, *, in_its_review: bool) -> bool:
    """Gitea has no ids for threads: it shows the comments on one line together."""
    places = {(each.path, each.position, each.original_position) for each in (reply, comment)}
    return len(places) == 1 and reply.id > comment.id and (in_its_review or _code_under(reply) == _code_under(comment))


def _code_under(comment: Comment) -> str:
    """Gitea cuts the hunk off after the comment's line."""
    return plain(comment.diff_hunk.rstrip("\n").rpartition("\n")[2][1:])


def _line(lines: list[str], number: int) -> str:
    return lines[number - 1] if 0 < number <= len(lines) else ""
