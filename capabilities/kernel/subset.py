"""The part of JSON Schema 2020-12 that our own capabilities use, and every client understands."""

from typing import Any

from capabilities.kernel.documents import Json
from capabilities.kernel.errors import DefinitionError, ErrorCode

DIALECT = "https://json-schema.org/draft/2020-12/schema"

_COMMON = {"type", "description", "enum"}
_KEYWORDS = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "minItems", "maxItems"},
    "string": {"minLength", "maxLength"},
    "integer": {"minimum", "maximum"},
    "number": {"minimum", "maximum"},
    "boolean": set(),
    "null": set(),
}
_BOUNDS = (("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems"))


def unsupported(path: str, reason: str) -> DefinitionError:
    return DefinitionError(f"{path}: {reason}", ErrorCode.SCHEMA_UNSUPPORTED)


def check_subset(schema: Json) -> None:
    """Refuse a schema outside the subset. The meta-schema has vouched for each keyword's form."""
    if schema.get("$schema") != DIALECT:
        raise unsupported("$.$schema", f"must be {DIALECT}")
    _check_node({key: value for key, value in schema.items() if key != "$schema"}, "$")


def _check_node(node: Any, path: str) -> None:
    if not isinstance(node, dict):
        raise unsupported(path, "a schema must be an object")
    for keyword in sorted(node.keys() - _COMMON.union(*_KEYWORDS.values())):
        raise unsupported(f"{path}.{keyword}", "this keyword is not supported")
    kind = _type_of(node, path)
    for keyword in sorted(node.keys() - _COMMON - _KEYWORDS[kind]):
        raise unsupported(f"{path}.{keyword}", f"this keyword does not fit the type {kind}")
    for low, high in _BOUNDS:
        if low in node and high in node and node[low] > node[high]:
            raise unsupported(f"{path}.{low}", f"is greater than {high}")
    if node.get("enum") == []:
        raise unsupported(f"{path}.enum", "allows no value")
    if kind == "array":
        if "items" not in node:
            raise unsupported(path, "an array needs items")
        _check_node(node["items"], f"{path}.items")
    elif kind == "object":
        properties = node.get("properties", {})
        if not isinstance(node.get("additionalProperties", True), bool):
            raise unsupported(f"{path}.additionalProperties", "must be true or false")
        if not set(node.get("required", ())) <= properties.keys():
            raise unsupported(f"{path}.required", "names a property that is not declared")
        for name, child in properties.items():
            _check_node(child, f"{path}.properties.{name}")


def _type_of(node: Json, path: str) -> str:
    match node.get("type"):
        case str(kind) | [str(kind)] | [str(kind), "null"] | ["null", str(kind)]:
            return kind
    raise unsupported(f"{path}.type", "needs one type, or one type and null")
