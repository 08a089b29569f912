import unicodedata
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_search.fts.ranked import MOST_TERMS, extract_terms
from memory_search.fts.spans import build_snippet, compute_spans
from memory_search.fts.tokenizer import CJK_RUN, build_fts_query, fold, tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("查找原因", "查 找 原 因 查找 找原 原因"),
        ("用Python3.13写", "用 写 python 3 13"),
        ("getUserById a.b_c C++", "getuserbyid a b c"),
        ("Go go GO", "go"),
        ("ひらが 한국", "ひ ら が ひら らが 한 국 한국"),
        ("Café ÜBER x² İstanbul", "café über x ² istanbul"),
        ("甲，乙 → done", "甲 乙 done"),
        (' \t"*(^)-:\n', ""),
        ("", ""),
    ],
)
def test_tokens(text, tokens):
    assert sorted(tokenize(text)) == sorted(tokens.split())


@given(st.text(st.sampled_from("aB 9_-.é²Σİ中文の，😀\u0301\0") | st.characters(max_codepoint=0x2FFF, codec="utf-8")))
def test_tokens_are_the_runs_of_letters_and_of_numbers(text):
    def kind(character):
        return "CJK" if CJK_RUN.match(character) else unicodedata.category(character)[0]

    expected = set()
    for name, characters in groupby(fold(text), kind):
        run = "".join(characters)
        if name == "CJK":
            expected |= {*run, *(run[n : n + 2] for n in range(len(run)))}
        elif name in "LN":
            expected.add(run)
    assert sorted(tokenize(text)) == sorted(expected)
    assert len(fold(text)) == len(text)


def test_a_query_is_its_quoted_tokens():
    assert sorted(build_fts_query('NEAR("连接" OR x*)').split()) == ['"near"', '"or"', '"x"', '"接"', '"连"', '"连接"']
    assert build_fts_query(" * ") == ""


def test_spans_count_code_points_and_ignore_case():
    assert compute_spans("😀İ𠮷 Pool pool", "POOL") == [(4, 8), (9, 13)]
    assert compute_spans("aaaaa", "aa") == [(0, 2), (2, 4)]
    assert compute_spans("连接池", "连接 接池") == [(0, 3)]
    assert compute_spans("text", " ") == []


def test_a_snippet_has_spans_of_its_own():
    text = "x" * 300 + "needle" + "y" * 300 + "needle"
    snippet, spans, start, _ = build_snippet(text, compute_spans(text, "needle"))
    assert (start, len(snippet), spans) == (180, 246, [(120, 126)])
    assert build_snippet("a needle", [(2, 8)], radius=1)[:3] == (" needle", [(1, 7)], 1)


@pytest.mark.parametrize(
    "family",
    [
        "fix fixed fixes fixing",
        "retry retries retried retrying",
        "run running runs",
        "duplicate duplicated duplicates duplication",
        "configure configuration configured configurable",
        "cache caching cached",
        "deploy deployment deployed",
        "optimize optimization optimizer",
        "depend dependency dependencies",
    ],
)
def test_a_word_of_a_question_stands_for_all_with_its_stem(family):
    for word in family.split():
        (forms,) = extract_terms(f"how did we {word}?")
        assert set(forms) >= set(family.split())


def test_a_question_keeps_its_telling_words():
    assert extract_terms("我们上次是怎么修复的") == [("修复",)]
    assert [forms[0] for forms in extract_terms("to be")] == ["to", "be"]
    assert len(extract_terms(" ".join(map(str, range(500))))) == MOST_TERMS
