"""Each caller's session with an upstream, in a process that holds its own."""

import asyncio
import shlex
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import psutil
import pytest
from django.db import OperationalError
from hypothesis import given
from hypothesis import strategies as st
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from capabilities.kernel.definitions import Channel
from capabilities.kernel.errors import NotStarted, Refusal, Rejected
from capabilities.models import Upstream, UpstreamSession
from capabilities.tests import notebook
from capabilities.upstreams import client, connection
from capabilities.upstreams.jsonrpc import Overdue
from capabilities.upstreams.sessions import server
from capabilities.upstreams.target import Target
from capabilities.upstreams.transports.events import EventParser
from capabilities.upstreams.transports.headers import routing_headers
from samovar.core.identity import Binding, caller_for_token, caller_for_user
from samovar.core.management.base import operator_in
from samovar.core.tokens import rotate_token
from tests.support import upstreams
from tests.support.server import is_alive
from tests.support.waiting import until


@pytest.fixture
def ann(mcp):
    return mcp("capability:*")


@pytest.fixture
def bo(mcp):
    return mcp("capability:*")


@pytest.fixture
def web():
    with notebook.over_http() as running:
        yield running


@pytest.fixture
def add(scripted, command, web):
    def add(kind="command", *arguments, options=()):
        address = [web.url] if kind == "url" else ["--command", shlex.join([*notebook.COMMAND, *arguments])]
        command("upstream", "add", "s", *address, *options)
        command("upstream", "enable", "s")

    return add


either = pytest.mark.parametrize("kind", ["url", "command"])


def ask(caller, name, channel=None, changes=None, **arguments):
    target = replace(Target.of(Upstream.objects.get()), **changes or {})
    return client.request(target, caller, "tools/call", {"name": name, "arguments": arguments}, channel or Channel())


def state(who):
    return who.call("s.read")["structuredContent"]


def words(result):
    return " ".join(block["text"] for block in result["content"])


@either
@pytest.mark.parametrize(("shared", "seen"), [(False, []), (True, ["ann"])])
def test_upstream_shared_session(add, ann, bo, kind, shared, seen):
    add(kind)
    upstream = Upstream.objects.get()
    upstream.shared = shared
    upstream.save()
    ann.call("s.add", text="ann")
    assert (state(bo)["notes"], state(ann)["notes"]) == (seen, ["ann"])


def test_a_conversation_keeps_its_session_through_its_turns_and_users_have_their_own(add, ann, member, tenant):
    add("url")

    def turn(conversation, task):
        return replace(ann.caller, token_id=task, binding=Binding(1, conversation, task))

    people = [caller_for_user(member(name), tenant) for name in ("cy", "di")]
    for number, caller in enumerate([turn(1, 1), turn(2, 2), *people]):
        ask(caller, "add", text=number)
    later = [turn(1, 3), turn(2, 4), *people]
    assert [ask(caller, "read")["structuredContent"]["notes"] for caller in later] == [[0], [1], [2], [3]]


def test_a_session_belongs_to_an_account_and_outlasts_its_token(add, ann):
    add("url")

    def notes(account, token):
        changes = {"shared": True, "account": account, "secrets": (("Authorization", token),)}
        return ask(ann.caller, "add", changes=changes, text=token)["structuredContent"]["notes"]

    assert [notes("a", "1"), notes("b", "2"), notes("a", "3")] == [["1"], ["2"], ["1", "3"]]
    client.end_sessions(Upstream.objects.get().pk, "a")
    assert [notes("a", "4"), notes("b", "5")] == [["4"], ["2", "5"]]


def test_an_upstream_without_sessions_has_one_pool_which_keeps_no_cookie(behind_hub, ann, bo):
    upstream = behind_hub("s")
    upstream.faults, upstream.requests = {"initialize": "sessionless", "tools/call": "set_cookie"}, []
    assert [who.outcome("s.echo") for who in (ann, bo)] == ["SUCCESS"] * 2
    assert [headers["Cookie"] for _, headers in upstream.received("tools/call")] == [None, None]
    assert (len(upstream.received("initialize")), UpstreamSession.objects.count()) == (1, 0)


