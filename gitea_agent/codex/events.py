"""Following one turn to its end."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from django.conf import settings
from django.db import connection

from gitea_agent.codex.errors import failure_of
from gitea_agent.codex.rpc import Json, RpcError, RpcProcess
from gitea_agent.codex.session import Message, Session, Thread
from gitea_agent.codex.tools import Tools
from gitea_agent.messages.failures import Failure

_ACTIONS = ("commandExecution", "fileChange", "mcpToolCall", "dynamicToolCall")
_REFUSED_DOMAIN = re.compile(
    r'Network access to "([\w.:-]{1,253})" was blocked|"status":"blocked","host":"([\w.:-]{1,253})"'
)
#: Nobody is there to say yes.
_DECLINED: dict[str, Json] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "mcpServer/elicitation/request": {"action": "decline"},
}


#: Adds a message to the turn, under a key.
Steer = Callable[[str, Message], None]


@dataclass(frozen=True)
class Started:
    thread: Thread
    turn_id: str
    steer: Steer


@dataclass(frozen=True)
class Heard:
    """The message with this key is in the thread, so whatever the model does from here on, it has read it."""

    key: str
    #: The final message that the model had given just before, if any.
    answer: str


@dataclass(frozen=True)
class PlanStep:
    text: str
    is_done: bool = False
    is_current: bool = False


@dataclass(frozen=True)
class Plan:
    steps: list[PlanStep]


@dataclass(frozen=True)
class Action:
    """A message, command, edit or tool call, once it has finished or the turn has."""

    kind: Literal["message", "command", "edit", "tool"]
    title: str = ""
    text: str = ""
    failed: bool = False

    @property
    def refused_domains(self) -> list[str]:
        return [one or other for one, other in _REFUSED_DOMAIN.findall(self.text)] if self.kind == "command" else []


@dataclass(frozen=True)
class Usage:
    """Of one request to the model. ``prompt`` includes the two after it."""

    prompt: int
    cached: int
    cache_write: int
    output: int
    #: The model seems to have ended its turn with this one.
    has_answered: bool = False


@dataclass(frozen=True)
class Question:
    text: str


@dataclass(frozen=True)
class Answer:
    """The message with which the model ended its turn."""

    text: str
    #: False if a further message reached the model after it.
    is_latest: bool = True


Event = Started | Heard | Plan | Action | Usage | Question | Answer


def follow(session: Session, thread: Thread, turn_id: str, tools: Tools) -> Iterator[Event]:
    """A question ends the turn: its answer can take days, and comes as a new one."""
    rpc, asked, answer, earlier_answer = session.rpc, False, "", ""
    running: dict[str, Json] = {}
    total: Json = {}

    def ask(text: str) -> Question:
        nonlocal asked
        asked = True
        with suppress(RpcError):
            session.call("turn/interrupt", threadId=thread.id, turnId=turn_id)
        return Question(text)

    while True:
        try:
            message = rpc.receive(settings.STALL_SECONDS)
        except TimeoutError:
            if session.endpoint and session.endpoint.is_busy():
                continue
            raise Failure("turn_stalled") from None
        method, params = message.get("method"), message.get("params") or {}
        if method == "item/started" and params["item"]["type"] in _ACTIONS:
            running[params["item"]["id"]] = params["item"]
            answer = ""  # the model was only saying what it would do next
        elif method == "item/completed":
            item = params["item"]
            running.pop(item["id"], None)
            yield from _actions([item])
            if item.get("questions"):  # by request_user_input_async, which does not wait for an answer
                yield ask(item["text"])
            elif item["type"] == "userMessage" and item.get("clientId"):
                yield Heard(item["clientId"], answer)
                answer, earlier_answer = "", answer or earlier_answer
            elif item["type"] == "agentMessage" and item.get("phase") != "commentary" and not item.get("delivery"):
                answer = f"{answer}\n\n{item['text']}" if answer and item.get("phase") else item["text"]
        elif method == "turn/plan/updated":
            steps = [(each["step"], each["status"]) for each in params["plan"]]
            yield Plan([PlanStep(text, status == "completed", status == "inProgress") for text, status in steps])
        elif method == "thread/tokenUsage/updated":
            # Codex repeats the last figures when it resumes a thread, compacts it, or hears of a rate limit.
            before, total, last = total, params["tokenUsage"]["total"], params["tokenUsage"]["last"]
            if params.get("turnId") == turn_id and total != before and last["inputTokens"]:
                counts = ("inputTokens", "cachedInputTokens", "cacheWriteInputTokens", "outputTokens")
                prompt, cached, written, output = (last.get(name, 0) for name in counts)
                yield Usage(prompt, cached, written, output, has_answered=bool(answer) or asked)
        elif method == "turn/completed" and params["turn"]["id"] == turn_id:
            yield from _actions(running.values())
            if params["turn"]["status"] != "completed" and not asked:
                raise failure_of(params["turn"].get("error") or {})
            if not asked:
                yield Answer(answer.strip() or earlier_answer.strip(), is_latest=bool(answer.strip()))
            return
        elif method == "item/tool/call":
            # Apart, so that an abort or a deadline need not wait for a slow tool.
            threading.Thread(target=_serve, args=[rpc, tools, message], daemon=True).start()
        elif method == "item/tool/requestUserInput":
            yield ask("\n\n".join(map(_worded, params["questions"])))
        elif method in _DECLINED:
            rpc.send(id=message["id"], result=_DECLINED[method])
        elif method and "id" in message:
            rpc.send(id=message["id"], error={"code": -32601, "message": "Samovar does not offer this."})


def _actions(items: Iterable[Json]) -> Iterator[Action]:
    for item in items:
        failed = item.get("status") in ("failed", "declined")
        match item["type"]:
            case "agentMessage":
                yield Action("message", text=item["text"])
            case "commandExecution":
                yield Action("command", item["command"], item["aggregatedOutput"] or "", failed)
            case "fileChange":
                names = [change["path"].rpartition("/files/")[2] for change in item["changes"]]
                yield Action("edit", ", ".join(names), "\n".join(change["diff"] for change in item["changes"]), failed)
            case "mcpToolCall" | "dynamicToolCall":
                # Not its arguments: those of an upstream's tool can be anything, and are kept in no log.
                error = _error_in_words(item.get("error"))
                yield Action("tool", item["tool"], error, item["status"] != "completed")


def _error_in_words(error: Json | str | None) -> str:
    message = error.get("message") if isinstance(error, dict) else error
    return message if isinstance(message, str) else json.dumps(error) if error else ""


def _serve(rpc: RpcProcess, tools: Tools, request: Json) -> None:
    try:
        rpc.send(id=request["id"], result=tools.call(request["params"]["tool"], request["params"]["arguments"]))
    finally:
        connection.close()


def _worded(question: Json) -> str:
    options = [f"- **{each['label']}**: {each['description']}" for each in question.get("options") or []]
    return "\n\n".join(filter(None, [question["question"], "\n".join(options)]))
