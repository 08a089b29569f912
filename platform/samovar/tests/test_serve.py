import re
import socket
import stat

import httpx
import pytest

from tests.support.server import Installation, is_alive
from tests.support.waiting import until


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A server as `make run` starts it, from an empty home."""
    samovar = Installation(tmp_path_factory.mktemp("fresh") / "home")
    samovar.greeting = samovar.run("init").stderr
    try:
        yield samovar.start()
    finally:
        samovar.kill()


def test_the_first_admin_signs_in_with_a_generated_password(running):
    password_file = running.home / "first-password"
    assert str(password_file) in running.greeting
    with httpx.Client(base_url=running.url, follow_redirects=True) as browser:
        page = browser.get("/")
        assert page.url.path == "/admin/login/"
        form = {
            "username": "admin",
            "password": password_file.read_text().strip(),
            "csrfmiddlewaretoken": browser.cookies["samovar_csrf"],
            "next": "/admin/",
        }
        assert browser.post(page.url, data=form).url.path == "/admin/"
        assert browser.get(re.search(r'href="(/static/[^"]+\.css)"', page.text)[1]).status_code == 200


def test_the_defaults_are_safe(running):
    assert stat.S_IMODE(running.home.stat().st_mode) == 0o700
    for name in ("secret.key", "first-password"):
        assert stat.S_IMODE((running.home / name).stat().st_mode) == 0o600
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