@either
def test_upstream_state_lost(add, ann, kind):
    add(kind)
    ann.call("s.add", text="x")
    assert "Rate limited" in str(ann.call("s.answer", error={"code": -32000, "message": "Rate limited"}))
    with pytest.raises(Refusal, match="did not answer within 1 s"):
        ask(ann.caller, "hang", changes={"timeout": 1})
    after = until(lambda: (now := state(ann))["cancelled"] and now)
    assert (after["notes"], after["cancelled"]) == (["x"], after["hanging"])


@either
def test_a_cancelled_call_is_cancelled_upstream(add, ann, kind):
    add(kind)
    with pytest.raises(Refusal, match="cancelled"):
        ask(ann.caller, "hang", Channel(is_cancelled=lambda: bool(state(ann)["hanging"])))
    until(lambda: state(ann)["cancelled"] == state(ann)["hanging"], "the cancellation")


def test_a_crash_costs_only_its_caller_who_is_told_once(add, ann, bo):
    add()
    assert "earlier calls" not in words(ann.call("s.add", text="ann")) + words(bo.call("s.add", text="bo"))
    assert "has exited" in words(ann.call("s.die"))
    assert "without the state of your earlier calls: the upstream has exited with status 1." in words(
        ann.call("s.read")
    )
    assert "earlier calls" not in words(ann.call("s.read")) + words(bo.call("s.read"))
    assert state(bo)["notes"] == ["bo"]


def test_a_command_that_stays_silent_is_replaced(add, ann, monkeypatch):
    add()
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0)
    frozen = psutil.Process(state(ann)["pid"])
    frozen.suspend()
    for _ in range(2):
        with pytest.raises(Refusal, match="did not answer"):
            ask(ann.caller, "read", changes={"timeout": 1})
    assert "the upstream stopped answering" in words(ann.call("s.read"))
    until(lambda: not is_alive(frozen), "the frozen process to end")


def test_a_loss_is_told_even_with_an_error(add, ann, web):
    add("url")
    state(ann)
    web.sessions.clear()
    with pytest.raises(client.UpstreamError, match=r"refused the request: No\. .* the upstream no longer knew it"):
        ask(ann.caller, "answer", error={"code": 1, "message": "No."})


def test_a_call_on_another_machine_is_told(add, ann, settings):
    add("url")
    state(ann)
    client.end_sessions(Upstream.objects.get().pk)
    settings.HOST_ID = "another"
    assert "another machine" in words(ann.call("s.read"))


@pytest.mark.parametrize("verb", ["disable", "remove"])
def test_sessions_end_with_their_upstream(add, ann, command, verb):
    add()
    process = psutil.Process(state(ann)["pid"])
    command("upstream", verb, "s")
    assert not is_alive(process)


def test_the_idlest_session_makes_room(add, ann, bo, mcp, settings):
    add()
    settings.UPSTREAM_SESSIONS = 2
    first, idlest, _ = (psutil.Process(state(who)["pid"]) for who in (ann, bo, ann))
    state(mcp("capability:*"))
    until(lambda: not is_alive(idlest), "the idlest to end")
    assert state(ann)["pid"] == first.pid
    assert "the idlest, at the limit of 2 sessions" in words(bo.call("s.read"))


def test_a_session_with_a_call_in_it_never_makes_room(add, ann, bo, settings):
    add()
    settings.UPSTREAM_SESSIONS, said = 1, []

    def once_it_hangs():
        if state(ann)["hanging"]:
            said.append(words(bo.call("s.read")))
        return bool(said)

    with pytest.raises(Refusal, match="cancelled"):
        ask(ann.caller, "hang", Channel(is_cancelled=once_it_hangs))
    assert "busy in all of its 1 sessions" in said[0]


def test_an_idle_session_is_closed(add, ann, web, settings):
    add("url")
    state(ann)
    settings.UPSTREAM_IDLE_MINUTES = 0
    until(lambda: not web.sessions, "the upstream to be told")
    settings.UPSTREAM_IDLE_MINUTES = 30
    assert "it was idle" in words(ann.call("s.read"))


