import socket
import stat

import pytest

from tests.support.server import is_alive
from tests.support.waiting import until


@pytest.fixture(scope="module")
def running(installing):
    with installing() as samovar:
        yield samovar.start()


def test_the_defaults_are_safe(running):
    assert stat.S_IMODE(running.home.stat().st_mode) == 0o700
    assert stat.S_IMODE((running.home / "secret.key").stat().st_mode) == 0o600
    with running.client() as client:
        assert "DEBUG" not in client.get("/no-such-page").text
        assert client.post("/mcp", json={}).status_code == 404
        assert client.get("/api/v1/audit/").status_code == 401
        assert "SAMOVAR_PUBLIC_URL" in client.get("/", headers={"Host": "elsewhere.example"}).text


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


def test_a_port_in_use_is_named(samovar):
    with socket.create_server(("127.0.0.1", samovar.port)):
        done = samovar.run("serve", "--port", samovar.port, check=False)
    assert done.returncode == 1
    assert f"Cannot listen on 127.0.0.1:{samovar.port}: Address already in use" in done.stderr


def test_a_bad_setting_is_named(samovar):
    done = samovar.run("doctor", env={"SAMOVAR_PUBLIC_URL": "example.org"}, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "SAMOVAR_PUBLIC_URL is not valid" in done.stderr


@pytest.mark.django_db
def test_healthz_waits_for_the_workers(client):
    response = client.get("/healthz")
    assert (response.status_code, response.json()["waitingFor"]) == (503, ["jobs worker", "turns worker"])
