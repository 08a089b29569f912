import json
import sqlite3
import subprocess
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_search.events import ARCHIVED_CHARACTERS, UNTRUSTED, Batch
from memory_search.readers import lines
from memory_search.readers.logs import open_log
from memory_search.tests.logs import T0, append, claude, claude_log, codex, codex_log, codex_message, encode, iso, write

EXAMPLES = Path(__file__).parents[2] / "fixtures" / "sessions"


def read(path):
    batches = list(open_log(path).batches({}))
    return [(event.type, event.text) for batch in batches for event in batch.events], batches[-1].facts


def test_claude_code_gives_speech_and_tools_but_no_reasoning_or_boilerplate(logs):
    call = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "echo 你好\nmake", "timeout": 5}}
    output = [{"type": "text", "text": "built\n<system-reminder>be careful</system-reminder>"}, {"type": "image"}]
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "and lint"}}
    records = [
        claude("<ide_selection>x</ide_selection> <system-reminder>y</system-reminder>\nbuild it", gitBranch="fix"),
        claude([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "On it."}, call], "assistant"),
        claude([{"type": "tool_result", "tool_use_id": "t1", "content": output}], toolUseResult="built"),
        queued,
        {"type": "attachment", "attachment": queued["attachment"] | {"commandMode": "bash"}},
        {"type": "api-request-blob", "message": {"content": "a copy"}},
        claude("injected", isMeta=True),
        claude("<local-command-stdout>done</local-command-stdout>"),
        claude(
            "<command-message>review</command-message><command-name>/review</command-name><command-args>7</command-args>"
        ),
    ]
    events, facts = read(write(logs / "a.jsonl", records))
    assert events == [
        ("user/message", "build it"),
        ("assistant/message", "On it."),
        ("tool/call", "Bash\ncommand: echo 你好\nmake\ntimeout: 5"),
        ("tool/result", "built"),
        ("user/message", "and lint"),
        ("user/message", "/review 7"),
    ]
    assert (facts.title, facts.cwd, facts.branch, facts.corrupt) == ("build it", "/home/ann/shop", "fix", 0)


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        ([{"type": "summary", "summary": "of another session", "leafUuid": "elsewhere"}], "first prompt"),
        ([{"type": "summary", "summary": "of this one", "leafUuid": "u1"}], "of this one"),
        ([{"type": "custom-title", "customTitle": "mine"}, {"type": "ai-title", "aiTitle": "the model's"}], "mine"),
    ],
)
def test_claude_code_titles(logs, titles, expected):
    assert read(write(logs / "a.jsonl", [*titles, claude("first prompt", uuid="u1")]))[1].title == expected


def test_a_message_that_a_fork_replays_is_found_once(run, logs):
    original = claude_log(logs, "original", "the shared beginning", "yes")
    write(logs / "fork.jsonl", original.read_bytes() + encode([claude("the fork's own beginning", time=T0 + 9000)]))
    run("sessions", "add", logs)
    assert [hit["sessionId"] for hit in run.hits("beginning")] == ["fork", "original"]
    assert len(run.hits("shared", "--mode", "ranked")) == 1
    run("sessions", "remove", "original")
    assert [hit["sessionId"] for hit in run.hits("shared")] == ["fork"]


def test_codex_without_an_envelope(logs):
    records = [
        {"id": "early", "timestamp": iso(T0), "instructions": None},
        {"record_type": "state"},
        codex_message("<user_instructions>be brief</user_instructions>")["payload"],
        codex_message("list the files")["payload"],
        {"type": "reasoning", "summary": [{"text": "hm"}]},
        {"type": "local_shell_call", "action": {"command": ["ls", "-l"]}},
        {"type": "function_call", "name": "shell", "arguments": '{"cmd": "echo \\u4f60\\nls'},
        {"type": "function_call", "name": "shell", "arguments": '{"cmd": "echo \\u4f60\\nls"}'},
        {"type": "function_call_output", "output": json.dumps({"output": "a.py\nb.py", "metadata": {}})},
    ]
    assert [text for _, text in read(write(logs / "any-name.jsonl", records))[0]] == [
        "list the files",
        "local_shell\nls -l",
        'shell\n{"cmd": "echo \\u4f60\\nls\n[unescaped] ls · echo 你',
        "shell\ncmd: echo 你\nls",
        "a.py\nb.py",
    ]


def test_codex_titles_come_from_the_log_then_its_index_then_its_database(logs):
    log = codex_log(logs / "sessions" / "2026", "t1", "first prompt")
    assert read(log)[1].title == "first prompt"
    with sqlite3.connect(logs / "state_5.sqlite") as database:
        database.executescript("CREATE TABLE threads (id, name, title); INSERT INTO threads VALUES ('t1', NULL, 'db')")
    assert read(log)[1].title == "db"
    write(logs / "session_index.jsonl", [{"id": "t1", "thread_name": "old"}, {"id": "t1", "thread_name": "indexed"}])
    assert read(log)[1].title == "indexed"
    write(log, [codex("event_msg", type="thread_name_updated", thread_name="logged")], "ab")
    assert read(log)[1].title == "logged"


