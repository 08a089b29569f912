"""Where a query matches in a text. Offsets count Unicode code points."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memory_search.fts.tokenizer import fold

Span = tuple[int, int]

RADIUS = 120


class Snippet(NamedTuple):
    snippet: str
    spans: list[Span]
    start: int


def split_query(query: str) -> list[str]:
    """The literal pieces that a text must all hold: the query, split at white space."""
    return list(dict.fromkeys(fold(query).replace("\0", " ").split()))


def compute_spans(text: str, query: str) -> list[Span]:
    return find_spans(fold(text), split_query(query))


def find_spans(folded: str, pieces: Sequence[str]) -> list[Span]:
    """Each piece, greedily from the left. Where two pieces overlap, their spans become one."""
    found = []
    for piece in pieces:
        end, length = 0, len(piece)
        while (start := folded.find(piece, end)) >= 0:
            found.append((start, end := start + length))
    if len(pieces) == 1:
        return found
    spans: list[Span] = []
    for start, end in sorted(found):
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def shift_spans(spans: Iterable[Span], base: int, length: int) -> list[Span]:
    shifted = ((max(0, start - base), min(length, end - base)) for start, end in spans)
    return [(start, end) for start, end in shifted if end > start]


def merge_ranges(ranges: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted((min(pair), max(pair)) for pair in ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def window(text: str, spans: Sequence[Span], radius: int = RADIUS) -> tuple[int, int]:
    """``radius`` characters on each side of the first span, and the rest of a span that this would cut."""
    if not spans:
        return 0, min(len(text), 2 * radius)
    start, end = max(0, spans[0][0] - radius), spans[0][1] + radius
    for span in spans:
        if span[0] >= end:
            break
        end = max(end, span[1])
    return start, min(len(text), end)


def build_snippet(text: str, spans: Sequence[Span], radius: int = RADIUS) -> Snippet:
    start, end = window(text, spans, radius)
    return Snippet(text[start:end], shift_spans(spans, start, end - start), start)
