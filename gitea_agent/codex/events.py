"""Following one turn to its end."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings
from django.db import connection

from gitea_agent.codex.peer import Json, Peer, Refused
from gitea_agent.codex.session import Session, Thread
from gitea_agent.codex.tools import Tools
from gitea_agent.failures import Failure

_BY_NAME = {
    "unauthorized": "model_unauthorized",
    "modelNotFound": "model_not_found",
    "contextWindowExceeded": "model_context_exceeded",
    "usageLimitExceeded": "model_rate_limited",
    "rateLimitExceeded": "model_rate_limited",
    "sandboxError": "sandbox_unavailable",
}
_BY_STATUS = {
    None: "model_unreachable",
    401: "model_unauthorized",
    403: "model_unauthorized",
    404: "model_not_found",
    429: "model_rate_limited",
}
#: Nobody is there to say yes.
_DECLINED: dict[str, Json] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "mcpServer/elicitation/request": {"action": "decline"},
}


@dataclass(frozen=True)
class Item:
    """A finished message, command, edit or tool call, as Codex reports it."""

    fields: Json


@dataclass(frozen=True)
class Usage:
    thread_tokens: int


@dataclass(frozen=True)
class Question:
    text: str


def follow(session: Session, thread: Thread, turn_id: str, tools: Tools) -> Iterator[Item | Usage | Question]:
    """A question ends the turn: its answer can take days, and comes as a new one."""
    peer, asked = session.peer, False
    while True:
        try:
            message = peer.receive(settings.STALL_SECONDS)
        except TimeoutError:
            raise Failure("turn_stalled") from None
        method, params = message.get("method"), message.get("params") or {}
        if method == "item/completed":
            yield Item(params["item"])
        elif method == "thread/tokenUsage/updated":
            yield Usage(params["tokenUsage"]["total"]["totalTokens"])
        elif method == "turn/completed" and params["turn"]["id"] == turn_id:
            if params["turn"]["status"] != "completed" and not asked:
                raise failure_of(params["turn"].get("error") or {})
            return
        elif method == "item/tool/call":
            # Apart, so that an abort or a deadline need not wait for a slow tool.
            threading.Thread(target=_serve, args=[peer, tools, message], daemon=True).start()
        elif method == "item/tool/requestUserInput":
            asked = True
            yield Question("\n\n".join(map(_worded, params["questions"])))
            with suppress(Refused):
                session.call("turn/interrupt", threadId=thread.id, turnId=turn_id)
        elif method in _DECLINED:
            peer.send(id=message["id"], result=_DECLINED[method])
        elif method and "id" in message:
            peer.send(id=message["id"], error={"code": -32601, "message": "Samovar does not offer this."})


def _serve(peer: Peer, tools: Tools, request: Json) -> None:
    try:
        peer.send(id=request["id"], result=tools.call(request["params"]["tool"], request["params"]["arguments"]))
    finally:
        connection.close()


def failure_of(error: Json) -> Failure:
    detail = " ".join(filter(None, [error.get("message"), error.get("additionalDetails")]))
    info = error.get("codexErrorInfo")
    if isinstance(info, dict):
        status = next((each.get("httpStatusCode") for each in info.values() if isinstance(each, dict)), None)
        return Failure(_BY_STATUS.get(status, "model_error"), detail)
    return Failure(_BY_NAME.get(str(info), "model_error"), detail)


def _worded(question: Json) -> str:
    options = [f"- **{each['label']}**: {each['description']}" for each in question.get("options") or []]
    return "\n\n".join(filter(None, [question["question"], "\n".join(options)]))
