"""Names and schemas that the protocol allows, and that known clients refuse all the same."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capabilities.kernel import names
from capabilities.kernel.definitions import Definition
from capabilities.kernel.schemas import walk

_PORTABLE = "Give such a client a token made with --portable-names."


class Caution(NamedTuple):
    rule: str
    message: str
    capabilities: list[str]


_MESSAGES = {
    "dotted-name": f"Claude Desktop, claude.ai and Copilot CLI refuse a name with a dot. {_PORTABLE}",
    "long-name": f"OpenAI's API and Claude Desktop refuse a name of more than 64 characters. {_PORTABLE}",
    "root-combinator": "Claude Code drops a tool whose input schema has oneOf, anyOf or allOf at its root.",
    "type-list": 'Gemini\'s OpenAI-style endpoint refuses a list of types, such as ["string", "null"], in an input '
    "schema. Make the argument optional instead.",
    "second-page": "Many clients read only the first page of tools. Raise SAMOVAR_CAPABILITY_PAGE_SIZE.",
}


def cautions(definitions: Sequence[Definition], page_size: int) -> list[Caution]:
    found: dict[str, list[str]] = {rule: [] for rule in _MESSAGES}
    for definition in definitions:
        for rule in _broken_by(definition):
            found[rule].append(definition.code)
    found["second-page"] = [definition.code for definition in definitions[page_size:]]
    return [Caution(rule, _MESSAGES[rule], codes) for rule, codes in found.items() if codes]


def _broken_by(definition: Definition) -> Iterator[str]:
    schema = definition.input.document
    if "." in definition.code:
        yield "dotted-name"
    if len(definition.code) > names.MAX_PORTABLE_LENGTH:
        yield "long-name"
    if schema.keys() & {"oneOf", "anyOf", "allOf"}:
        yield "root-combinator"
    if any(isinstance(node.get("type"), list) for _, node in walk(schema)):
        yield "type-list"
