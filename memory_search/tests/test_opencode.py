"""opencode's database, as release 1.19.5 wrote it against a scripted model, and its older files."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from memory_search.archive import collect
from memory_search.client.push import Pusher
from memory_search.models import Session
from memory_search.readers import opencode_storage
from memory_search.readers.folders import find_logs
from memory_search.readers.logs import open_log
from memory_search.tests.logs import T0, write
from memory_search.tests.test_push import ann, sign_in, wire  # noqa: F401 (fixtures)

FIXTURES = Path(__file__).parents[2] / "fixtures" / "agents"
MAIN, SUBAGENT = "ses_d3a916aa0ffeFZT1aVvQwnotdp", "ses_d3a910b06ffevp9klDRLftNFrc"


class Opencode:
    """Writes as opencode does, and keeps the database open."""

    def __init__(self, home):
        shutil.copytree(FIXTURES / "opencode" / "tool-output", home / "tool-output")
        self.path, self.now = home / "opencode.db", int(time.time() * 1000)
        self.db = sqlite3.connect(self.path, timeout=0, isolation_level=None)
        script = (FIXTURES / "opencode" / "opencode.sql").read_text()
        self.db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; BEGIN; {script} COMMIT;")

    def put(self, table, **row):
        self.now += 1
        row = {"time_created": self.now, "time_updated": self.now} | row
        changes = ", ".join(f"{name} = excluded.{name}" for name in row if name != "time_created")
        names, marks = ", ".join(row), ", ".join("?" * len(row))
        values = [json.dumps(value) if isinstance(value, dict) else value for value in row.values()]
        self.db.execute(f"INSERT INTO {table} ({names}) VALUES ({marks}) ON CONFLICT DO UPDATE SET {changes}", values)

    def session(self, name, title="New session - 2026-05-28T20:26:40.000Z"):
        self.put("session", id=name, project_id="p", slug="s", directory="/home/ann/shop", title=title, version="1")

    def message(self, name, role, session="ses_live", **times):
        self.put("message", id=name, session_id=session, data={"role": role, "time": {"created": self.now, **times}})

    def part(self, message, name, session="ses_live", **data):
        self.put("part", id=name, message_id=message, session_id=session, data=data)

    def prompt(self, name, text, session="ses_live"):
        self.message(name, "user", session)
        self.part(name, f"prt_{name}", session, type="text", text=text)


@pytest.fixture
def opencode(logs):
    tool = Opencode(logs / "opencode")
    with closing(tool.db):
        yield tool


def read(path, cursors=None):
    batches = list(open_log(path).batches({} if cursors is None else cursors))
    return batches[-1].facts, [(event.type, event.text) for batch in batches for event in batch.events]


def follow():
    collect.scan()
    collect.read_logs(60)


def problems(run):
    return " | ".join(" ".join(map(str, problem.values())) for problem in run.status()["problems"])


def test_a_real_database_gives_its_sessions(run, logs, opencode):
    facts, events = read(opencode.path / MAIN)
    assert (facts.title, facts.cwd, facts.unknown, facts.unread) == ("Refund rounding", "/home/ann/shop", {}, 0)
    prompts = [text.strip('"') for kind, text in events if kind == "user/message"]
    assert prompts == ["Why does the refund test fail?", "Print the long table", "Now fill the context"]
    assert ("tool/result", "File not found: /home/ann/shop/missing.py") in events
    assert ("compaction/summary", "The refund was made to round to cents.") in events

    run("sessions", "add", logs)
    assert (Session.objects.count(), run.status()["complete"]) == (3, True)
    assert Session.objects.get(native_id=SUBAGENT).part_of == MAIN
    assert run.texts("退款") == ["The refund now rounds to cents. 退款已修复。"]  # though a fork repeats it
    assert [len(run.hits(word)) for word in ("row4000", "euros", "used up")] == [1, 1, 1]
    assert f"cd /home/ann/shop && opencode --session {MAIN}" in run("sessions", "show", SUBAGENT).out


def test_rows_that_are_updated_in_place_arrive_whole_and_once(run, logs, opencode):
    run("sessions", "add", logs)

    def tool(status, **state):
        opencode.part("m2", "p2", type="tool", tool="bash", callID="c", state={"status": status, **state})

    steps = [
        (lambda: (opencode.session("ses_live"), opencode.message("m1", "user")), []),
        (lambda: opencode.part("m1", "p0", type="text", text="zebra asked"), ["zebra asked"]),
        (lambda: (opencode.message("m2", "assistant"), opencode.part("m2", "p1", type="text", text="zebra ans")), []),
        (lambda: tool("pending", input={}), []),
        (lambda: tool("running", input={"command": "zebra"}, metadata={"output": "ze"}), []),
        (
            lambda: opencode.part("m2", "p1", type="text", text="zebra answered", time={"end": 1}),
            ["zebra answered", "bash\ncommand: zebra"],
        ),
        (lambda: opencode.prompt("m3", "zebra queued"), ["zebra queued"]),
        (lambda: tool("completed", input={"command": "zebra"}, output="zebra ran"), ["zebra ran"]),
        (lambda: opencode.message("m2", "assistant", completed=1), []),
        (lambda: tool("completed", input={"command": "zebra"}, output="zebra pruned"), []),
        (lambda: opencode.db.execute("DELETE FROM message WHERE id IN ('m2', 'm3')"), []),
        (lambda: opencode.prompt("m4", "zebra after an undo"), ["zebra after an undo"]),
    ]
    expected = []
    for step, new in steps:
        step()
        follow()
        expected += new
        assert sorted((hit["seq"], hit["text"]) for hit in run.hits("zebra")) == list(enumerate(expected))
    assert Session.objects.get(native_id="ses_live").title == "zebra asked"
    opencode.session("ses_live", "Renamed")
    follow()
    assert Session.objects.get(native_id="ses_live").title == "Renamed"


def test_a_command_that_was_cut_off_gives_what_it_had_printed(opencode):
    opencode.session("ses_live")
    opencode.message("m1", "assistant")
    opencode.part("m1", "p1", type="tool", tool="bash", state={"status": "running", "metadata": {"output": "so far"}})
    cursors = {}
    assert read(opencode.path / "ses_live", cursors)[1] == [("tool/call", "bash")]
    opencode.message("m2", "assistant")
    assert read(opencode.path / "ses_live", cursors)[1] == [("tool/result", "so far")]


def test_a_change_costs_only_the_new_messages_of_its_session(run, logs, opencode, monkeypatch):
    for number in range(50):
        opencode.session(f"ses_{number}")
        opencode.prompt(f"a{number}", "question", f"ses_{number}")
        opencode.message(f"b{number}", "assistant", f"ses_{number}", completed=1)
    run("sessions", "add", logs)
    fetched, fetch = [], opencode_storage._message_row
    monkeypatch.setattr(opencode_storage, "_message_row", lambda db, name: fetched.append(name) or fetch(db, name))
    opencode.prompt("c7", "zebra", "ses_7")
    collect.scan()
    assert [Path(file.path).name for file in collect.unread()] == ["ses_7"]
    follow()
    assert (fetched, run.texts("zebra")) == (["c7"], ["zebra"])


def test_reading_neither_writes_nor_blocks(run, logs, opencode):
    opencode.session("ses_live")
    for number in range(3):
        opencode.prompt(f"m{number}", "word " * 250_000)
    batches = open_log(opencode.path / "ses_live").batches({})
    next(batches)
    assert opencode.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    opencode.db.execute("BEGIN IMMEDIATE")
    assert sum(len(batch.events) for batch in batches) == 2

    opencode.db.close()
    before = {file: file.stat().st_mtime_ns for file in (opencode.path.parent, *opencode.path.parent.iterdir())}
    assert len([read(Path(file.path)) for file in find_logs(logs, logs / "bot")]) == 4
    assert before == {file: file.stat().st_mtime_ns for file in (opencode.path.parent, *opencode.path.parent.iterdir())}


def lock(opencode):
    opencode.db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; DELETE FROM event_sequence WHERE 0")


def test_a_locked_database_is_named_and_read_once_it_is_free(run, logs, opencode):
    run("sessions", "add", logs)
    opencode.session("ses_live")
    opencode.prompt("m1", "zebra")
    collect.scan()
    lock(opencode)
    collect.read_logs(60)
    follow()
    assert ("locked by another program" in problems(run), run.status()["complete"]) == (True, False)
    assert run.hits("quota")
    opencode.db.close()
    follow()
    assert (run.texts("zebra"), problems(run)) == (["zebra"], "")


def test_damage_is_named_and_the_rest_is_read(run, logs, opencode):
    opencode.session("ses_live")
    opencode.prompt("m1", "zebra before")
    opencode.put("part", id="prt_cut", message_id="m1", session_id="ses_live", data='{"type": "te')
    opencode.put("message", id="msg_cut", session_id="ses_live", data="[]")
    opencode.prompt("m3", "zebra after")
    opencode.part("m3", "p4", type="hologram")
    state = {"status": "completed", "output": "short", "metadata": {"outputPath": str(write(logs / "x", b"private"))}}
    opencode.part("m3", "p5", type="tool", tool="bash", state=state)
    run("sessions", "add", logs)
    opencode.prompt("m5", "zebra later")
    follow()
    assert sorted(run.texts("zebra")) == ["zebra after", "zebra before", "zebra later"]
    assert "2 corrupt records were skipped (prt_cut: it is not valid JSON; msg_cut: it is not a JSON" in problems(run)
    facts, events = read(opencode.path / "ses_live")
    assert (facts.unknown, facts.unread_files) == ({"hologram": 1}, ["x leads out of the session's folder"])
    assert ("tool/result", "short") in events


def test_a_database_that_is_cut_short_is_named_and_the_rest_is_read(run, logs, opencode):
    opencode.session("ses_live")
    opencode.prompt("m1", "long " * 50_000)
    opencode.db.close()
    opencode.path.write_bytes(opencode.path.read_bytes()[:-100_000])
    write(logs / "other" / "opencode.db", b"not a database at all")
    run("sessions", "add", logs)
    assert run.hits("quota")
    for cause in ("the database is cut short", "m1: its page is damaged", "it is not a SQLite database"):
        assert cause in problems(run)


def test_messages_that_hold_their_parts(opencode):
    opencode.session("ses_live")
    state = {"status": "completed", "input": {"command": "ls"}, "content": [{"type": "text", "text": "a.py"}]}
    content = [{"type": "text", "text": "Looking."}, {"type": "tool", "id": "c", "name": "bash", "state": state}]
    rows = {"user": {"text": "List"}, "model-switched": {}, "assistant": {"content": content}}
    for seq, (kind, data) in enumerate((rows | {"compaction": {"summary": "Listed."}}).items()):
        data = data | {"time": {"created": T0, "completed": T0}}
        opencode.put("session_message", id=f"m{seq}", session_id="ses_live", type=kind, seq=seq, data=data)
    facts, events = read(opencode.path / "ses_live")
    assert ([text for _, text in events], facts.unknown) == (
        ["List", "Looking.", "bash\ncommand: ls", "a.py", "Listed."],
        {},
    )


def test_the_files_of_release_1_1_65(run):
    run("sessions", "add", FIXTURES / "opencode-json")
    main, subagent = Session.objects.order_by("part_of")
    assert main.title == '"Why does the refund test fail?"'  # its own is still a placeholder
    assert (main.cwd, subagent.part_of) == ("/home/ann/shop", main.native_id)
    assert (main.event_count, run.status()["complete"]) == (11, True)
    assert run.texts("退款") == ["The refund now rounds to cents. 退款已修复。"]


def test_the_first_layout_of_files(logs):
    call = {"state": "result", "toolCallId": "c", "toolName": "bash", "args": {"command": "ls"}, "result": "a.py"}
    parts = [{"type": "text", "text": "Looking."}, {"type": "tool-invocation", "toolInvocation": call}]
    metadata = {"time": {"created": T0, "completed": T0}, "assistant": {"path": {"cwd": "/home/ann/shop"}}}
    storage = logs / "project" / "shop" / "storage" / "session"
    write(storage / "info" / "ses_1.json", [{"id": "ses_1", "title": "Listing"}])
    write(storage / "message" / "ses_1" / "msg_1.json", [{"role": "assistant", "parts": parts, "metadata": metadata}])
    write(storage / "message" / "ses_1" / "msg_2.json", [{"role": "user", "time": {"created": T0 + 1}}])
    write(storage / "part" / "ses_1" / "msg_2" / "prt_1.json", [{"type": "text", "text": "Thanks"}])
    (file,) = find_logs(logs, logs / "bot")
    facts, events = read(Path(file.path))
    assert (facts.title, open_log(Path(file.path)).opening.cwd) == ("Listing", "/home/ann/shop")
    assert [text for _, text in events] == ["Looking.", "bash\ncommand: ls", "a.py", "Thanks"]


def test_a_session_in_files_goes_on_in_the_database_after_an_upgrade(run, logs, opencode):
    storage = opencode.path.with_name("storage")
    info = {"role": "user", "time": {"created": T0}}
    write(storage / "session" / "p" / "ses_live.json", [{"id": "ses_live", "title": "Old", "time": {"updated": T0}}])
    write(storage / "message" / "ses_live" / "m1.json", [info])
    run("sessions", "add", logs)
    write(storage / "part" / "m1" / "prt_m1.json", [{"type": "text", "text": "zebra one"}])
    follow()
    assert run.texts("zebra") == ["zebra one"]
    opencode.session("ses_live", "New")
    opencode.prompt("m1", "zebra one")
    opencode.prompt("m2", "zebra two")
    follow()
    assert sorted(run.texts("zebra")) == ["zebra one", "zebra two"]
    cursors = {("opencode", "ses_live"): bytes(Session.objects.get(native_id="ses_live").cursor)}
    facts, events = read(storage / "session" / "p" / "ses_live.json", cursors)
    assert (facts.title, events) == ("New", [])


@pytest.mark.usefixtures("ann")
def test_a_push_sends_what_is_new_and_survives_a_lock(run, logs, opencode, monkeypatch):
    assert "3 sessions" in run("sessions", "push", opencode.path, "--all").err
    assert "nothing new" in run("sessions", "push", logs, "--all").err
    opencode.session("ses_live")
    opencode.prompt("m1", "zebra")
    send, watching = Pusher._send, []

    def locked_meanwhile(pusher, *arguments):
        watching.append(pusher)
        lock(opencode)
        send(pusher, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Pusher, "_send", locked_meanwhile)
        assert "locked by another program" in run("sessions", "push", logs, "--all").err
    opencode.db.close()
    assert +watching[0].push([logs]).events == {("opencode", "ses_live"): 1}


def test_naming_a_database_brings_no_removed_session_back(run, opencode):
    run("sessions", "add", opencode.path)
    for name in Session.objects.filter(part_of="").values_list("native_id", flat=True):
        run("sessions", "remove", name)
    run("sessions", "add", opencode.path)
    assert Session.objects.count() == 0
    run("sessions", "add", opencode.path / MAIN)
    assert [session.native_id for session in Session.objects.all()] == [MAIN]
