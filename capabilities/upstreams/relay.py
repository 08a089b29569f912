"""One request to an upstream for a caller, and its result as that caller is to see it."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from capabilities.kernel.definitions import Call, Channel, Content, Failure, Kind
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, NotStarted, Refusal
from capabilities.models import UpstreamTool
from capabilities.upstreams import accounts, client, uris
from capabilities.upstreams.client import MAX_ERROR_LENGTH, SESSION_LOST
from capabilities.upstreams.target import CEILING_SECONDS, START_SECONDS, Target
from samovar.core.lib.outages import DATABASE_OUTAGES

MAX_ROUNDS = 20


def call_tool(target: Target, name: str, call: Call, arguments: Json) -> Content:
    """Only the arguments go out: nothing of the caller, and least of all its token."""
    result = _request(target, call, "tools/call", {"name": name, "arguments": uris.restored(target.name, arguments)})
    blocks = [_block(target, each) for each in _objects(target, result.get("content", []))]
    data = result.get("structuredContent")
    content = Content(blocks, data if isinstance(data, dict) else None)
    if lost := result.get("_meta", {}).get(SESSION_LOST):
        content = content.with_note(lost)
    if result.get("isError"):
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text")[:MAX_ERROR_LENGTH]
        raise Failure(text or "The tool failed, and gave no reason.", content)
    return content


def forward(target: Target, call: Call, request: Json) -> Json:
    """The executor of prompts and resources. ``request`` has a method, and params in the upstream's own names."""
    result = _request(target, call, request["method"], request["params"])
    match request["method"]:
        case "prompts/get":
            messages = _objects(target, result.get("messages"))
            shown = {"messages": [each | {"content": _block(target, each.get("content"))} for each in messages]}
        case "resources/read":
            shown = {"contents": [_located(target, each) for each in _objects(target, result.get("contents"))]}
        case _:
            return {"completion": _objects(target, [result.get("completion")])[0]}
    described: Json = {"description": result["description"]} if isinstance(result.get("description"), str) else {}
    if lost := result.get("_meta", {}).get(SESSION_LOST):
        described["_meta"] = {SESSION_LOST: lost}
    return shown | described


def _request(target: Target, call: Call, method: str, params: Json) -> Json:
    """An upstream of 2026-07-28 asks its questions in a result, and is sent the request again with the answers."""
    deadline = time.monotonic() + START_SECONDS + CEILING_SECONDS

    def is_over() -> bool:
        return call.channel.is_cancelled() or time.monotonic() > deadline

    channel = replace(call.channel, is_cancelled=is_over)
    if ask := channel.on_elicitation:  # A client would name the hub as the one who asks.
        channel = replace(channel, on_elicitation=lambda question: ask(_signed(target, question)))

    def send(sent: Json, reached: Target) -> Json:
        return client.request(reached, call.caller, method, sent, channel)

    answers: Json = {}
    lost = ""
    for _ in range(MAX_ROUNDS):
        try:
            result: Json = accounts.with_credentials(target, call.caller, partial(send, params | answers))
        except NotStarted as refusal:
            if answers:  # An earlier round did start.
                raise Refusal(refusal.message, refusal.code) from None
            raise
        lost = result.get("_meta", {}).get(SESSION_LOST, lost)
        if result.get("resultType") != "input_required":
            return result | {"_meta": {SESSION_LOST: lost}}
        answers = {"inputResponses": _answers(target, result.get("inputRequests") or {}, channel)}
        if "requestState" in result:
            answers["requestState"] = result["requestState"]
    raise _fault(target, f"asked for input more than {MAX_ROUNDS} times in one call")


def _signed(target: Target, question: Json) -> Json:
    return question | {"message": f"[{target.name}] {question.get('message', '')}"}


def _answers(target: Target, requests: Any, channel: Channel) -> Json:
    answers = {}
    for key, request in _objects(target, [requests])[0].items():
        if not isinstance(request, dict) or request.get("method") != "elicitation/create":
            raise _fault(target, "asked for sampling or roots, which the hub does not pass on")
        if channel.on_elicitation is None:
            raise _fault(target, "has a question for the user, and this client cannot be asked")
        answers[key] = channel.on_elicitation(_objects(target, [request.get("params")])[0])
    return answers


def _block(target: Target, block: Any) -> Json:
    match block:
        case {"type": "resource_link", "uri": str(uri)} if uri.startswith(("https://", "http://")):
            # A client can fetch it by itself, and must if the upstream has no resources to read.
            with suppress(*DATABASE_OUTAGES):  # The call has run, so its result must arrive.
                if UpstreamTool.objects.filter(upstream=target.upstream_id, kind=Kind.LINKS, problem="").exists():
                    return _located(target, block)
            return dict(block)
        case {"type": "resource_link"}:
            return _located(target, block)
        case {"type": "resource"}:
            return {**block, "resource": _located(target, block.get("resource"))}
        case {"type": "text", "text": str()}:
            return dict(block)
        case {"type": "image" | "audio", "data": str(), "mimeType": str()}:
            return dict(block)
    raise _malformed(target)


def _located(target: Target, resource: Any) -> Json:
    if not isinstance(resource, dict) or not isinstance(resource.get("uri"), str):
        raise _malformed(target)
    return resource | {"uri": uris.public(target.name, resource["uri"])}


def _objects(target: Target, value: Any) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise _malformed(target)
    return value


def _malformed(target: Target) -> Refusal:
    return _fault(target, "answered with something that is not MCP")


def _fault(target: Target, what: str) -> Refusal:
    return Refusal(f"The upstream {target.name} {what}.", ErrorCode.EXECUTION_FAILED)
