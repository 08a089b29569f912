"""Leaving to an upstream the patterns that the hub cannot run in linear time, such as those with a lookahead."""

from typing import Any

import jsonschema_rs

LINEAR = jsonschema_rs.RegexOptions()

#: Keywords whose keys are names, and those whose values are not schemas.
_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_LITERAL = ("const", "enum", "default", "examples", "dependentRequired")
#: With these, a part that allows more could make the whole allow less.
_INVERTING = ("not", "if", "maxContains", "unevaluatedProperties", "unevaluatedItems")


def can_run(pattern: str) -> bool:
    try:
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=LINEAR)
    except ValueError:
        return False
    return True


def loosened(node: Any) -> Any:
    """A schema without such patterns, which allows every value that the original does."""
    if isinstance(node, list):
        return list(map(loosened, node))
    if not isinstance(node, dict):
        return node
    kept: dict[str, Any] = {}
    for keyword, value in node.items():
        if keyword in _NAMED and isinstance(value, dict):
            names = filter(can_run, value) if keyword == "patternProperties" else value
            kept[keyword] = {name: loosened(value[name]) for name in names}
        elif keyword not in _INVERTING and (keyword != "pattern" or can_run(value)):
            kept[keyword] = value if keyword in _LITERAL else loosened(value)
    if isinstance(named := node.get("patternProperties"), dict) and len(kept["patternProperties"]) < len(named):
        kept.pop("additionalProperties", None)
    if "oneOf" in kept:
        kept.setdefault("anyOf", kept.pop("oneOf"))
    return kept
