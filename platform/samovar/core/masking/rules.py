"""One pass finds every rule's hints, and a rule is tried only where its hint begins.

A rule that fails reads a bounded distance, and what one masks is not read again, so masking takes linear time.
No group is repeated possessively, as Debian 12's Python 3.11.2 gets that wrong.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

MASK = "[masked]"

Span = tuple[int, int]


class Rule(NamedTuple):
    #: In lower case, though they are found in any.
    hints: Iterable[str]
    #: The secret's place, given the text and the hint's.
    find: Callable[[str, int], Span | None]


def matching(hints: Iterable[str], pattern: str, when: Callable[[str], object] = bool) -> Rule:
    """The secret is the group of that name."""
    match = re.compile(pattern, re.ASCII).match

    def find(text: str, at: int) -> Span | None:
        found = match(text, at)
        return found.span("secret") if found and when(found["secret"]) else None

    return Rule(hints, find)


class RuleSet:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            for hint in rule.hints:
                self._rules[hint].append(rule)
        self._latin = [hint for hint in self._rules if hint.isascii()]
        self._latin_finder = BytesAhoCorasick(list(map(str.encode, self._latin)), implementation=Implementation.DFA)
        self._chinese = re.compile("|".join(hint for hint in self._rules if not hint.isascii()) or "(?!)")

    def apply(self, text: str) -> str:
        parts, done = [], 0
        for start, end in sorted(self._secrets(text)):
            if start >= done:
                parts += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*parts, text[done:]]) if parts else text

    def _secrets(self, text: str) -> Iterator[Span]:
        start = end = 0
        for at, hint in self._hints(text):
            for rule in () if start < at < end else self._rules[hint]:
                if span := rule.find(text, at):
                    yield span
                    start, end = span

    def _hints(self, text: str) -> list[tuple[int, str]]:
        letters = text.encode("ascii", "replace").lower()  # a byte for each character, so that the places agree
        found = [(at, self._latin[n]) for n, at, _ in self._latin_finder.find_matches_as_indexes(letters, True)]
        if not text.isascii():
            found += [(each.start(), each[0]) for each in self._chinese.finditer(text)]
        return sorted(found)
