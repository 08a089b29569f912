"""One ``codex app-server`` process: the handshake, the checks before any work, a thread and its turns."""

import base64
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from gitea_agent.codex import catalogue, config, permissions
from gitea_agent.codex.rpc import Json, ProcessExited, RpcError, RpcProcess
from gitea_agent.codex.tools import Tools
from gitea_agent.messages.failures import Failure
from gitea_agent.sandbox import scripts
from gitea_agent.sandbox.grants import Sandbox
from samovar import __version__

logger = logging.getLogger(__name__)

_OPTIONAL_CALLS: dict[str, Json] = {
    "experimentalFeature/enablement/set": {"enablement": {}},
    "collaborationMode/list": {},
}
#: The newer models ignore a collaboration mode's text, so the instructions themselves go another way.
_MODE = "Nobody watches this session. Work on your own, as Samovar's instructions say."
_REPLACED = "Samovar's instructions have changed. These replace all earlier ones.\n\n"


@dataclass(frozen=True)
class Thread:
    id: str
    log: str
    model: str
    resumed: bool


@dataclass(frozen=True)
class Message:
    """What starts a turn, or joins one."""

    texts: Sequence[str]
    images: Sequence[Path] = ()

    @property
    def items(self) -> list[Json]:
        texts = [{"type": "text", "text": text} for text in self.texts]
        return [*texts, *({"type": "localImage", "path": str(path)} for path in self.images)]


@contextmanager
def codex(
    sandbox: Sandbox,
    watch: Callable[[], None] = lambda: None,
    *,
    model: str = "",
    endpoint: config.Endpoint | None = None,
) -> Iterator["Session"]:
    """A session whose sandbox is proven. Codex and its commands have ended when the block has."""
    permissions.furnish(sandbox)
    command = [config.binary(), "app-server", *permissions.arguments(sandbox)]
    command += catalogue.arguments_for(model, endpoint.window if endpoint else None)
    command += endpoint.arguments() if endpoint else []
    rpc = RpcProcess(command, endpoint.environment() if endpoint else config.environment(), settings.CODEX_HOME, watch)
    try:
        session = Session(rpc, sandbox, model, endpoint)
        session.greet()
        session.prove_sandbox()
        yield session
    except ProcessExited as gone:
        raise Failure("codex_config_invalid" if "config.toml" in str(gone) else "codex_crashed", str(gone)) from None
    except RpcError as refusal:
        unusable = "configuration" in str(refusal) or "config.toml" in str(refusal)
        raise Failure("codex_config_invalid" if unusable else "codex_refused", str(refusal)) from None
    except TimeoutError:
        raise Failure("codex_start_timeout") from None
    finally:
        rpc.close()


