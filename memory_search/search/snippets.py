"""Hits as people see them, in a terminal or on a page."""

from collections.abc import Iterable
from typing import NamedTuple

from memory_search.fts.spans import RADIUS, Snippet, merge_ranges, shift_spans
from memory_search.results import SearchHit


class HitGroup(NamedTuple):
    session_id: str
    title: str
    time: int
    hits: list[SearchHit]


def group_hits(hits: Iterable[SearchHit], *, ranked: bool = False) -> list[HitGroup]:
    """By session, the latest first. Ranked hits are already in their order."""
    sessions: dict[str, list[SearchHit]] = {}
    for hit in hits:
        sessions.setdefault(hit.session_id, []).append(hit)
    groups = [HitGroup(key, its[0].session_title, max(hit.time for hit in its), its) for key, its in sessions.items()]
    return groups if ranked else sorted(groups, key=lambda group: (-group.time, group.session_id))


def snippet_view(hit: SearchHit) -> Snippet:
    """From before the first span to after the last. The hit's own snippet does not say where in the text it is."""
    spans = merge_ranges(shift_spans(merge_ranges(hit.spans), 0, len(hit.text)))
    if not spans:
        return Snippet(hit.snippet or hit.text[: 2 * RADIUS], [])
    return Snippet(hit.text, spans).cut(max(0, spans[0][0] - RADIUS), max(spans[0][1] + RADIUS, spans[-1][1]))
