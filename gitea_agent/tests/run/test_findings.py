"""Telling a finding again when its file has changed."""

import pytest

from gitea_agent.run.findings import Anchor, Finding
from gitea_agent.run.review_rules import matcher

pytestmark = pytest.mark.offline


@pytest.mark.parametrize(
    ("now", "line"),
    [("x a b R c d e R f", 4), ("d e R f a b R c d", 7), ("a b S c d e R f", 0), ("a b R c d e S f", 3), ("", 0)],
)
def test_a_line_is_told_from_its_twin(now, line):
    assert Anchor.at(list("abRcdeRf"), 3).find(now.split()) == line


def test_a_small_edit_does_not_bring_back_a_settled_finding():
    new = Finding("a.py", "new", Anchor("fee = price * 0.15", 9), "Other words.", line=9)
    old = {"path": "a.py", "side": "new", "anchor": Anchor("fee = price * 0.1", 3), "gist": "A float."}

    assert Finding(**old, is_settled=True).is_repeated_by(new) and not Finding(**old).is_repeated_by(new)


def test_globs_are_read_as_git_reads_them():
    matches = matcher(["*.lock", "!keep.lock", "docs/**", "!", "bad\\"])

    assert list(filter(matches, ["a/b.lock", "keep.lock", "docs/a/b.md", "src/docs/a"])) == ["a/b.lock", "docs/a/b.md"]
