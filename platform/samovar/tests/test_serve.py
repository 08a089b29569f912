import json
import select
import socket
import stat
import uuid
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import pytest

from samovar.serve.uploads import LARGEST_BODY, MOST_ARRIVING, MOST_BYTES
from tests.support.chat import ChatServer
from tests.support.server import Installation, is_alive
from tests.support.waiting import free_port, until

WEBHOOK = f"/hooks/gitea/{uuid.UUID(int=0)}/"


@pytest.fixture(scope="module")
def running(installing):
    with installing(SAMOVAR_BODY_SECONDS="3600") as samovar:
        yield samovar.start()


def begin_a_post(samovar, header="Content-Length: 1000", body=b"{", path=WEBHOOK):
    connection = socket.create_connection(("127.0.0.1", samovar.port), timeout=120)
    with suppress(ConnectionError):  # it was turned away meanwhile
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{header}\r\n\r\n".encode() + body)
    return connection


def refusal_on(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.load(response)["errorCode"]


def answered(connections):
    return select.select(connections, [], [], 0)[0]


def test_the_defaults_are_safe(running):
    assert stat.S_IMODE(running.home.stat().st_mode) == 0o700
    assert stat.S_IMODE((running.home / "secret.key").stat().st_mode) == 0o600
    with running.client() as client:
        assert "DEBUG" not in client.get("/no-such-page").text
        assert client.post("/mcp", json={}).status_code == 404
        assert client.get("/api/v1/audit/").status_code == 401
        assert "SAMOVAR_PUBLIC_URL" in client.get("/", headers={"Host": "elsewhere.example"}).text


def test_people_hear_that_the_only_jobs_worker_died(running):
    with ChatServer() as chat:
        running.run("notify", "add", "ops", input=chat.address("wecom"))
        running.child("worker", "jobs").kill()
        until(lambda: running.json("notify", "list")[0]["sentAt"], "the message", every=2)
        running.run("notify", "remove", "ops")
    [text] = chat.texts["wecom"]
    assert text.startswith("[Samovar · default] A worker died\njobs · ") and text.endswith("/admin/t/default/")
    assert chat.TOKEN not in running.log
    until(running.healthy)


@pytest.mark.parametrize("role", [("web",), ("worker", "turns"), ("beat",)])
def test_a_child_that_dies_is_replaced_and_leaves_no_orphan(running, role):
    child = running.child(*role)
    family = [child, *child.children(recursive=True)]
    child.kill()
    until(lambda: (new := running.child(*role)) and new.pid != child.pid, "a replacement")
    until(running.healthy)
    assert not any(map(is_alive, family))


def test_sigterm_stops_every_process(samovar):
    everyone = samovar.start().processes()
    assert len(everyone) >= 5
    samovar.stop()
    assert samovar.process.returncode == 0
    until(lambda: not any(map(is_alive, everyone)), "every process to end")


def test_killing_the_supervisor_alone_ends_the_rest(samovar):
    everyone = samovar.start().processes()
    samovar.process.kill()
    until(lambda: not any(map(is_alive, everyone)), "every process to end")
    assert samovar.start().healthy()


def test_a_port_in_use_is_named(samovar):
    with socket.create_server(("127.0.0.1", samovar.port)):
        done = samovar.run("serve", "--port", samovar.port, check=False)
    assert done.returncode == 1
    assert f"Cannot listen on 127.0.0.1:{samovar.port}: Address already in use" in done.stderr


def test_clients_that_stall_in_a_body_keep_nobody_out(running):
    form = "Content-Length: 1000\r\nContent-Type: application/x-www-form-urlencoded\r\nCookie: samovar_csrf=" + "a" * 32
    kinds = [{}, {"header": "Transfer-Encoding: chunked", "body": b"9\r\n{"}, {"header": form, "path": "/admin/login/"}]
    with ExitStack() as stack, running.client(running.token("admin", "admin")) as client:
        stalled = [stack.enter_context(begin_a_post(running, **kinds[n % 3])) for n in range(MOST_ARRIVING + 50)]
        until(lambda: len(answered(stalled)) == 50, "those beyond the share to be turned away")
        assert {refusal_on(each) for each in answered(stalled)} == {(503, "too_many_bodies")}

        assert client.get("/healthz").status_code == 200
        assert client.post("/api/v1/groups/", json={"name": "whole", "members": []}).status_code == 201
        parts, headers = iter([b'{"name": "chunked",', b' "members": []}']), {"Content-Type": "application/json"}
        assert client.post("/api/v1/groups/", content=parts, headers=headers).json()["name"] == "chunked"


def test_unfinished_bodies_get_only_their_share_of_memory(running):
    header, body = f"Content-Length: {LARGEST_BODY}", bytes(LARGEST_BODY - 1)
    with ExitStack() as stack:
        small = stack.enter_context(begin_a_post(running, "Content-Length: 2"))
        large = [stack.enter_context(begin_a_post(running, header, body)) for _ in range(MOST_BYTES // len(body) + 1)]
        [first] = until(lambda: answered(large), "the largest to be turned away")
        assert refusal_on(first) == (503, "too_many_bodies")

        small.sendall(b"}")
        assert refusal_on(small) == (404, "unknown_webhook")


def test_a_body_that_no_view_would_take_is_refused_unread(running):
    with begin_a_post(running, f"Content-Length: {LARGEST_BODY + 1}") as connection:
        assert refusal_on(connection) == (413, "body_too_large")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_that_is_cut_off_is_not_acted_on(running, chunked):
    token, group = running.token(f"cut-{chunked}", "admin"), b'{"name": "cut", "members": []}'
    length, body = ("Transfer-Encoding: chunked", b"1e\r\n" + group) if chunked else ("Content-Length: 99", group)
    header = f"{length}\r\nContent-Type: application/json\r\nAuthorization: Bearer {token}"
    before = running.log.count("body_cut_off")
    with begin_a_post(running, header, body, "/api/v1/groups/"), running.client(token) as client:
        client.get("/healthz")
    until(lambda: running.log.count("body_cut_off") > before, "the refusal", timeout=30)
    with running.client(token) as client:
        assert "cut" not in [each["name"] for each in client.get("/api/v1/groups/").json()["results"]]


def test_a_body_that_stalls_or_trickles_runs_out_of_time(installing):
    with installing(SAMOVAR_BODY_SECONDS="1") as samovar:
        samovar.start("--role=web", wait=False).wait("web")
        with begin_a_post(samovar) as stalled, begin_a_post(samovar, "Content-Length: 100000") as trickling:
            until(lambda: answered([trickling]) or not trickling.send(b" "), "an answer")
            assert refusal_on(trickling) == refusal_on(stalled) == (408, "body_too_slow")
            assert stalled.recv(1) == b""


@pytest.mark.parametrize("roles", [[], ["--role=web"], ["--role=worker"], ["--role=beat"]])
def test_a_second_server_on_the_home_is_refused(running, roles):
    done = running.run("serve", "--port", free_port(), *roles, check=False)
    assert done.returncode == 1 and f"Samovar is already running on {running.home}" in done.stderr
    assert (running.home / "local-url").read_text() == running.url  # where `gitea connect` points webhooks
    assert running.healthy()


def test_a_second_server_may_add_a_role(samovar):
    samovar.start("--role=web", wait=False).wait("web")
    refused = samovar.run("serve", "--port", free_port(), check=False)
    assert f"{samovar.home}: web at {samovar.url}/.\n" in refused.stderr

    second = Installation(samovar.home).start("--role=worker", "--role=beat", wait=False)
    try:
        samovar.wait()
    finally:
        second.kill()
    assert (samovar.home / "local-url").read_text() == samovar.url


def test_a_bad_setting_is_named(samovar):
    done = samovar.run("doctor", env={"SAMOVAR_PUBLIC_URL": "example.org"}, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "SAMOVAR_PUBLIC_URL is not valid" in done.stderr


@pytest.mark.django_db
def test_healthz_waits_for_the_workers(client):
    response = client.get("/healthz")
    assert (response.status_code, response.json()["waitingFor"]) == (503, ["jobs worker", "turns worker"])
