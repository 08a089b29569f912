import json
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from io import StringIO
from types import SimpleNamespace

import pytest
from django.core.management import call_command
from django.test import Client

from capabilities.kernel import clock as hub_clock
from capabilities.limits import rate
from capabilities.tests.offering import offering
from capabilities.tests.scripted import ScriptedUpstream
from capabilities.upstreams.sessions import link
from samovar.core.identity import caller_for_token
from samovar.core.management.base import operator_in
from samovar.core.models import Token
from samovar.core.tokens import create_token

PREFIX = "io.modelcontextprotocol/"


@pytest.fixture(autouse=True)
def _fresh_rate_limit():
    rate.forget()


@pytest.fixture
def offer():
    """``offer(definition, ...)`` serves more capabilities until the test ends."""
    with ExitStack() as stack:
        yield lambda *definitions: stack.enter_context(offering(*definitions))


class Clock:
    def __init__(self):
        self.now = datetime.now(UTC).replace(microsecond=0)

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock():
    fake = Clock()
    with hub_clock.using(lambda: fake.now):
        yield fake


class Mcp:
    """A client of ``/mcp``, in this process, with a token of its own."""

    def __init__(self, http, token, secret):
        self.http, self.token, self.secret = http, token, secret

    @property
    def caller(self):
        return caller_for_token(self.secret)

    def post(self, body, **headers):
        data = body if isinstance(body, bytes | str) else json.dumps(body)
        headers = {"Authorization": f"Bearer {self.secret}", **{k.replace("_", "-"): v for k, v in headers.items()}}
        return self.http.post("/mcp", data, "application/json", headers={k: v for k, v in headers.items() if v})

    def send(self, method, **params):
        return self.post({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    def modern(self, method, headers=None, **params):
        meta = {f"{PREFIX}protocolVersion": "2026-07-28", f"{PREFIX}clientCapabilities": {}}
        sent = {"MCP_Protocol_Version": "2026-07-28", "Mcp_Method": method, "Mcp_Name": params.get("name")}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta, **params}}
        return self.post(body, **sent | (headers or {}))

    def names(self):
        return [tool["name"] for tool in self.send("tools/list").json()["result"]["tools"]]

    def call(self, name, /, **arguments):
        reply = self.send("tools/call", name=name, arguments=arguments).json()
        return reply.get("result") or reply["error"]

    def outcome(self, name, /, **arguments):
        """SUCCESS, or the error code, however it came."""
        answer = self.call(name, **arguments)
        return (answer.get("_meta") or answer["data"]).get("errorCode", "SUCCESS")


@pytest.fixture
def mcp(db, client, settings):
    """``mcp("capability:*", tenant="other", org="eu")``"""
    settings.MCP_ENABLED = True

    def make(*scopes, tenant="default", **options):
        by = operator_in(tenant, create=True)
        return Mcp(client, *create_token(f"client-{Token.objects.count()}", scopes, by=by, **options))

    return make


@pytest.fixture
def browser(member):
    """``browser("ann", role="admin")`` is signed in to the console."""

    def sign_in(name, **options):
        client = Client()
        client.force_login(member(name, **options))
        return client

    return sign_in


@pytest.fixture
def admin(browser):
    return browser("boss", role="admin")


@pytest.fixture
def eager_commit(monkeypatch):
    """A test's transaction never commits, so what waits for that is done at once."""
    monkeypatch.setattr("django.db.transaction.on_commit", lambda function, *args, **kwargs: function())


@pytest.fixture
def command(db, eager_commit):
    """``command("token", "list")`` runs in this process, and gives ``.out`` and ``.err``."""

    def run(*arguments):
        out, err = StringIO(), StringIO()
        call_command(*map(str, arguments), stdout=out, stderr=err)
        return SimpleNamespace(out=out.getvalue(), err=err.getvalue())

    return run


@pytest.fixture
def scripted(eager_commit):
    """``scripted(tool("a"), ...)`` starts an upstream."""
    with ExitStack() as stack:

        def start(*tools, **options):
            upstream = ScriptedUpstream(*tools, **options)
            stack.callback(upstream.close)
            return upstream

        yield start
        link.end()


@pytest.fixture
def behind_hub(scripted, command):
    """``behind_hub("name", tool("a"), ...)`` starts an upstream, adds it and enables it."""

    def add(name, *tools, options=()):
        upstream = scripted(*tools)
        command("upstream", "add", name, upstream.url, *options)
        command("upstream", "enable", name)
        return upstream

    return add