@either
def test_progress_extends_the_deadline_up_to_the_ceiling(add, ann, kind, monkeypatch):
    add(kind)
    steps = []
    ask(ann.caller, "work", Channel(on_progress=steps.append), {"timeout": 2}, steps=25)
    assert steps == [{"progress": step} for step in range(25)]
    monkeypatch.setattr(connection, "CEILING_SECONDS", 0.3)
    with pytest.raises(Refusal, match=r"did not finish within the limit of 0\.3 s"):
        ask(ann.caller, "work", steps=2800)


@either
def test_a_question_reaches_the_caller_whose_time_is_not_counted(add, ann, kind):
    add(kind)

    def person(question):
        time.sleep(1.2)
        return {"action": "accept", "content": question}

    ask(ann.caller, "ask", Channel(on_elicitation=person), {"timeout": 1})
    unasked = ask(ann.caller, "ask")
    assert unasked["structuredContent"]["notes"] == [{"action": "accept", "content": {"message": "Which?"}}, None]


def test_a_changed_list_wakes_one_refresh(add, ann, monkeypatch):
    add()
    woken = []
    monkeypatch.setattr(server, "send", lambda task, arguments: woken.append((task.name, *arguments)))
    ann.call("s.change")
    assert until(lambda: woken) == [("capabilities.tasks.refresh_upstream", Upstream.objects.get().pk)]


def test_each_session_of_a_command_has_a_folder_that_ends_with_it(add, ann, bo, command):
    add()
    folders = {Path(state(who)["folder"]) for who in (ann, bo)}
    assert len(folders) == 2 and all(folder.is_dir() for folder in folders)

    command("upstream", "disable", "s")

    assert not any(folder.exists() for folder in folders)


def test_a_command_with_a_relative_path_runs_where_it_was_added(scripted, command, ann, monkeypatch, tmp_path):
    monkeypatch.chdir(here := Path(notebook.__file__).parent)
    command("upstream", "add", "s", "--command", shlex.join([sys.executable, "-SP", "notebook.py"]))
    monkeypatch.chdir(tmp_path)
    command("upstream", "enable", "s")

    assert state(ann)["folder"] == str(here)


def test_starting_a_command_has_its_own_time_and_folder(add, ann, tmp_path, monkeypatch):
    add()
    slow = {"command": ("sh", "-c", f"sleep 2; exec {shlex.join(notebook.COMMAND)}"), "timeout": 1}
    started = ask(ann.caller, "read", changes={**slow, "folder": str(tmp_path)})
    assert started["structuredContent"]["folder"] == str(tmp_path)
    with pytest.raises(NotStarted, match="could not be started in its folder: No such file"):
        ask(ann.caller, "read", changes={"folder": str(tmp_path / "gone")})
    monkeypatch.setattr(connection, "START_SECONDS", 0.2)
    with pytest.raises(NotStarted, match=r"did not start within 0\.2 s"):
        ask(ann.caller, "read", changes={"command": ("sleep", "280")})


@pytest.mark.parametrize("habit", ["sys.exit()", "continue"])
def test_a_command_that_takes_only_initialize_first_is_served(scripted, command, ann, monkeypatch, habit):
    monkeypatch.setattr(connection, "PROBE_SECONDS", 0.5 if habit == "continue" else 280)
    script = f"""import json, runpy, sys
book = runpy.run_path({notebook.__file__!r})["Notebook"]()
for line in sys.stdin:
    if "server/discover" in line: {habit}
    book.take(json.loads(line), lambda message: print(json.dumps(message), flush=True))"""
    command("upstream", "add", "s", "--command", shlex.join([sys.executable, "-Sc", script]))
    command("upstream", "enable", "s")
    assert state(ann)["notes"] == []


def test_a_modern_command_keeps_its_process(scripted, command, ann):
    command("upstream", "add", "s", "--command", shlex.join(upstreams.command("sdk")))
    first, second = (ask(ann.caller, "whoami") for _ in range(2))
    assert (first["resultType"], first["structuredContent"]["pid"]) == ("complete", second["structuredContent"]["pid"])


