"""One ``codex app-server`` process: the handshake, the checks before any work, a thread and its turns."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from gitea_agent.codex import home
from gitea_agent.codex.peer import Gone, Json, Peer, Refused
from gitea_agent.codex.sandbox import PROFILE, Sandbox
from gitea_agent.codex.tools import Tools
from gitea_agent.failures import Failure
from samovar import __version__

logger = logging.getLogger(__name__)

OUTPUT_BYTES = 2**20
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_OPTIONAL_CALLS: dict[str, Json] = {
    "experimentalFeature/enablement/set": {"enablement": {}},
    "collaborationMode/list": {},
}


@dataclass(frozen=True)
class Thread:
    id: str
    log: str
    model: str
    resumed: bool


@contextmanager
def codex(sandbox: Sandbox, watch: Callable[[], None] = lambda: None) -> Iterator["Session"]:
    """A session whose sandbox is proven. Codex and its commands have ended when the block has."""
    sandbox.furnish()
    peer = Peer([home.binary(), "app-server", *sandbox.arguments()], home.environment(), settings.CODEX_HOME, watch)
    try:
        session = Session(peer, sandbox)
        session.greet()
        session.prove_sandbox()
        yield session
    except Gone as gone:
        raise Failure("codex_config_invalid" if "config.toml" in str(gone) else "codex_crashed", str(gone)) from None
    except Refused as refusal:
        unusable = "configuration" in str(refusal) or "config.toml" in str(refusal)
        raise Failure("codex_config_invalid" if unusable else "codex_refused", str(refusal)) from None
    except TimeoutError:
        raise Failure("codex_start_timeout") from None
    finally:
        peer.close()


class Session:
    def __init__(self, peer: Peer, sandbox: Sandbox) -> None:
        self.peer = peer
        self.sandbox = sandbox
        self.config: Json = {}

    def call(self, method: str, **params: Any) -> Any:
        return self.peer.call(method, params, settings.START_SECONDS)

    def greet(self) -> None:
        client = {"name": "samovar", "version": __version__}
        self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        self.peer.send(method="initialized")
        for method, params in _OPTIONAL_CALLS.items():
            try:
                self.call(method, **params)
            except Refused:
                logger.info("Codex does not offer %s; going on without it", method)
        # Codex falls back to its defaults, sandbox included, if it cannot use its configuration. This call says so.
        self.config = self.call("config/read")["config"]

    def prove_sandbox(self) -> None:
        private = [str(settings.HOME / "host-id"), str(settings.CODEX_HOME / "installation_id")]
        try:
            status, output = self.run('for file; do test -e "$file" && exit 86; done; echo closed', *private)
        except Refused as refusal:
            raise Failure("sandbox_unavailable", str(refusal)) from None
        if status == 86:
            raise Failure("sandbox_open")
        if status in _KILLED:
            raise Failure("codex_crashed", "its sandbox was killed while it started")
        if status or "closed" not in output:
            raise Failure("sandbox_unavailable", output)

    def require_login(self) -> None:
        variable = home.provider().get("env_key")
        if variable and variable not in home.credentials():
            raise Failure("model_not_signed_in", f"{variable} is not set")
        account = self.call("account/read")
        if account["requiresOpenaiAuth"] and not account["account"]:
            raise Failure("model_not_signed_in")

    def run(self, script: str, *arguments: str, seconds: float = 0) -> tuple[int, str]:
        """A shell script in the sandbox, without a model."""
        params = {
            "command": ["/bin/sh", "-c", f'. "$BASH_ENV"; {script}', "sh", *arguments],
            "cwd": str(self.sandbox.folder),
            "permissionProfile": PROFILE,
            "disableTimeout": True,
            "outputBytesCap": OUTPUT_BYTES,
        }
        done = self.peer.call("command/exec", params, seconds or settings.START_SECONDS)
        return done["exitCode"], done["stdout"] + done["stderr"]

    def open_thread(self, thread_id: str, tools: Tools, *, model: str = "", config: Json | None = None) -> Thread:
        """Resume that thread, or start one if there is none or Codex no longer has it."""
        theirs = {name: {"enabled": False} for name in self.config.get("mcp_servers") or {}}
        # A resumed thread remembers none of this, and would go back to the provider that it began with.
        params = {
            "cwd": str(self.sandbox.folder),
            "approvalPolicy": "never",
            "model": model or self.config.get("model"),
            "modelProvider": self.config.get("model_provider"),
            "config": {**(config or {}), "mcp_servers": {**theirs, **tools.servers}},
        }
        tools.probe(trust_earlier=True)
        try:
            resumed = self._resume(thread_id, params)
            opened = resumed or self.call("thread/start", dynamicTools=tools.functions, **params)
        except (Refused, TimeoutError):
            tools.probe()  # names the cause, if it was the tool server
            raise
        return Thread(opened["thread"]["id"], opened["thread"]["path"], opened["model"], resumed is not None)

    def _resume(self, thread_id: str, params: Json) -> Json | None:
        try:
            return self.call("thread/resume", threadId=thread_id, excludeTurns=True, **params) if thread_id else None
        except Refused as refusal:
            if "MCP" in str(refusal) or "active writer" in str(refusal):
                raise
            logger.info("thread %s is gone; starting a new one", thread_id)
            return None

    def start_turn(self, thread: Thread, items: list[Json], *, instructions: str, effort: str = "") -> str:
        chosen = effort or self.config.get("model_reasoning_effort")
        mode = {"model": thread.model, "reasoning_effort": chosen, "developer_instructions": instructions}
        try:
            started = self.call(
                "turn/start", threadId=thread.id, input=items, collaborationMode={"mode": "default", "settings": mode}
            )
        except Refused:
            logger.info("Codex refuses the collaboration mode; starting a plain turn")
            items = [{"type": "text", "text": instructions}, *items]
            started = self.call("turn/start", threadId=thread.id, input=items, model=thread.model, effort=chosen)
        return started["turn"]["id"]
