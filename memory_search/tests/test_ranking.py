from memory_search.fts import ranked
from memory_search.fts.records import IndexRecord
from memory_search.tests import recall
from memory_search.tests.logs import T0

HOUR = 3_600_000


def test_ranked_mode_beats_bm25_over_whole_sessions_in_both_languages():
    ours, baseline = (recall.evaluate(system, seeds=range(3)) for system in (recall.ranked_mode, recall.session_bm25))
    for language in ("en", "zh"):
        assert ours[language][0] > baseline[language][0]
        assert ours[language][1] >= baseline[language][1]


def test_an_old_message_with_all_of_some_common_words_comes_first(new_index, monkeypatch):
    monkeypatch.setattr(ranked, "IDS_PER_QUESTION", 10)
    monkeypatch.setattr(ranked, "LEAST_IDS_PER_TERM", 10)
    texts = ["payment callback duplicated", *["payment page", "callback style", "duplicate import"] * 40]
    index = new_index()
    index.upsert_records(
        IndexRecord(f"session-{n}", 0, "user/message", T0 + n * HOUR, "current", text) for n, text in enumerate(texts)
    )
    result = index.search("duplicate payment callback", mode="ranked", limit=5)
    assert (result.hits[0].session_id, len(result.hits), result.truncated) == ("session-0", 5, True)
