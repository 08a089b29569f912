import subprocess
import sys

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_search.fts import literal
from memory_search.fts.engine import create_search_index, upsert_records_cooperatively
from memory_search.fts.records import DOC_OVERHEAD, SPECIFIED, Filters, IndexRecord
from memory_search.fts.tokenizer import tokenize
from memory_search.tests.logs import T0


def record(seq, text, session="session-a", time=None, type="user/message", surface="current"):
    return IndexRecord(session, seq, type, T0 + seq if time is None else time, surface, text, f"anchor{seq}")


def seqs(index, query, **options):
    return [hit.seq for hit in index.search(query, **options).hits]


def test_upserts_are_idempotent_and_count_what_comes_out_of_order(new_index):
    index = new_index()
    index.upsert_records([record(5, "alpha"), record(9, "alpha")])
    index.upsert_records([record(9, "beta", time=T0 * 2), record(2, "alpha")])
    assert (index.status().indexed_docs, index.session_state("session-a").max_seq) == (3, 9)
    assert (seqs(index, "alpha"), seqs(index, "beta")) == ([5, 2], [9])


def test_a_batch_that_fails_leaves_nothing(new_index):
    index = new_index()
    index.upsert_records([record(0, "alpha")])
    before = index.status()
    with pytest.raises(TypeError), index.batch():
        index.upsert_records([record(0, "beta"), record(1, "beta", "session-b")])
        index.upsert_records([record(2, "beta", time="noon")])
    assert (index.status(), seqs(index, "alpha"), seqs(index, "beta")) == (before, [0], [])


def test_others_see_a_batch_only_once_it_ends_and_after_a_restart(tmp_path):
    writer, reader = create_search_index(tmp_path / "index.db"), create_search_index(tmp_path / "index.db")
    writer.begin_batch()
    writer.upsert_records([record(0, "alpha")])
    assert seqs(reader, "alpha") == []
    writer.end_batch()
    assert seqs(reader, "alpha") == [0]
    writer.close(), reader.close()
    assert seqs(create_search_index(tmp_path / "index.db"), "alpha") == [0]


def test_a_session_without_text_keeps_its_watermark_and_dirt(new_index):
    index = new_index()
    index.upsert_records([record(3, "")])
    index.advance_session_watermark("session-a", 7)
    index.advance_session_watermark("session-a", 4)
    index.mark_session_dirty("session-a")
    state = index.session_state("session-a")
    assert (state.max_seq, state.docs, bool(state.dirty), index.status().building) == (7, 0, True, True)
    index.clear_session_dirty("session-a")
    assert (index.status().building, index.list_session_ids()) == (False, ["session-a"])
    index.remove_session("session-a")
    assert (index.session_state("session-a"), index.list_session_ids()) == (None, [])


@pytest.mark.parametrize("at_once", [None, 1])
def test_a_rebuild_drops_what_is_shadowed(new_index, at_once):
    index = new_index()
    index.upsert_records([record(0, "alpha"), record(7, "alpha"), record(0, "alpha", "session-b", surface="shadowed")])
    again = [record(1, "alpha", surface="log-only"), record(2, "alpha"), record(3, "alpha", surface="shadowed")]
    if at_once:
        upsert_records_cooperatively(index, again, ["session-a"], at_once)
    else:
        index.upsert_records(again, ["session-a"])
    assert (seqs(index, "alpha"), index.session_state("session-a").max_seq) == ([2, 1, 0], 3)
    for surface, expected in {"current": [2], "log-only": [1], "shadowed": [0]}.items():
        assert seqs(index, "alpha", filters=Filters(surface=surface)) == expected


def test_the_budget_drops_the_oldest_and_says_so(new_index):
    index = new_index(max_index_bytes=3 * (DOC_OVERHEAD + 5))
    index.upsert_records([record(seq, "alpha", f"session-{seq % 2}") for seq in range(5)])
    status = index.status()
    assert seqs(index, "alpha") == [4, 3, 2]
    assert (status.pruned_docs, status.coverage_since, status.storage_bytes) == (2, T0 + 2, status.storage_limit_bytes)
    assert index.session_state("session-1").max_seq == 3
    assert (new_index().status().storage_limit_bytes, new_index(max_index_bytes=0).budget) == (2**30, None)


