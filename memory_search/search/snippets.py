"""Hits as people see them, in a terminal or on a page."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from memory_search.client.remote import Hit
from memory_search.events import ROLES, Role
from memory_search.fts.spans import RADIUS, Span, merge_ranges, shift_spans


@dataclass(frozen=True)
class HitGroup:
    session_id: str
    title: str
    time: int
    hits: list[Hit]


@dataclass(frozen=True)
class SnippetView:
    text: str
    spans: list[Span]
    #: Whether there is more text before it, and after it.
    cut: tuple[bool, bool] = (False, False)

    def parts(self) -> Iterator[tuple[str, bool]]:
        """The text in order, each piece with whether it is a match."""
        position = 0
        if self.cut[0]:
            yield "…", False
        for start, end in self.spans:
            yield self.text[position:start], False
            yield self.text[start:end], True
            position = end
        yield self.text[position:] + "…" * self.cut[1], False

    def shorten(self, length: int) -> "SnippetView":
        """At most ``length`` characters, around the stretch that has the most different matches."""
        if len(self.text) <= length:
            return self

        def variety(start: int) -> int:
            return len({self.text[s:e].lower() for s, e in self.spans if start <= s < start + length - RADIUS // 2})

        start = max(0, max((s for s, _ in self.spans[:64]), key=variety, default=0) - min(RADIUS, length // 4))
        cut = (self.cut[0] or start > 0, self.cut[1] or start + length < len(self.text))
        return SnippetView(self.text[start : start + length], shift_spans(self.spans, start, length), cut)


def role_of(hit: Hit) -> Role:
    name = (hit.role or hit.type).lower()
    return next((role for role in ROLES if name.startswith(role)), "other")


def group_hits(hits: Iterable[Hit], *, ranked: bool = False) -> list[HitGroup]:
    """By session, the latest first. Ranked hits are already in their order."""
    sessions: dict[str, list[Hit]] = {}
    for hit in hits:
        sessions.setdefault(hit.session_id, []).append(hit)
    groups = [HitGroup(key, its[0].session_title, max(hit.time for hit in its), its) for key, its in sessions.items()]
    return groups if ranked else sorted(groups, key=lambda group: (-group.time, group.session_id))


def snippet_view(hit: Hit) -> SnippetView:
    """From before the first span to after the last. The hit's own snippet does not say where in the text it is."""
    spans = merge_ranges(shift_spans(merge_ranges(hit.spans), 0, len(hit.text)))
    if not spans:
        return SnippetView(hit.snippet or hit.text[: 2 * RADIUS], [])
    start = max(0, spans[0][0] - RADIUS)
    end = min(len(hit.text), max(spans[0][1] + RADIUS, spans[-1][1]))
    return SnippetView(hit.text[start:end], shift_spans(spans, start, end - start), (start > 0, end < len(hit.text)))
