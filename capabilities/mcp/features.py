"""The methods for what upstreams offer besides tools: instructions, prompts, resources and completion."""

from capabilities import calls, catalogue
from capabilities.kernel.definitions import Channel, Definition, Kind
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.mcp.messages import INTERNAL_ERROR, METHOD_NOT_FOUND, ProtocolError
from capabilities.upstreams import tools, uris
from capabilities.upstreams.client import UpstreamError
from samovar.core.identity import Caller

_FAILURES = (ErrorCode.EXECUTION_FAILED, ErrorCode.TIMEOUT)


def introduction(caller: Caller) -> Json:
    """A person's client is told of every feature, as a grant may come later. A turn of the bot, only of what it has."""
    changes = {"listChanged": caller.binding is None}
    capabilities: Json = {"tools": changes}
    if caller.binding is None or catalogue.visible_to(caller, (Kind.PROMPT, Kind.RESOURCE, Kind.TEMPLATE, Kind.LINKS)):
        capabilities |= {"prompts": changes, "resources": changes, "completions": {}}
    instructions = catalogue.instructions_for(caller)
    calls.log_reading(caller, instructions)
    sections = [
        f"# {each.upstream}\n\nThe names of this server's tools and prompts start with `{each.upstream}`, "
        f"and its URIs with `{uris.public(each.upstream, '')}`.\n\n{each.description}"
        for each in instructions
    ]
    return {"capabilities": capabilities} | ({"instructions": "\n\n".join(sections)} if sections else {})


def list_entries(kind: Kind, key: str, caller: Caller, params: Json) -> Json:
    if not isinstance(cursor := params.get("cursor"), str | None):
        raise Refusal("A cursor is a string.")
    page = catalogue.page_for(caller, cursor, kind=kind)
    listed: Json = {key: [each.hints for each in page.definitions]}
    return listed | ({"nextCursor": page.next_cursor} if page.next_cursor else {})


def get_prompt(caller: Caller, params: Json, channel: Channel) -> Json:
    if not isinstance(arguments := params.get("arguments") or {}, dict):
        raise Refusal("arguments is an object.")
    prompt = _find_prompt(caller, params.get("name"))
    sent = {"name": prompt.remote_name, "arguments": uris.restored(prompt.upstream, arguments)} if prompt else {}
    return _forward(caller, "prompt", prompt, "prompts/get", sent, channel)


def read_resource(caller: Caller, params: Json, channel: Channel) -> Json:
    resource, uri = _find_resource(caller, params.get("uri"))
    return _forward(caller, "resource", resource, "resources/read", {"uri": uri}, channel)


def complete(caller: Caller, params: Json, channel: Channel) -> Json:
    match params:
        case {"ref": {"type": "ref/prompt", "name": name}, "argument": dict()}:
            found = _find_prompt(caller, name)
            noun, ref = "prompt", {"type": "ref/prompt", "name": found and found.remote_name}
        case {"ref": {"type": "ref/resource", "uri": public}, "argument": dict()}:
            found, uri = _find_resource(caller, public)
            noun, ref = "resource", {"type": "ref/resource", "uri": uri}
        case _:
            raise Refusal("ref names a prompt or a resource, and argument is an object.")
    sent = {"ref": ref} | {key: params[key] for key in ("argument", "context") if key in params}
    try:
        return _forward(caller, noun, found, "completion/complete", sent, channel)
    except ProtocolError as error:
        if error.error["code"] == METHOD_NOT_FOUND:  # The hub declares completion for all, also those that have none.
            return {"completion": {"values": []}}
        raise


def _find_prompt(caller: Caller, name: object) -> Definition | None:
    if not isinstance(name, str):
        raise Refusal("name is a string.")
    return tools.find_served(caller.tenant_id, name.replace(".", ".mcp.prompts.", 1), (Kind.PROMPT,))


def _find_resource(caller: Caller, public: object) -> tuple[Definition | None, str]:
    if not isinstance(public, str):
        raise Refusal("uri is a string.")
    upstream, uri = uris.split(public)
    return tools.find_resource(caller.tenant_id, upstream, uri), uri


def _forward(caller: Caller, noun: str, found: Definition | None, method: str, params: Json, channel: Channel) -> Json:
    try:
        return calls.forward(caller, found, {"method": method, "params": params}, channel)
    except UpstreamError as own:
        raise ProtocolError(own.error["code"], own.error["message"], status=200, data=own.error.get("data")) from None
    except Refusal as refusal:
        if refusal.code is ErrorCode.CAPABILITY_NOT_FOUND:
            raise Refusal(f"There is no such {noun}.", refusal.code) from None
        if refusal.message == catalogue.MAY_NOT_CALL:
            raise Refusal(f"This caller may see the {noun}, but not use it.", refusal.code) from None
        if refusal.code in _FAILURES:
            message, data = f"{refusal.code}: {refusal.message}", {"errorCode": refusal.code}
            raise ProtocolError(INTERNAL_ERROR, message, status=200, data=data) from None
        raise
