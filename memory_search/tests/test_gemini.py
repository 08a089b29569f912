"""Gemini CLI's chats, as releases 0.72.0 and 0.20.0 wrote them against a scripted model."""

import json
import shutil
from pathlib import Path

import pytest

from memory_search.models import Session
from memory_search.readers.logs import open_log
from memory_search.tests.logs import T0, append, iso, write
from memory_search.tests.test_opencode import FIXTURES, follow, problems, read
from memory_search.tests.test_push import ann, sign_in, wire  # noqa: F401 (fixtures)

SAMPLES = FIXTURES / "gemini-cli"
MAIN, SUBAGENT = "1672f37f-c51d-4389-8dbb-6ead8652379c", "1edf1aca-6da4-411f-a0df-fb52d3b7807d"
(LINES,) = SAMPLES.glob("shop/chats/*-1672f37f.jsonl")
(WHOLE,) = SAMPLES.glob("*/chats/*.json")
HEADER = {"sessionId": "s", "projectHash": "h", "startTime": iso(T0)}


def message(name, content, kind="user", **fields):
    return {"id": name, "timestamp": iso(T0), "type": kind, "content": content, **fields}


def test_a_real_chat_has_each_message_once_through_resumes_and_a_compaction():
    facts, events = read(LINES)
    assert (facts.title, facts.cwd) == ("Why does the refund test fail? See @notes.txt", "/home/ann/shop")
    assert (facts.unknown, facts.corrupt) == ({}, 0)
    prompts = [facts.title, "Print the long table", "Now fill the context", "Anything else?", "Is it all done?"]
    assert [text for kind, text in events if kind == "user/message"] == prompts
    assert [kind for kind, _ in events if kind.startswith("tool/")] == [
        "tool/result",
        *["tool/call", "tool/result"] * 5,
    ]
    assert [text for _, text in events].count("Nothing else is left.") == 4
    assert ("compaction/summary", "The refund was made to round to cents.") in events
    assert not [text for _, text in events if "_context>" in text or "Got it" in text]


def test_a_chat_that_is_read_line_by_line_gives_the_same(logs):
    log, cursors, events = logs / "chat.jsonl", {}, []
    for line in LINES.read_bytes().splitlines(keepends=True):
        events += read(append(log, line), cursors)[1]
    assert events == read(LINES)[1]


def test_search_finds_subagents_saved_output_and_older_chats(run):
    run("sessions", "add", SAMPLES)
    assert Session.objects.get(native_id=SUBAGENT).part_of == MAIN
    assert {session.cwd for session in Session.objects.all()} == {"/home/ann/shop"}
    assert open_log(WHOLE).opening.cwd == "/home/ann/shop"  # which only its hash tells
    assert (len(run.hits("row4000")), len(run.hits("退款"))) == (1, 2)
    assert f"cd /home/ann/shop && gemini --resume {MAIN}" in run("sessions", "show", SUBAGENT).out


@pytest.mark.usefixtures("ann")
def test_a_push_sends_both_formats_once(run):
    assert "4 sessions" in run("sessions", "push", SAMPLES, "--all").err
    assert "nothing new" in run("sessions", "push", SAMPLES, "--all").err


def test_a_whole_file_is_followed_through_rewrites_and_its_move_to_lines(run, logs):
    path, messages = logs / "chats" / "session-1.json", [message("1", "zebra one"), message("2", "", "gemini")]

    def save():
        return write(path, json.dumps(HEADER | {"messages": messages}, indent=2).encode())

    run("sessions", "add", save().parent)
    messages[1] |= {"content": "zebra two", "toolCalls": [{"id": "c", "name": "zebra", "result": "zebra three"}]}
    write(path, save().read_bytes()[:-40])
    follow()
    assert "may be half-written" in problems(run)
    messages.append(7)
    save()
    follow()
    assert "message 3: it is not a JSON object" in problems(run)
    write(path.with_suffix(".jsonl"), [HEADER, *messages[:2], message("3", "zebra four"), {"$set": {"summary": "Zoo"}}])
    follow()
    texts = ["zebra one", "zebra two", "zebra", "zebra three", "zebra four"]
    assert sorted((hit["seq"], hit["text"]) for hit in run.hits("zebra")) == list(enumerate(texts))
    assert Session.objects.get().title == "Zoo"


def test_injected_context_is_not_the_users_and_a_repeated_prompt_is(logs):
    records = [
        message("1", "Here is the user's editor context as a JSON object. This is for your information only.\n{}"),
        message("2", [{"text": "Go on"}, {"text": "<hook_context>branch main</hook_context>"}]),
        message("3", [{"text": "Hmm", "thought": True}, {"text": "Do"}, {"text": "ne"}], "gemini"),
        message("4", "System: Please continue."),
        message("5", "Go on"),
        message("6", "User steering update:\n<user_input>\nUse tabs\n</user_input>\nWeigh this."),
        message("7", "Update available", "info"),
        message("8", "No quota", "error"),
        message("9", "", "hologram"),
        {"$rewindTo": "5"},
    ]
    facts, events = read(write(logs / "chat.jsonl", [HEADER, *records]))
    assert [text for _, text in events] == ["Go on", "Done", "Go on", "Use tabs", "error\nNo quota"]
    assert (facts.title, facts.unknown) == ("Go on", {"hologram": 1})


def test_saved_output_is_read_only_from_the_sessions_own_folder(logs):
    home = Path(shutil.copytree(SAMPLES / "shop", logs / "shop"))
    (others,) = home.glob("tool-outputs/*/*")
    call = {"id": "c", "name": "run", "result": f"Output too large. Showing less. For full output see: {others}\nhead"}
    facts, events = read(write(home / "chats" / "a.jsonl", [HEADER, message("1", "", "gemini", toolCalls=[call])]))
    assert (facts.unread, "row4000" in events[-1][1]) == (1, False)
