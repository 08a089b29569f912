from unittest.mock import Mock

import pytest

from memory_search.client.remote import call_remote, normalize_search, normalize_status, role_of
from memory_search.fts.spans import Snippet, merge_ranges, shift_spans
from memory_search.results import SearchHit
from memory_search.search.snippets import group_hits, snippet_view


@pytest.mark.parametrize(
    ("role", "kind", "expected"),
    [
        ("USER", "tool/call", "user"),
        ("", "Assistant/message", "assistant"),
        ("", "tool/x", "tool"),
        ("x", "user", "other"),
    ],
)
def test_role_of(role, kind, expected):
    assert role_of(SearchHit("s", role=role, type=kind)) == expected


def test_groups_go_by_their_latest_hit_and_keep_the_order_within():
    hits = [
        SearchHit("c", seq=1, time=1),
        SearchHit("b", seq=2, time=9),
        SearchHit("c", seq=3, time=5),
        SearchHit("a", seq=4, time=9),
    ]
    assert [(g.session_id, [h.seq for h in g.hits]) for g in group_hits(hits)] == [
        ("a", [4]),
        ("b", [2]),
        ("c", [1, 3]),
    ]
    assert [group.session_id for group in group_hits(hits, ranked=True)] == ["c", "b", "a"]


def test_spans_shift_and_merge():
    assert shift_spans([(0, 5), (8, 12), (14, 30), (30, 40)], 10, 10) == [(0, 2), (4, 10)]
    assert merge_ranges([(9, 7), (0, 2), (2, 4), (8, 12), (20, 21)]) == [(0, 4), (7, 12), (20, 21)]


def test_a_snippet_view_comes_from_the_text_and_reaches_the_last_span():
    text = "x" * 200 + "one" + "y" * 300 + "two" + "z" * 200
    view = snippet_view(SearchHit("s", text=text, snippet="not this", spans=[(200, 203), (503, 506)]))
    assert (view.text, [part for part, match in view.parts() if match]) == (text[80:506], ["one", "two"])
    assert snippet_view(SearchHit("s", text=text, snippet="this")) == Snippet("this", [])


def test_a_shortened_view_shows_the_richest_stretch():
    view = Snippet("one" + " " * 500 + "one two" + " " * 500, [(0, 3), (503, 506), (507, 510)]).shorten(200)
    assert (len(view.text), [part for part, match in view.parts() if match]) == (200, ["one", "two"])


def test_call_remote_dispatches_and_swallows_nothing():
    remote = Mock()
    assert call_remote(remote, "search", {"query": "q"}) is remote.search.return_value
    assert call_remote(remote, "reindex") is remote.reindex.return_value
    call_remote(remote, "setDbPath", {"path": "/p", "more": 1})
    remote.search.assert_called_once_with({"query": "q"})
    remote.set_db_path.assert_called_once_with({"path": "/p"})
    remote.status.side_effect = OSError("down")
    with pytest.raises(OSError, match="down"):
        call_remote(remote, "status")
    with pytest.raises(KeyError):
        call_remote(remote, "drop")


def test_normalize_search():
    spans = [[0, 2], [3], ["a", 1], [5, 4], None]
    raw = [{"sessionId": "s", "text": "body", "anchorKey": None, "spans": spans}, {"sessionId": ""}, 7]
    result = normalize_search({"ok": True, "hits": raw, "truncated": True})
    assert result.hits == [
        SearchHit("s", "s", text="body", snippet="body", spans=[(0, 2)], anchor_key="", match_count=1)
    ]
    failed = normalize_search({"ok": False, "errorCode": "busy"})
    assert (result.truncated, failed.ok, "busy" in failed.error, normalize_search(None).ok) == (
        True,
        False,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("payload", "phase"),
    [
        ({"ok": False, "ready": True}, "error"),
        ({"degraded": True, "building": True, "ready": False}, "degraded"),
        ({"building": True, "ready": True}, "indexing"),
        ({"ready": True}, "ready"),
        ({"ready": False}, "indexing"),
        ({"phase": "Building"}, "indexing"),
        ({"status": "ready"}, "ready"),
        ({}, "unknown"),
        ("nonsense", "unknown"),
    ],
)
def test_normalize_status(payload, phase):
    status = normalize_status(payload)
    assert (status.phase, status.db_path, status.default_db_path) == (phase, None, None)
