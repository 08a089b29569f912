"""JavaScript's patterns in an upstream's schemas: the case upstream-patterns."""

import pytest

from capabilities.kernel.schemas import Schema
from capabilities.tests.scripted import tool

EMAIL = r"^(?!\.)(?!.*\.\.)[\w.+-]+@[\w.-]+$"
SLUG = r"^[\w-.]+$"


def taking(schema):
    return {"type": "object", "properties": {"v": schema, "code": {"type": "string", "pattern": "^[a-z]+$"}}}


@pytest.mark.parametrize(("pattern", "value"), [(EMAIL, "ann@example.com"), (SLUG, "a-b.c"), (r"^(a)\1$", "aa")])
def test_the_tool_is_served_with_its_own_schema_and_the_rest_is_still_checked(behind_hub, mcp, pattern, value):
    schema = taking({"type": "string", "pattern": pattern})
    behind_hub("crm", tool("invite", inputSchema=schema))
    client = mcp("capability:*")

    assert client.outcome("crm.invite", v=value) == "SUCCESS"
    assert (client.outcome("crm.invite", v=1), client.outcome("crm.invite", code="1")) == ("INVALID_ARGUMENT",) * 2
    assert Schema(schema).document == taking({"type": "string", "pattern": pattern})


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"not": {"pattern": EMAIL}}, "no address"),
        ({"oneOf": [{"pattern": EMAIL}, {"pattern": SLUG}]}, "a-b"),
        ({"if": {"pattern": EMAIL}, "then": {"minLength": 9}}, "a"),
        ({"patternProperties": {SLUG: {"type": "integer"}}, "additionalProperties": False}, {"a-b": 1}),
        ({"allOf": [{"patternProperties": {SLUG: True}}], "unevaluatedProperties": False}, {"a-b": 1}),
        ({"propertyNames": {"pattern": SLUG}, "const": {"pattern": "(", "not": 1}}, {"pattern": "(", "not": 1}),
        ({"properties": {"not": {"pattern": SLUG}, "pattern": True}, "additionalProperties": False}, {"not": "a"}),
    ],
)
def test_no_value_is_refused_that_the_upstream_would_take(schema, value):
    assert Schema(taking(schema)).violation({"v": value}) is None
