"""A question as the terms that ranked search looks for.

The index holds words as they were written. A word is stemmed here instead, into the forms that share its stem,
so ranking costs indexing nothing.
"""

import re
from functools import lru_cache

import Stemmer

from memory_search.fts.tokenizer import CJK_RUN, pairs, tokenize

MOST_TERMS = 48

_ENGLISH_STOP_WORDS = """
    a about again also am an and any are as at be because been before being but by can could d did didn do does doesn
    doing don for from had has have having he her here him his how i if in into is isn it its just ll m me my of on or
    our re s she should so some t than that the their them then there these they this those to us ve was wasn we were
    what when where which while who whom why will with would you your
"""
_STOP_WORDS = frozenset(_ENGLISH_STOP_WORDS.split())
_CHINESE_STOP_WORDS = re.compile(
    "为什么|怎么样|是不是|有没有|什么|怎么|怎样|如何|为何|哪里|哪个|哪些|我们|你们|他们|咱们|这个|那个|一下|一个"
    "|上次|之前|以前|当时|后来|请问|[吗呢吧啊是]|(?<!目)的|了(?!解)"
)
_ENDINGS = """
    s es ed d ing ings e y ies ied er ers ly ely edly ingly ily ion ions ation ations ational ate ates ated ating ator
    ators ment ments ement ements ness iness ful fully al als ally ity ities ility ive ives ively ative able ably
    ability ible ibility le ance ances ancy ence ences ency encies ant ants ent ents ently ize izes ized izing izer
    ization ism ous ously ic ics ical ically ication ications cy
"""
_SUFFIXES = ("", *_ENDINGS.split())


def extract_terms(question: str) -> list[tuple[str, ...]]:
    """The terms, each as the tokens that count for it. Stop words are left out, unless there is nothing else."""
    words = tokenize(CJK_RUN.sub(" ", question))
    runs = CJK_RUN.findall(_CHINESE_STOP_WORDS.sub(" ", question))
    telling = [word for word in words if word not in _STOP_WORDS]
    if not telling and not runs:
        telling, runs = words, CJK_RUN.findall(question)
    stemmer = Stemmer.Stemmer("english")
    terms: dict[str, tuple[str, ...]] = {}
    for word in telling:
        stem = stemmer.stemWord(word)
        terms[stem] = tuple(dict.fromkeys((*terms.get(stem, ()), word, *_forms(stem))))
    grams = [(gram,) for gram in dict.fromkeys(gram for run in runs for gram in pairs(run) or [run])]
    share = max(MOST_TERMS // 2, MOST_TERMS - len(grams))
    return [*list(terms.values())[:share], *grams][:MOST_TERMS]


@lru_cache(maxsize=4096)
def _forms(stem: str) -> tuple[str, ...]:
    if len(stem) < 3 or not stem.isascii() or not stem.isalpha():
        return ()
    roots = (stem, stem[:-1], stem + stem[-1], stem[:-1] + "y")
    guesses = list(dict.fromkeys(root + suffix for root in roots for suffix in _SUFFIXES))
    stems = Stemmer.Stemmer("english").stemWords(guesses)
    return tuple(guess for guess, its_stem in zip(guesses, stems, strict=True) if its_stem == stem)