@pytest.mark.parametrize(
    ("kind", "role", "limit"), [("assistant/message", "assistant", 8192), ("turn/end", "other", 4096)]
)
def test_long_text_keeps_its_head_and_tail(new_index, kind, role, limit):
    index = new_index()
    index.upsert_records([record(0, f"head {'x ' * 5000}middle {'x ' * 5000}tail", type=kind)])
    index.upsert_records([record(1, "head tail".ljust(limit), type=kind)])
    whole, cut = index.search("head tail").hits
    assert (len(cut.text), cut.text_truncated, whole.text_truncated, cut.role) == (limit, True, False, role)
    assert (seqs(index, "middle"), index.status().truncated_docs) == ([], 1)


def test_a_hit_is_as_specified(new_index):
    index = new_index()
    index.upsert_records([record(4, "查找 the Pool", "0123456789", type="tool/result")])
    (hit,) = index.search("pool 查找").hits
    assert (hit.session_title, hit.role, hit.anchor_key, hit.match_count) == ("01234567", "tool", "anchor4", 2)
    assert ([hit.text[start:end] for start, end in hit.spans], hit.snippet) == (["查找", "Pool"], hit.text)


TEXTS = ['say "hi" there', "a NEAR b", "C++ rocks", "plain c", "a.b_c", "c b a", "用Python3.13写", "データ 한국어 café"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *[('"hi"', [0]), ('"hi', [0]), ("NEAR", [1]), ("NEAR(a b)", []), ("C++", [2]), ("a.b_c", [4]), ("roc*", [])],
        *[("*", []), ("", []), ("python3.13", [6]), ("用Python3.13", [6]), ("Python3.1", []), ("ータ", [7])],
        *[("국어", [7]), ("CAFÉ", [7]), ("tokens:a", []), ("a OR zzz", []), ("rocks\0", [2])],
    ],
)
def test_a_query_is_text(new_index, query, expected):
    index = new_index()
    index.upsert_records([record(seq, text) for seq, text in enumerate(TEXTS)])
    assert seqs(index, query) == expected
    assert index.search(query, mode="ranked").ok


def test_reordered_pairs_do_not_pass_for_a_phrase(new_index):
    index = new_index()
    index.upsert_records([record(0, "库存数据，据库"), record(1, "数据库")])
    assert seqs(index, "数据库") == [1]


def test_limits_and_truncation_are_honest(new_index):
    index = new_index(reach=SPECIFIED._replace(seconds=3600))
    index.upsert_records([record(0, "a.b"), *(record(n, "b a", f"session-{n % 7}") for n in range(1, 2100))])
    assert (seqs(index, "a"), len(seqs(index, "a", limit=999))) == (list(range(2099, 1999, -1)), 200)
    assert (seqs(index, "a.b"), index.search("a.b").truncated) == ([], True)
    exact = index.search("a", limit=3, filters=Filters(since=T0 + 5, until=T0 + 8))
    assert ([hit.seq for hit in exact.hits], exact.truncated) == ([7, 6, 5], False)
    for filters in (Filters(sessions={"session-a"}), Filters(until=T0 + 2000)):  # filters come before the cap
        assert (seqs(index, "a.b", filters=filters), index.search("a.b", filters=filters).truncated) == ([0], False)
    index.reach = index.reach._replace(seconds=-1)
    assert index.search("a.b", filters=Filters(until=T0 + 2000)).truncated


WORDS = ["pool", "Pool", "a.b", "b", "C++", "连接", "接池", "连接池", "池连", "é", "3.13", "*", "NEAR", '"']
PHRASES = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(["", " "])).map("".join), min_size=1, max_size=4)
RECORDS = st.builds(
    record,
    st.integers(0, 30) | st.just(2**21),
    PHRASES.map("".join),
    st.sampled_from(["one", "two", "three"]),
    st.integers(0, 3).map(lambda n: T0 + n) | st.integers(0, 2 * T0),
    st.sampled_from(["user/message", "tool/call", "todo/write"]),
)


