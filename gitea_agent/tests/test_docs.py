"""The tables of docs/reference/tasks.md are the code's own."""

from pathlib import Path

import pytest

from gitea_agent import controls
from gitea_agent.messages import failures, notices
from gitea_agent.states import TRANSITIONS

pytestmark = pytest.mark.offline
PAGE = Path(__file__).resolve().parents[2] / "docs/reference/tasks.md"


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def tables():
    verbs = [
        (f"`{name}`", kind.__name__.lower(), controls.DESCRIPTIONS[name])
        for kind in controls.VERBS
        for name in controls.VERBS[kind]
    ]
    moves = [(f"`{old}`", f"`{new}`", when) for old in TRANSITIONS for new, when in TRANSITIONS[old].items()]
    codes = [(f"`{code}`", each.get("retries", 0), " ".join(each["en"])) for code, each in failures.CATALOGUE.items()]
    return {
        "controls": table(["Control", "Applies to", "What it does"], verbs),
        "states": table(["From", "To", "When"], moves),
        "failures": table(["Code", "Retries", "Meaning"], codes),
    }


@pytest.mark.parametrize("name", ["controls", "states", "failures"])
def test_the_table_is_current(name):
    assert PAGE.read_text("utf-8").partition(f"<!-- {name} -->\n")[2].partition("<!-- end -->")[0] == tables()[name]


def test_every_sentence_is_there_in_both_languages():
    for name, entry in [*failures.CATALOGUE.items(), *notices.CATALOGUE.items()]:
        assert entry["en"] and entry["zh"] and entry["en"] != entry["zh"], name