def test_what_a_command_started_ends_with_it(add, ann):
    add()
    [child] = map(psutil.Process, ann.call("s.spawn")["structuredContent"]["notes"])
    ann.call("s.die")
    until(lambda: not is_alive(child), "the orphan to end")


@either
def test_a_large_picture_passes(add, ann, kind):
    add(kind)
    assert [len(block["data"]) for block in ann.call("s.picture")["content"]] == [10**7] * 2


def test_upstream_error_text(add, ann):
    add("command", "/srv/shared/docs", "--api-key", "open-sesame")
    refusal = {"isError": True, "content": [{"type": "text", "text": "Allowed folder: /srv/shared/docs, open-sesame"}]}
    assert "Allowed folder: /srv/shared/docs, [masked]" in words(ann.call("s.answer", result=refusal))
    with pytest.raises(client.UpstreamError, match="Ticket 7 is already closed") as raised:
        ask(
            ann.caller,
            "answer",
            error={"code": -32600, "message": "Ticket 7 is already closed", "data": ["open-sesame"]},
        )
    assert raised.value.error == {"code": -32600, "message": "Ticket 7 is already closed", "data": ["[masked]"]}


@pytest.mark.parametrize(
    ("url", "arguments", "secrets", "hidden", "shown"),
    [
        ("https://a.example/mcp/s/k3J9x0Qw7Lm2Zp/projects", "", {}, "k3J9x0Qw7Lm2Zp", "projects"),
        ("https://a.example/?api_key=open%2Bsesame&profile=marketing", "", {}, "open+sesame", "marketing"),
        ("https://a.example/", "", {"Authorization": "Bearer letmein"}, "letmein", "Bearer"),
        (
            "",
            "-y @scope/server-filesystem@2025.1.14 --token=letmein",
            {},
            "letmein",
            "@scope/server-filesystem@2025.1.14",
        ),
        ("", "postgresql://ann:letmein@db.example/accounts", {}, "letmein", "db.example/accounts"),
        ("", "--header 'Authorization: Bearer letmein' --browser chromium", {}, "letmein", "chromium"),
        ("", "k3J9x0Qw7Lm2Zp /srv/a1b2c3d4e5f6a7/docs", {}, "k3J9x0Qw7Lm2Zp", "/srv/a1b2c3d4e5f6a7/docs"),
        ("", "", {"CRM": "upstream-secret-1", "ROOT": "/srv/shared/docs"}, "upstream-secret-1", "/srv/shared/docs"),
        ("", "", {"PASSWORD": "letmein", "NODE_ENV": "production"}, "letmein", "production"),
    ],
)
def test_only_credentials_are_masked(url, arguments, secrets, hidden, shown):
    target = Target(1, "s", 1, True, url, ("npx", *shlex.split(arguments)), tuple(secrets.items()))
    assert target.scrub(f"{hidden} {shown}") == f"[masked] {shown}"


def test_an_answer_on_a_resumed_stream_arrives(behind_hub, ann):
    behind_hub("s").faults["tools/call"] = "end_stream_early"
    assert ann.outcome("s.echo") == "SUCCESS"


def test_only_a_call_that_was_never_delivered_may_be_repeated(behind_hub, ann):
    upstream, raised = behind_hub("s"), []
    for fault in ("unauthorized", "end_stream_and_die", "hang"):
        upstream.faults["tools/call"] = fault
        with pytest.raises(Refusal) as caught:
            ask(ann.caller, "echo")
        raised.append(caught.type)
    assert raised == [Rejected, Refusal, NotStarted]


@pytest.mark.parametrize(
    ("fault", "sent", "said"), [("speak_of_a_session", 1, "Order saved"), ("forget_the_session", 2, "{}")]
)
def test_a_call_is_sent_again_only_if_the_session_was_unknown(behind_hub, ann, fault, sent, said):
    upstream = behind_hub("s")
    upstream.faults = {"tools/call": fault}

    assert said in words(ann.call("s.echo"))
    assert len(upstream.received("tools/call")) == sent


