"""Trying the sandbox and the model for real, as ``doctor`` does."""

import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import httpx
from django.conf import settings
from django.utils import timezone

from gitea_agent.codex import events, home, tools
from gitea_agent.codex.sandbox import Sandbox
from gitea_agent.codex.session import Session, codex
from gitea_agent.failures import Failure
from samovar.core.identity import Binding
from samovar.core.models import Tenant
from samovar.core.outbound import tls_context
from samovar.core.people import find_tenant
from samovar.core.tokens import create_bound_token

TRIAL_SECONDS = 120
PROMPT = "This is a check of your tools. Call capability_ping once, then say what it returned."


@contextmanager
def trial_session() -> Iterator[Session]:
    deadline = time.monotonic() + TRIAL_SECONDS

    def watch() -> None:
        if time.monotonic() > deadline:
            raise Failure("turn_stalled")

    with tempfile.TemporaryDirectory(dir=settings.HOME, prefix="trial-") as folder:
        (files := Path(folder, "files")).mkdir()
        with codex(Sandbox(files, Path(folder, "scratch")), watch) as session:
            yield session


def calls_a_tool(way: str) -> bool:
    """Whether the model, offered one tool in that way, gets a call of it through."""
    token, secret = create_bound_token(
        f"doctor-{uuid.uuid4().hex}",
        ["capability:invoke:capability.ping"],
        tenant_id=find_tenant(Tenant.DEFAULT, create=True).pk,
        binding=Binding(0, 0, 0),
        expires_at=timezone.now() + timedelta(seconds=TRIAL_SECONDS),
    )
    try:
        with trial_session() as session:
            session.require_login()
            offered = tools.hub(secret, way)
            thread = session.open_thread("", offered)
            turn_id = session.start_turn(thread, [{"type": "text", "text": PROMPT}], instructions="Be brief.")
            items = [e.fields for e in events.follow(session, thread, turn_id, offered) if isinstance(e, events.Item)]
    finally:
        token.delete()
    return any(item["type"] in ("mcpToolCall", "dynamicToolCall") and item["status"] == "completed" for item in items)


def gateway_fault() -> str:
    """What Codex's errors do not tell apart: "certificate", "chat_only", or ""."""
    provider = home.provider()
    if not (url := provider.get("base_url")):
        return ""
    key = home.credentials().get(provider.get("env_key", ""))
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with (
        suppress(httpx.HTTPError),
        httpx.Client(base_url=url, headers=headers, verify=tls_context(), timeout=20) as api,
    ):
        try:
            # An empty request costs nothing, and a route that exists refuses it in some other way.
            missing = [
                api.post(route, json={}).status_code in (404, 405, 501) for route in ("responses", "chat/completions")
            ]
        except httpx.ConnectError as error:
            return "certificate" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
        return "chat_only" if missing == [True, False] else ""
    return ""
