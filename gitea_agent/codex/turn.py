"""The door to Codex: ask for a turn, and get its events."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gitea_agent.codex import config, events
from gitea_agent.codex.session import Message, codex
from gitea_agent.codex.tools import Tools
from gitea_agent.sandbox.grants import Sandbox
from gitea_agent.sandbox.processes import identity_of

#: As session search knows its logs.
NAME = "codex"
#: The keys of a profile's ``extraConfig`` that reach Codex. None of them can widen the sandbox or add a tool.
OPTIONS = (
    *("model_context_window", "model_auto_compact_token_limit", "tool_output_token_limit"),
    *("model_reasoning_summary", "model_verbosity"),
)


@dataclass(frozen=True)
class Request:
    sandbox: Sandbox
    tools: Tools
    instructions: str
    #: Is told whether the thread was resumed.
    compose: Callable[[bool], Message]
    #: The thread to go on with, and the digest of the instructions that it was last given.
    thread_id: str = ""
    thread_instructions: str = ""
    model: str = ""
    effort: str = ""
    options: Mapping[str, object] = field(default_factory=dict)
    process_file: Path | None = None
    endpoint: config.Endpoint | None = None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.instructions.encode()).hexdigest()


def take(request: Request, listen: Callable[[events.Event], None], watch: Callable[[], None]) -> None:
    """``watch`` is called throughout. Either function ends the turn by raising."""
    with (
        request.tools.served(),
        codex(request.sandbox, watch, model=request.model, endpoint=request.endpoint) as session,
    ):
        if request.process_file:
            request.process_file.write_text(identity_of(session.rpc.process.pid))
        session.require_login()
        options = {key: value for key, value in request.options.items() if key in OPTIONS}
        thread = session.open_thread(request.thread_id, request.tools, request.instructions, options=options)
        message = request.compose(thread.resumed)
        if thread.resumed and request.thread_instructions != request.digest:
            session.replace_instructions(thread, request.instructions)
        turn_id = session.start_turn(thread, message, effort=request.effort)
        listen(events.Started(thread, turn_id, partial(session.steer, thread, turn_id)))
        for event in events.follow(session, thread, turn_id, request.tools):
            listen(event)