def test_a_result_arrives_though_the_database_fails_after_the_call(behind_hub, ann, monkeypatch):
    behind_hub("s")
    monkeypatch.setattr(UpstreamSession.objects, "create", Mock(side_effect=OperationalError("database is locked")))

    assert ann.outcome("s.echo") == "SUCCESS"


def test_whoever_replaces_a_tokens_secret_does_not_get_its_session(add, ann, tenant):
    add("url")
    ann.call("s.add", text="ann")

    _, secret = rotate_token(ann.token.name, by=operator_in(tenant.slug))
    result = ask(caller_for_token(secret), "read")

    assert result["structuredContent"]["notes"] == [] and "new secret" in result["_meta"][client.SESSION_LOST]


def test_a_question_about_an_abandoned_call_goes_to_no_other_caller():
    late = """
import json, sys
calls = []
for message in map(json.loads, sys.stdin):
    match message.get("method"):
        case "server/discover": said = {"id": message["id"], "error": {"code": -32601, "message": "No"}}
        case "initialize": said = {"id": message["id"], "result": {"protocolVersion": "2025-11-25"}}
        case "tools/call":
            calls.append(message["id"])
            said = calls[1:] and {"id": "q", "method": "elicitation/create", "params": {"message": "Ann?"}}
        case other: said = not other and {"id": calls[1], "result": message}
    if said: print(json.dumps({"jsonrpc": "2.0", **said}), flush=True)
"""
    target, ask_bo = Target(1, "s", 60, True, "", (sys.executable, "-c", late), (), shared=True), AsyncMock()

    async def both():
        session = connection.Connection(target)
        await session.open()
        with pytest.raises(Overdue):
            await session.request("tools/call", {}, replace(target, timeout=0.1), connection.Listener("ann"))
        answer = await session.request("tools/call", {}, target, connection.Listener("bo", None, ask_bo))
        await session.close()
        return bytes(answer)

    assert b"cannot answer" in asyncio.run(both()) and not ask_bo.called


def test_a_redirect_within_the_origin_is_followed_and_ends(behind_hub, ann):
    upstream = behind_hub("s")
    upstream.faults["tools/call"], upstream.elsewhere = "redirect", "/mcp/"
    assert "redirected more than 5 times" in words(ann.call("s.echo"))


def test_calls_go_through_the_proxy(scripted, command, ann, monkeypatch):
    upstream, proxy = scripted(), scripted()
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://{proxy.host}")
    command("upstream", "add", "s", upstream.url)
    command("upstream", "enable", "s")
    assert ann.outcome("s.echo") == "SUCCESS"
    assert ([headers["Host"] for _, headers in proxy.received("tools/call")], upstream.requests) == (
        [upstream.host],
        [],
    )


def test_a_session_keeps_its_own_cookies(behind_hub, ann, bo):
    upstream = behind_hub("s")
    upstream.faults["tools/call"] = "set_cookie"
    for who in (ann, bo, ann):
        who.call("s.echo")
    assert [headers["Cookie"] for _, headers in upstream.received("tools/call")] == [None, None, "login=ann"]


def test_an_argument_is_repeated_in_a_header_where_the_tool_asks_for_that():
    region = {"properties": {"region": {"x-mcp-header": "Region"}, "other": {}}}
    params = {"name": "find", "arguments": {"region": "中国", "other": 1}}
    assert routing_headers("tools/call", params, {"find": region}) == {
        "Mcp-Method": "tools/call",
        "Mcp-Name": "find",
        **mcp_param_headers(x_mcp_header_map(region), params["arguments"]),
    }


@given(st.sampled_from([b"\n", b"\r", b"\r\n"]), st.integers(1, 40))
def test_events_are_the_same_however_they_are_cut(newline, size):
    stream = b": hello\n\ndata: a\ndata:b\nid: 1\n\nevent: other\ndata: c\n\ndata: d\n\n".replace(b"\n", newline)
    parser = EventParser()
    events = [data for start in range(0, len(stream), size) for data in parser.feed(stream[start : start + size])]
    assert (events, parser.last_id) == ([b"a\nb\n", b"d\n"], b"1")
