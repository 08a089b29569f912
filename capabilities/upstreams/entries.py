"""What an upstream offers besides tools. Each is a capability, so one policy, review and log cover them all."""

import re
from collections.abc import Iterator
from functools import partial

import msgspec

from capabilities.kernel import documents
from capabilities.kernel.definitions import Definition, Kind
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import DefinitionError
from capabilities.kernel.schemas import Schema
from capabilities.upstreams import relay, uris
from capabilities.upstreams.client import Catalogue
from capabilities.upstreams.target import Target

_PASSED_ON = {"tools", "prompts", "resources", "completions"}
_MOST_FEATURES = 20
_ANY_REQUEST = Schema({"type": "object"})


class _Described(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    name: str
    title: str | None = None
    description: str | None = None


class _Argument(_Described):
    required: bool | None = None


class _Prompt(_Described):
    arguments: list[_Argument] | None = None


class _Resource(_Described, kw_only=True):
    uri: str
    mime_type: str | None = None


class _Template(_Described, kw_only=True):
    uri_template: str
    mime_type: str | None = None


class _Text(msgspec.Struct):
    description: str


#: All that reaches a client, and so all that an admin has to review. A size or a date would hold each edit of a file.
_SHAPES: dict[Kind, type[msgspec.Struct]] = {Kind.PROMPT: _Prompt, Kind.RESOURCE: _Resource, Kind.TEMPLATE: _Template}
_KEYS = {Kind.PROMPT: "name", Kind.RESOURCE: "uri", Kind.TEMPLATE: "uriTemplate"}


def listed_in(catalogue: Catalogue) -> Iterator[tuple[Kind, object, Json]]:
    """Each entry's kind, the upstream's name for it, and what is shown of it."""
    if catalogue.instructions.strip():
        yield Kind.INSTRUCTIONS, "instructions", {"description": catalogue.instructions}
    if "resources" in catalogue.capabilities:
        yield Kind.LINKS, "links", {"description": "Reads the resources that it does not list, as its tools link to."}
    lists = {Kind.PROMPT: catalogue.prompts, Kind.RESOURCE: catalogue.resources, Kind.TEMPLATE: catalogue.templates}
    for kind, entries in lists.items():
        keys = _SHAPES[kind].__struct_encode_fields__
        for entry in entries:
            yield kind, entry.get(_KEYS[kind]), {key: entry[key] for key in keys if entry.get(key) is not None}
    for feature in _left_out(catalogue.capabilities)[:_MOST_FEATURES]:
        yield Kind.FEATURE, feature, {}
    for key, cause in catalogue.unread.items():
        yield Kind.FEATURE, key, {"problem": cause}


def unread_kinds(catalogue: Catalogue) -> set[Kind]:
    kinds = {"prompts": Kind.PROMPT, "resources": Kind.RESOURCE, "resourceTemplates": Kind.TEMPLATE}
    return {kinds[key] for key in catalogue.unread}


def _left_out(declared: Json) -> list[str]:
    features = [name for name in declared if name not in {*_PASSED_ON, "experimental", "extensions"}]
    for group in ("experimental", "extensions"):
        features += declared[group] if isinstance(declared.get(group), dict) else []
    if isinstance(resources := declared.get("resources"), dict) and resources.get("subscribe"):
        features.append("resources.subscribe")
    return features


def local_name(kind: Kind, remote_name: str) -> str:
    """What follows ``NAME.`` in its code."""
    match kind:
        case Kind.TOOL:
            return remote_name
        case Kind.PROMPT:
            return f"mcp.prompts.{remote_name}"
        case Kind.RESOURCE | Kind.TEMPLATE:
            words = "_".join(re.findall("[A-Za-z0-9]+", remote_name))[-48:]
            return f"mcp.resources.{words}-{documents.digest([kind, remote_name])[:6]}"
        case Kind.LINKS:
            return "mcp.resources.unlisted"
    return f"mcp.{remote_name}"


def define(target: Target, kind: Kind, code: str, shown: Json) -> Definition:
    if kind is Kind.FEATURE:
        raise DefinitionError(shown.get("problem", "the hub does not pass this on"))
    try:
        listing = msgspec.to_builtins(msgspec.convert(shown, _SHAPES.get(kind, _Text)))
    except msgspec.ValidationError as error:
        raise DefinitionError(f"it is malformed: {error}") from None
    remote_name = listing[_KEYS[kind]] if kind in _KEYS else ""
    if kind is Kind.PROMPT:
        listing["name"] = code.replace(".mcp.prompts.", ".", 1)
    elif kind in _KEYS:
        listing[_KEYS[kind]] = uris.public(target.name, remote_name)
    return Definition(
        code=code,
        kind=kind,
        remote_name=remote_name,
        description=listing.get("description", "").strip() or code,
        input=_ANY_REQUEST,
        output=None,
        executor=partial(relay.forward, target),
        timeout=target.timeout,
        restricted=True,
        upstream=target.name,
        hints=listing,
    )
