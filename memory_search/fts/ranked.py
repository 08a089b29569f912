"""Ranked search: the best sessions first, each with its best few messages.

A session's rank is its own score plus its best message's, each scaled to the top result. Any retriever that gives
both kinds of score can join ``RETRIEVERS``, and is scaled and added in the same way.
"""

from collections import Counter, defaultdict
from collections.abc import Callable

from memory_search.fts import bm25
from memory_search.fts.bm25 import Evidence
from memory_search.fts.corpus import Corpus
from memory_search.fts.records import Doc, Filters, Matches, SearchHit
from memory_search.fts.spans import Span, merge_ranges
from memory_search.fts.store import Store
from memory_search.fts.tokenizer import fold

HITS_PER_SESSION = 3

Retriever = Callable[[Store, Corpus, str, Filters, int], Evidence]
RETRIEVERS: list[Retriever] = [bm25.retrieve]


def search(store: Store, corpus: Corpus, question: str, filters: Filters, limit: int) -> Matches:
    found = [retrieve(store, corpus, question, filters, limit) for retrieve in RETRIEVERS]
    sessions, messages = defaultdict[int, float](float), defaultdict[Doc, float](float)
    for evidence in found:
        top = max(evidence.sessions.values(), default=0) or 1
        for slot, score in evidence.sessions.items():
            sessions[slot] += score / top
        top = max(evidence.messages.values(), default=0) or 1
        for doc, score in evidence.messages.items():
            messages[doc] += score / top

    best: dict[int, list[Doc]] = defaultdict(list)
    for doc in sorted(messages, key=lambda doc: (-messages[doc], -doc.time, doc.id)):
        best[doc.slot].append(doc)
    rank = {slot: sessions[slot] + messages[docs[0]] for slot, docs in best.items()}

    hits: list[SearchHit] = []
    shown, counts = set[object](), Counter[int]()
    for slot in sorted(best, key=lambda slot: -rank[slot]):
        for doc in best[slot]:
            copy = (doc.origin or slot, doc.text)
            if copy in shown or counts[slot] == HITS_PER_SESSION:
                continue
            if len(hits) == limit:
                return Matches(hits, True)
            shown.add(copy)
            counts[slot] += 1
            spans = _spans(doc.text, {word for evidence in found for word in evidence.words.get(doc.id, ())})
            hits.append(SearchHit.of(doc, corpus.sessions[slot].session_id, spans, round(rank[slot], 4)))
    return Matches(hits, any(evidence.partial for evidence in found))


def _spans(text: str, words: set[str]) -> list[Span]:
    folded, spans = fold(text), []
    for word in words:
        kind = str.isdigit if word.isdigit() else _is_latin_letter
        start = -1
        while (start := folded.find(word, start + 1)) >= 0:
            end = start + len(word)
            if not word.isascii() or not (kind(folded[start - 1 : start]) or kind(folded[end : end + 1])):
                spans.append((start, end))
    return merge_ranges(spans)


def _is_latin_letter(character: str) -> bool:
    return "a" <= character <= "z"
