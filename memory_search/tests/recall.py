"""The evaluation of ranked search on fixtures/recall, beside BM25 over whole sessions."""

import random
from collections import defaultdict
from pathlib import Path

import apsw

from memory_search.fts.engine import create_search_index
from memory_search.fts.ranked import extract_terms
from memory_search.fts.records import IndexRecord
from memory_search.fts.tokenizer import CJK_RUN, pairs, word_text

FOLDER = Path(__file__).parents[2] / "fixtures" / "recall"
TYPES = {"U": "user/message", "A": "assistant/message", "T": "tool/result"}


def _sections(name):
    sections = defaultdict(list)
    for line in (FOLDER / name).read_text("utf-8").splitlines():
        kind, _, text = line.partition(" ")
        if kind == "==":
            lines = sections[text]
        elif kind in ("Q", *TYPES):
            lines.append((kind, text))
    return sections


def deal(seed):
    """Sessions of very different lengths, as real ones are: each subject amid up to 40 chores."""
    rng, chores = random.Random(seed), _sections("chores.txt")
    sessions, questions = {}, []
    for name, lines in _sections("sessions.txt").items():
        language = "en" if name.isascii() else "zh"
        before, after = (rng.sample(chores[language], rng.choice([0, 2, 5, 10, 20])) for _ in range(2))
        sessions[name] = [*before, *(line for line in lines if line[0] != "Q"), *after]
        questions += [(language, text, name) for kind, text in lines if kind == "Q"]
    return sessions, questions


def ranked_mode(sessions):
    index = create_search_index(":memory:")
    index.upsert_records(
        IndexRecord(name, seq, TYPES[kind], 1000 * seq, "current", text)
        for name, lines in sessions.items()
        for seq, (kind, text) in enumerate(lines)
    )
    return lambda question: list(
        dict.fromkeys(h.session_id for h in index.search(question, mode="ranked", limit=30).hits)
    )


def _words(text):
    return [*word_text(text).split(), *(pair for run in CJK_RUN.findall(text) for pair in pairs(run) or [run])]


def session_bm25(sessions, words_of=_words):
    """FTS5's own BM25, with Porter stemming and OR. Chinese is split into pairs, as it is for ranked mode."""
    database = apsw.Connection(":memory:")
    database.execute("CREATE VIRTUAL TABLE s USING fts5(name UNINDEXED, text, tokenize='porter ascii')")
    rows = [(name, " ".join(_words(" ".join(text for _, text in lines)))) for name, lines in sessions.items()]
    database.executemany("INSERT INTO s VALUES (?, ?)", rows)
    query = "SELECT name FROM s WHERE s MATCH ? ORDER BY rank"
    return lambda question: [name for (name,) in database.execute(query, [" OR ".join(words_of(question))])]


def session_bm25_without_stop_words(sessions):
    return session_bm25(sessions, lambda question: [forms[0] for forms in extract_terms(question)])


def evaluate(system, seeds):
    """hit@1 and hit@5, by language and in all, over the deals of ``seeds``."""
    places = defaultdict(list)
    for seed in seeds:
        sessions, questions = deal(seed)
        ask = system(sessions)
        for language, question, name in questions:
            found = ask(question)
            for group in (language, "all"):
                places[group].append(found.index(name) if name in found else len(sessions))
    return {group: [sum(place < k for place in its) / len(its) for k in (1, 5)] for group, its in places.items()}
