"""A caller's calls reach one session from every process of a real server."""

import json
import shlex
import stat
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from capabilities.tests import notebook
from tests.support.server import is_alive
from tests.support.waiting import until

ADDRESS = ["--command", shlex.join(notebook.COMMAND)]


@pytest.fixture(scope="module", params=[1, 2], ids=["one web worker", "two web workers"])
def hub(installing, request):
    with installing() as samovar, notebook.over_http() as web:
        samovar.start("--mcp", "--web-workers", str(request.param), wait=False)
        samovar.rest = samovar.client(samovar.token("operator", "operator"))
        samovar.wait()
        for name, address in {"url": {"url": web.url}, "command": {"command": ADDRESS[1]}}.items():
            post(samovar, f"upstreams/{post(samovar, 'upstreams', name=name, **address)['id']}/enable")
        yield samovar


def post(hub, path, **body):
    return hub.rest.post(f"/api/v1/{path}/", json=body).raise_for_status().json()


def token(hub, name):
    return post(hub, "tokens", name=name, scopes=["capability:*"])["secret"]


def message(name, arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def call(hub, secret, name, **arguments):
    """Over a new connection, which any web worker may take."""
    headers = {"Authorization": f"Bearer {secret}", "Connection": "close"}
    return hub.rest.post("/mcp", json=message(name, arguments), headers=headers).json()["result"]


@contextmanager
def stdio(samovar, secret):
    environment, pipe = {**samovar.env, "SAMOVAR_TOKEN": secret}, subprocess.PIPE
    with psutil.Popen([samovar.executable, "mcp", "stdio"], env=environment, stdin=pipe, stdout=pipe) as process:

        def call(name, **arguments):
            process.stdin.write(json.dumps(message(name, arguments)).encode() + b"\n")
            process.stdin.flush()
            return next(reply for reply in map(json.loads, process.stdout) if "id" in reply)["result"]

        yield call, process


def family(result):
    found = result["structuredContent"]
    return [psutil.Process(pid) for pid in (found["pid"], *found["notes"])]


def test_two_callers_stay_apart_over_http_and_stdio(hub):
    secrets = {name: token(hub, name) for name in ("ann", "bo")}
    for who, secret in secrets.items():
        with stdio(hub, secret) as (call_on_stdio, _):
            for name in ("url", "command"):
                call(hub, secret, f"{name}.add", text=f"{who} on HTTP")
                call_on_stdio(f"{name}.add", text=f"{who} on stdio")
    for who, secret in secrets.items():
        for name in ["url", "command"] * 10:
            result = call(hub, secret, f"{name}.read")
            assert result["structuredContent"]["notes"] == [f"{who} on HTTP", f"{who} on stdio"]
            assert "earlier calls" not in str(result)
    assert stat.S_IMODE((hub.home / "run").stat().st_mode) == 0o700


def test_no_command_outlives_the_process_that_held_it_and_the_caller_is_told(hub):
    secret = token(hub, "cy")
    started = family(call(hub, secret, "command.spawn"))
    hub.child("upstreams").kill()
    until(lambda: not any(map(is_alive, started)), "the command and its child to end")
    assert "Samovar was restarted" in str(call(hub, secret, "command.read")["content"])


def test_without_a_server_a_process_holds_its_own_sessions_until_it_ends(samovar):
    samovar.run("upstream", "add", "s", *ADDRESS)
    samovar.run("upstream", "enable", "s")
    secret = samovar.token("ann", "capability:*")
    for killed in (False, True):
        with stdio(samovar, secret) as (call_on_stdio, process):
            result = call_on_stdio("s.spawn")
            assert ("earlier calls" in str(result["content"])) == killed
            started = family(result)
            assert started == family(call_on_stdio("s.read"))
            if killed:
                process.kill()
        until(lambda started=started: not any(map(is_alive, started)), "the command and its child to end")