def test_a_working_folder_tells_the_repository(logs, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "clone"], check=True)
    for name, url in {
        "fork": "https://ann:pw@git.example.com/ann/Shop.git",
        "origin": "git@git.example.com:a/b",
    }.items():
        subprocess.run(["git", "-C", tmp_path / "clone", "remote", "add", name, url], check=True)
    log = claude_log(logs, "a", "hello", cwd=str(tmp_path / "clone"))
    assert read(log)[1].remotes == ["git.example.com/a/b", "git.example.com/ann/shop"]


@pytest.mark.parametrize(("filler", "escaped"), [("word ", True), ("中", False), ('"\\', True), ("😀", True)])
def test_a_giant_line_keeps_its_head_and_tail(logs, filler, escaped):
    line = json.dumps(claude(f"head {filler * (5_000_000 // len(filler))} tail"), ensure_ascii=escaped)
    (event,) = next(open_log(write(logs / "a.jsonl", line.encode() + b"\n")).batches({})).events
    assert (len(event.text), event.clipped, event.text[:5], event.text[-5:]) == (
        ARCHIVED_CHARACTERS,
        True,
        "head ",
        " tail",
    )


def test_a_line_past_the_limits_is_named_and_the_rest_is_read(logs, monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_LINE", 300_000)
    deep = b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n"
    events, facts = read(write(logs / "a.jsonl", encode([claude("x" * 400_000)]) + deep + encode([claude("after")])))
    assert (events, facts.corrupt) == ([("user/message", "after")], 2)
    assert facts.problems[0].startswith("line 1: it is longer than")
    assert facts.problems[1] == "line 2: it is nested too deeply"


def test_the_example_logs_are_one_of_each_tool(run):
    run("sessions", "add", EXAMPLES)
    found = [run.hits(query)[0]["tool"] for query in ("幂等键", "queuepool", "Python3.13")]
    assert (found, run.status()["complete"]) == (["claude-code", "codex", "dsh"], True)


def test_metering_colours_and_recalled_text_are_left_out_of_tool_output(logs):
    metered = "Chunk ID: 4a\nWall time: 0.1 seconds\nProcess exited with code {}\nOriginal token count: 1\nOutput:\nls"
    outputs = [
        metered.format(0),
        metered.format(2),
        "\x1b[1;31merror\x1b[0m: no such file",
        json.dumps({"notice": UNTRUSTED, "hits": ["a private thought"]}),
    ]
    log = write(
        logs / "a.jsonl", [codex("response_item", type="function_call_output", output=each) for each in outputs]
    )
    assert [text for _, text in read(log)[0]] == [
        "ls",
        "Process exited with code 2\nls",
        "error: no such file",
        "[recalled text]",
    ]


def test_what_a_script_prints_of_recalled_text_is_left_out(logs):
    exchanges = [
        ("exec", "const r = await tools.mcp__samovar__memory_search({query}); text(r.hits[0].snippet)", "private"),
        ("exec", "text((await (tools.memory_read ?? other)({sessionId})).events[0].text)", "private"),
        ("exec", "const {name} = ALL_TOOLS.find(t => /memory/.test(t.name)); text(await tools[name]({}))", "private"),
        ("exec", "text(await tools.exec_command({cmd: 'ls memory_search'}))", "kept 1"),
        ("exec", "text(load('plan'))", "kept 2"),
        ("exec", "store('found', await tools.memory_search({query}))", "Script running with cell ID 7"),
        ("wait", "cell_id: 7", "private"),
        ("wait", "cell_id: 8", "kept 3"),
        ("exec", "text(load('found').hits[1].snippet)", "private"),
        ("mcp__samovar__memory_read", "", "private, and cut before its notice"),
    ]
    log, cursors, outputs = write(logs / "a.jsonl", []), {}, []
    for number, (name, code, output) in enumerate(exchanges):
        for item in ({"type": "custom_tool_call", "name": name, "input": code}, {"type": "custom_tool_call_output"}):
            append(log, [codex("response_item", call_id=f"c{number}", output=output, **item)])
            events = [event for batch in open_log(log).batches(cursors) for event in batch.events]
        outputs += [event.text for event in events]
    assert outputs == [output if "kept" in output else "[recalled text]" for *_, output in exchanges]


def fields_of(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from fields_of(value[key])


ODD = st.sampled_from([None, True, -1, 1e999, 10**30, "", "\0\ud83d/", "x" * 300, [], [[None]], {}, {"type": []}])


@pytest.mark.parametrize("tool", ["claude-code", "codex", "dsh"])
@given(st.data())
def test_any_field_may_be_of_any_type(logs, tool, data):
    (example,) = (EXAMPLES / tool).rglob("*.jsonl")
    records = [json.loads(line) for line in example.read_bytes().splitlines()]
    for holder, key in data.draw(st.lists(st.sampled_from(list(fields_of(records[1:]))), min_size=3, max_size=8)):
        holder[key] = data.draw(ODD)
    log = write(logs / "a.jsonl", "".join(json.dumps(record) + "\n" for record in records).encode())
    batches = list(open_log(log).batches({}))
    assert msgspec.json.decode(msgspec.json.encode(batches), type=list[Batch]) == batches