class Session:
    def __init__(self, rpc: RpcProcess, sandbox: Sandbox, model: str, endpoint: config.Endpoint | None) -> None:
        self.rpc = rpc
        self.endpoint = endpoint
        self.sandbox = sandbox
        self.model = model
        self.config: Json = {}

    def call(self, method: str, **params: Any) -> Any:
        return self.rpc.call(method, params, settings.START_SECONDS)

    def greet(self) -> None:
        client = {"name": "samovar", "version": __version__}
        self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        self.rpc.send(method="initialized")
        for method, params in _OPTIONAL_CALLS.items():
            try:
                self.call(method, **params)
            except RpcError:
                logger.info("Codex does not offer %s; going on without it", method)
        # Codex falls back to its defaults, sandbox included, if it cannot use its configuration. This call says so.
        self.config = self.call("config/read")["config"]

    def prove_sandbox(self) -> None:
        private = [settings.HOME / "host-id", settings.CODEX_HOME / "installation_id"]
        try:
            scripts.prove(self.execute, private, settings.START_SECONDS)
        except RpcError as refusal:
            raise Failure("sandbox_unavailable", shown=str(refusal)) from None

    def require_login(self) -> None:
        if self.endpoint:
            return
        variable = config.provider().get("env_key")
        if variable and variable not in config.credentials():
            raise Failure("model_not_signed_in", f"{variable} is not set")
        account = self.call("account/read")
        if account["requiresOpenaiAuth"] and not account["account"]:
            raise Failure("model_not_signed_in")

    def execute(self, command: list[str], seconds: float, show: scripts.Show) -> int:
        def listen(message: Json) -> None:
            if message.get("method") == "command/exec/outputDelta":
                show(base64.b64decode(message["params"]["deltaBase64"]))

        params = {
            "command": command,
            "cwd": str(self.sandbox.folder),
            "permissionProfile": permissions.PROFILE,
            "processId": "script",
            **dict.fromkeys(("disableTimeout", "disableOutputCap", "streamStdoutStderr"), True),
        }
        return self.rpc.call("command/exec", params, seconds, listen)["exitCode"]

    def open_thread(self, thread_id: str, tools: Tools, instructions: str, *, options: Json | None = None) -> Thread:
        """Resume that thread, or start one if there is none or Codex no longer has it.

        Codex gives the model ``instructions`` on a new thread and after each compaction. See ``replace_instructions``.
        """
        theirs = {name: {"enabled": False} for name in self.config.get("mcp_servers") or {}}
        # A resumed thread remembers none of this but its provider.
        params = {
            "cwd": str(self.sandbox.folder),
            "approvalPolicy": "never",
            "model": self.model or None,
            "modelProvider": self.config.get("model_provider"),
            "developerInstructions": instructions,
            "config": {
                **(options or {}),
                "mcp_servers": {**theirs, **tools.servers},
                "skills.config": self._no_skills(),
            },
        }
        tools.probe(trust_earlier=True)
        try:
            resumed = self._resume(thread_id, params)
            opened = resumed or self.call("thread/start", dynamicTools=tools.functions, **params)
        except (RpcError, TimeoutError):
            tools.probe()  # names the cause, if it was the tool server
            raise
        return Thread(opened["thread"]["id"], opened["thread"]["path"], opened["model"], resumed is not None)

    def _no_skills(self) -> list[Json]:
        """Otherwise "$name" in anyone's comment puts that skill's file before the model, as the user's own words."""
        folders = self.call("skills/list", cwds=[str(self.sandbox.folder)])["data"]
        return [{"path": skill["path"], "enabled": False} for folder in folders for skill in folder["skills"]]

    def _resume(self, thread_id: str, params: Json) -> Json | None:
        try:
            return self.call("thread/resume", threadId=thread_id, excludeTurns=True, **params) if thread_id else None
        except RpcError as refusal:
            if "MCP" in str(refusal) or "active writer" in str(refusal):
                raise
            # The gate can read any history. What it leaves there would be refused by a provider without one.
            if "model provider" in str(refusal) and self.endpoint:
                return self.call("thread/fork", threadId=thread_id, excludeTurns=True, **params)
            logger.info("thread %s cannot be resumed, so a new one starts: %s", thread_id, refusal)
            return None

    def replace_instructions(self, thread: Thread, instructions: str) -> None:
        """A resumed thread has its old ones until it is compacted, which also drops this message."""
        content = [{"type": "input_text", "text": _REPLACED + instructions}]
        message = {"type": "message", "role": "developer", "content": content}
        self.call("thread/inject_items", threadId=thread.id, items=[message])

    def start_turn(self, thread: Thread, message: Message, *, effort: str = "") -> str:
        items = message.items
        chosen = effort or self.config.get("model_reasoning_effort")
        mode = {"model": thread.model, "reasoning_effort": chosen, "developer_instructions": _MODE}
        try:
            started = self.call(
                "turn/start", threadId=thread.id, input=items, collaborationMode={"mode": "default", "settings": mode}
            )
        except RpcError:
            logger.info("Codex refuses the collaboration mode; starting a plain turn")
            started = self.call("turn/start", threadId=thread.id, input=items, model=thread.model, effort=chosen)
        return started["turn"]["id"]

    def steer(self, thread: Thread, turn_id: str, key: str, message: Message) -> None:
        """From any thread. Codex's yes is no proof that the model gets it: only ``events.Heard`` with this key is."""
        about = {"threadId": thread.id, "expectedTurnId": turn_id, "clientUserMessageId": key}
        self.rpc.request("turn/steer", {**about, "input": message.items})
