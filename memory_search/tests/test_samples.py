"""Real logs, and dsh's own output for its own. They lie beside the project, in ../shared."""

import json
import re

import pytest

from memory_search.escapes import split_unescaped
from memory_search.events import CONTEXT, SUMMARY
from memory_search.readers.lines import Lines, Position, parse
from memory_search.readers.logs import open_log
from memory_search.tests.conftest import SAMPLES

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples/sessions")
CASES = sorted(SAMPLES.glob("dsh/*.expected.json"))


def expected_of(case):
    expected = json.loads(case.read_bytes())
    for event in expected["events"]:
        event["text"] = re.sub("[\ud800-\udfff]", "\ufffd", event["text"])
    return expected


def as_dsh_types(kind, anchor_key):
    """What the harness said under the user's role has a type of its own here."""
    return "user/message" if kind in (CONTEXT, SUMMARY) and anchor_key else kind


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_dsh_event_is_read_as_dsh_reads_it(case):
    expected = expected_of(case)
    path = case.parent / expected["file"]
    reader = open_log(path).reader
    with path.open("rb") as file:
        events = [event for line in Lines(file, Position()) for event in reader.read(parse(line))]
    assert expected["events"] == [
        {
            "seq": event.seq,
            "type": as_dsh_types(event.type, event.anchor_key),
            "time": event.time,
            "text": event.text,
            "surface": "shadowed" if event.seq in reader.shadowed else event.surface,
            "anchorKey": event.anchor_key,
        }
        for event in events
    ]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_dsh_case_is_archived_and_indexed(run, case):
    expected = expected_of(case)
    run("sessions", "add", case.parent / expected["file"].partition("/")[0])
    shown = run.json("sessions", "show", expected["sessionId"], "--after", 200)
    for event in shown["events"]:
        event["type"], event["text"] = (
            as_dsh_types(event["type"], event["anchorKey"]),
            split_unescaped(event["text"])[0],
        )
    with_text = [event for event in expected["events"] if event["text"]]
    assert [{key: event[key] for key in with_text[0]} for event in shown["events"]] == with_text
    assert [shown["session"][key] for key in ("title", "cwd", "parent")] == [
        expected["title"] or expected["sessionId"][:8],
        expected["cwd"],
        expected["parentSession"] or "",
    ]
    status = run.status()
    assert status["indexedDocs"] == sum(event["surface"] != "shadowed" for event in with_text)
    assert status["complete"] == ("torn" not in case.name)


@pytest.mark.parametrize(
    ("folder", "conversations"), [("claude-code/projects", 1), ("codex-public", 2)], ids=["claude", "codex"]
)
def test_each_real_message_is_found_once_and_nothing_else(run, folder, conversations):
    run("sessions", "add", SAMPLES / folder)
    for once in ("Nginx1.27", "我先看一下错误日志", "upstream_timeout", "不会锁表", "订单超时已定位", "结账更快"):
        assert len(run.hits(once)) == conversations, once
    assert len(run.hits("error.log", "--role", "tool")) >= conversations
    for never in ("上游连接没有复用", "environment_context", "system-reminder", "task-notification", "sandboxing"):
        assert run.hits(never) == [], never
    (subagent, *_) = run.hits("不会锁表")
    parent = run.json("sessions", "show", subagent["sessionId"])["session"]["parent"]
    assert parent in [hit["sessionId"] for hit in run.hits("Nginx1.27")]


def test_all_samples_together(run):
    run("sessions", "add", SAMPLES)
    status = run.status()
    assert (status["unreadableFiles"], status["corruptRecords"]) == (0, 6)
    assert (status["unknownRecords"], status["unreadOutputs"]) == (0, 0)
    assert len(CASES) >= 17
    assert run.hits("401 Unauthorized")[0]["type"] == "turn/end"
    assert run.hits("Nginx1.27", "--tool", "claude")[0]["sessionTitle"] == "排查记录 a"
