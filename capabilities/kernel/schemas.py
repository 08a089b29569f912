"""Schemas: the subset that our own keep to, and compiled ones, whose complaints about a value never quote it.

``jsonschema`` checks our own when they are registered, and says what is wrong in words that an author can act on.
``jsonschema_rs`` is on the call path, and takes upstreams' schemas too: it is much faster, and it runs patterns in
linear time, where Python's ``re`` would let one argument hold a thread for minutes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import jsonschema_rs
import msgspec
from jsonschema import Draft202012Validator

from capabilities.kernel import patterns
from capabilities.kernel.documents import MAX_DEPTH, Json, dumps, is_too_deep
from capabilities.kernel.errors import DefinitionError, ErrorCode

_RULES = {
    "type": "must be of type {}",
    "enum": "must be one of {}",
    "const": "must be {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "pattern": "must match {}",
}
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


class Violation(NamedTuple):
    message: str
    schema_path: str


class Schema:
    """Any JSON Schema for an object, with local references only. A pattern that it cannot run is not checked."""

    def __init__(self, document: Json) -> None:
        if not isinstance(document, dict) or document.get("type") != "object":
            raise unsupported("$.type", "the root must be of type object")
        if is_too_deep(document):
            raise unsupported("$", f"is nested deeper than {MAX_DEPTH} levels")
        check_references(document)
        self.document = document
        self._checked = document if all(map(patterns.can_run, _patterns_in(document))) else patterns.loosened(document)
        try:
            self._validator = jsonschema_rs.validator_for(
                self._checked, offline=True, validate_formats=False, pattern_options=patterns.LINEAR
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            path = _dotted(getattr(error, "instance_path", []))
            raise unsupported(path, "is not valid JSON Schema, or refers to a part that is missing") from None

    @classmethod
    def strict(cls, document: Json) -> "Schema":
        """A schema of our own, which keeps to the subset."""
        check_form(document)
        check_subset(document)
        return cls(document)

    def violation(self, value: Any) -> Violation | None:
        try:
            if not self._validator.is_valid(value):
                self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            # A key that the schema does not name was chosen by the sender: it counts as a value.
            place = [
                part if isinstance(part, int) or part in error.evaluation_path else "*" for part in error.instance_path
            ]
            return Violation(f"{_dotted(place)} {self._rule(error)}", _dotted(error.schema_path))
        except ValueError:
            return Violation("$ is not JSON", "$")
        return None

    def _rule(self, error: jsonschema_rs.ValidationError) -> str:
        *parents, keyword = error.schema_path or ["schema"]
        node: Any = self._checked
        try:
            for part in parents:
                node = node[part]
            if keyword in _RULES:
                return _RULES[str(keyword)].format(dumps(node[keyword]))
            if keyword == "additionalProperties":
                known = ", ".join(node.get("properties", ())) or "none"
                return f"has a property that is not allowed (allowed: {known})"
            if keyword == "required" and isinstance(error.instance, dict):
                missing = ", ".join(name for name in node[keyword] if name not in error.instance)
                return f"lacks a required property: {missing}"
        except (LookupError, TypeError):
            pass  # The path is relative to an embedded `$id`: name the keyword alone.
        return f"does not satisfy {keyword}"


def _dotted(parts: list[str | int]) -> str:
    return "$" + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)


MAX_EXPANDED_NODES = 50_000
MAX_EXPANDED_DEPTH = 200
_REFERENCES = ("$ref", "$dynamicRef")


def walk(node: Any, path: str = "$") -> Iterator[tuple[str, Json]]:
    """Every object in a document, with its path."""
    if isinstance(node, dict):
        yield path, node
        for key, child in node.items():
            yield from walk(child, f"{path}.{key}")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from walk(child, f"{path}[{index}]")


def _patterns_in(document: Json) -> Iterator[str]:
    for _, node in walk(document):
        if isinstance(node.get("pattern"), str):
            yield node["pattern"]
        if isinstance(node.get("patternProperties"), dict):
            yield from node["patternProperties"]


def check_references(document: Json) -> None:
    """Twenty definitions that each refer twice to the next would take minutes to check one value."""
    anchors: dict[str, Json] = {}
    for path, node in walk(document):
        anchors |= {f"#{node[keyword]}": node for keyword in ("$anchor", "$dynamicAnchor") if keyword in node}
        for keyword in _REFERENCES:
            if isinstance(node.get(keyword), str) and not node[keyword].startswith("#"):
                raise unsupported(f"{path}.{keyword}", "only references within the schema are followed")
    sizes: dict[int, int] = {}

    def size(node: Any, depth: int) -> int:
        if not isinstance(node, dict | list):
            return 0
        if depth > MAX_EXPANDED_DEPTH:
            raise unsupported("$", f"its references nest deeper than {MAX_EXPANDED_DEPTH} levels")
        if id(node) not in sizes:
            sizes[id(node)] = 1  # which is all that a reference back to it counts
            children = node
            if isinstance(node, dict):
                references = [node[keyword] for keyword in _REFERENCES if isinstance(node.get(keyword), str)]
                skipped = ("$defs", "definitions") if node is document else ()  # Elsewhere it may name a property.
                children = [child for key, child in node.items() if key not in skipped]
                children += [anchors.get(each) or _pointed_at(document, each) for each in references]
            sizes[id(node)] = 1 + sum(size(child, depth + 1) for child in children)
        return sizes[id(node)]

    if size(document, 0) > MAX_EXPANDED_NODES:
        raise unsupported("$", f"its references expand to more than {MAX_EXPANDED_NODES:,} parts")


def _pointed_at(node: Any, reference: str) -> Any:
    try:
        for part in unquote(reference).split("/")[1:]:
            node = node[int(part) if isinstance(node, list) else part.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None  # The validator will refuse it.
    return node


def unsupported(path: str, reason: str) -> DefinitionError:
    return DefinitionError(f"{path}: {reason}", ErrorCode.SCHEMA_UNSUPPORTED)


def check_form(schema: Json) -> None:
    """Refuse what the meta-schema refuses. It is read as a client would get it, so a tuple counts as an array."""
    sent = msgspec.json.decode(dumps({key: value for key, value in schema.items() if key != "$schema"}))
    for error in Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(sent):
        # Of the forms that a keyword may have, the one that got furthest says most.
        cause = max(error.context or [error], key=lambda each: (len(each.path), each.validator != "type"))
        raise unsupported(_dotted(list(cause.absolute_path)), f"is not valid JSON Schema: {cause.message}")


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