@given(
    st.lists(st.lists(RECORDS, max_size=25), min_size=1, max_size=4),
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=2).map(" ".join),
    st.integers(1, 40),
    st.builds(Filters, st.none() | st.just({"one", "two"}), st.sampled_from([None, None, "tool", "other"])),
)
def test_search_equals_a_plain_scan_or_says_truncated(new_index, monkeypatch, batches, query, limit, filters):
    monkeypatch.setattr(literal, "FIRST_CANDIDATES", 2)  # so that small cases widen their candidates too
    index = new_index(reach=SPECIFIED._replace(seconds=3600))
    for batch in batches:
        index.upsert_records(batch)
    roles = {"user/message": "user", "tool/call": "tool", "todo/write": "other"}
    scanned = [
        (each.time, each.seq, each.session_id)
        for each in {(each.session_id, each.seq): each for batch in batches for each in batch}.values()
        if tokenize(query)
        and set(tokenize(query)) <= set(tokenize(each.text))
        and all(piece in each.text.lower() for piece in query.lower().split())
        and each.session_id in (filters.sessions or [each.session_id])
        and filters.role in (None, roles[each.type])
    ]
    result = index.search(query, limit=limit, filters=filters)
    found = [(hit.time, hit.seq, hit.session_id) for hit in result.hits]
    assert [each[:2] for each in found] == sorted((each[:2] for each in found), reverse=True)
    assert set(found) <= set(scanned)
    assert len(set(found)) == min(limit, len(scanned))
    assert result.truncated == (len(scanned) > limit)


def tables(path):
    return dict(apsw.Connection(str(path)).execute("SELECT name, sql FROM sqlite_schema WHERE type = 'table'"))


COLUMNS = "session_id, seq, type, time, surface, text, anchor_key"


@pytest.mark.parametrize(
    "old",
    [
        f"CREATE VIRTUAL TABLE ftsevents USING fts5({COLUMNS}); PRAGMA user_version = 1; INSERT INTO ftsevents",
        f"CREATE VIRTUAL TABLE ftsevents USING fts5(tokens); CREATE TABLE docs ({COLUMNS}); PRAGMA user_version = 2;"
        "INSERT INTO docs",
    ],
    ids=["v1", "v2"],
)
def test_earlier_schemas_keep_their_text(tmp_path, old):
    apsw.Connection(str(tmp_path / "index.db")).execute(
        f"{old} VALUES ('s', 3, 'user/message', {T0}, 'current', '连接池 leak', 'k');"
        "CREATE TABLE event_keys (session_id, seq);"
        "CREATE TABLE session_state (session_id, max_seq); INSERT INTO session_state VALUES ('s', 9)"
    )
    index = create_search_index(tmp_path / "index.db")
    assert (seqs(index, "连接 leak"), index.session_state("s").max_seq) == ([3], 9)
    now = tables(tmp_path / "index.db")
    assert "event_keys" not in now
    assert "contentless_delete=1, detail=none" in now["ftsevents"]


@pytest.mark.parametrize("version", [2, 3, 4])
def test_any_other_shape_starts_empty(tmp_path, version):
    apsw.Connection(str(tmp_path / "index.db")).execute(f"CREATE TABLE docs (body); PRAGMA user_version = {version}")
    index = create_search_index(tmp_path / "index.db")
    index.upsert_records([record(0, "alpha")])
    assert seqs(index, "alpha") == [0]


def test_without_apsw_the_index_is_degraded_and_nothing_is_kept(tmp_path):
    program = (
        "import sys; sys.modules['apsw'] = None; import django; django.setup();"
        "import memory_search.urls, memory_search.tasks;"
        "from memory_search.fts.engine import create_search_index as create;"
        "print(create('index.db').status().degraded)"
    )
    environment = {"DJANGO_SETTINGS_MODULE": "samovar.settings", "SAMOVAR_HOME": str(tmp_path / "home")}
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment) == b"True\n"
    assert not (tmp_path / "index.db").exists()
