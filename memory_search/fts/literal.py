"""Literal search, in two phases: the index finds texts with every token, then each text must hold every piece."""

import time
from collections.abc import Iterator
from itertools import islice

from memory_search.fts.records import BUCKET_SHIFT, Corpus, Doc, Filters
from memory_search.fts.spans import find_spans, split_query
from memory_search.fts.store import Query, Store
from memory_search.fts.tokenizer import CJK_RUN, fold, tokenize
from memory_search.results import SearchResult

FIRST_CANDIDATES = 128
MOST_CANDIDATES = 2048
BUDGET_SECONDS = 0.1
_MOST_SORTED = 16_384


def search(store: Store, corpus: Corpus, query: str, filters: Filters, limit: int) -> SearchResult:
    tokens = tokenize(query)
    if not tokens:
        return SearchResult()
    # A character that is in one of the pairs adds nothing, and its list of documents is the longest.
    paired = set("".join(run for run in CJK_RUN.findall(query) if len(run) > 1))
    needed = [[token] for token in tokens if token not in paired]
    candidates = _newest(store, needed, filters)

    pieces, found = split_query(query), dict[object, tuple[Doc, str]]()
    seen, deadline = 0, None
    while True:
        wanted = max(seen, FIRST_CANDIDATES)
        ids = list(islice(candidates, wanted))
        deadline = deadline or time.monotonic() + BUDGET_SECONDS  # matches that the filters passed over cost nothing
        seen += len(ids)
        for doc in store.docs(ids):
            folded = fold(doc.text)
            if all(piece in folded for piece in pieces):
                key = (doc.origin, doc.type, doc.text) if doc.origin else doc.id
                if key not in found or _age(doc, corpus) < _age(found[key][0], corpus):
                    found[key] = doc, folded
        if len(ids) < wanted or len(found) > limit or seen >= MOST_CANDIDATES or time.monotonic() > deadline:
            break

    newest = sorted(found.values(), key=lambda pair: (-pair[0].time, -pair[0].seq, pair[0].id))[:limit]
    hits = [doc.to_hit(corpus.sessions[doc.slot].session_id, find_spans(text, pieces)) for doc, text in newest]
    return SearchResult(hits=hits, truncated=len(found) > limit or next(candidates, None) is not None)


def _age(doc: Doc, corpus: Corpus) -> tuple[int, int, int]:
    """Of the copies of a message, the original is the earliest, or in the session that ended first."""
    return doc.time, corpus.sessions[doc.slot].last_time, doc.id


def _newest(store: Store, query: Query, filters: Filters) -> Iterator[int]:
    """Matches by time. Ids are in that order only from bucket to bucket, so each bucket is read whole and sorted."""
    held: list[int] = []
    below, count = None, 2 * FIRST_CANDIDATES
    while len(ids := store.matching(query, filters, count, below)) == count:
        held += ids
        below, count = ids[-1], min(2 * count, _MOST_SORTED)
        last = below >> BUCKET_SHIFT
        whole = len(held) if len(held) >= _MOST_SORTED else sum(doc >> BUCKET_SHIFT > last for doc in held)
        yield from store.newest_first(held[:whole])
        del held[:whole]
    yield from store.newest_first(held + ids)
