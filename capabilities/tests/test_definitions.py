"""Names, schemas and the registry: what stops the hub from starting, and what reaches an executor."""

import enum
import json
import re
import shlex
import socket
import tomllib
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest

from capabilities import Call, Param, Shape, capability
from capabilities.capabilities import ping
from capabilities.kernel import names
from capabilities.kernel.errors import DefinitionError
from capabilities.kernel.execution import execute
from capabilities.kernel.registry import Registry
from capabilities.kernel.schemas import DIALECT, Schema


def closed(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def test_a_code_is_its_own_tool_name():
    assert [names.tool_name(code) for code in ("capability.ping", "a" * 128)] == ["capability.ping", "a" * 128]


@pytest.mark.parametrize(
    "code", ["", "Order.get", "a..b", ".a", "a.", "1a", "a.1b", "a-b", "a b", "é", "a\n", "a" * 129]
)
def test_a_bad_code_is_refused_and_not_repaired(code):
    with pytest.raises(DefinitionError) as refused:
        replace(ping, code=code)
    assert refused.value.code == "INVALID_ARGUMENT"


def test_long_portable_names_stay_apart():
    first, second = (names.portable_name(f"{'a' * 100}.{end}") for end in "xy")
    assert first != second
    assert re.fullmatch(r"[a-z0-9_]{64}", first)


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        ({}, "defined twice"),
        ({"version": "2.0.0"}, "both claim the name"),
        ({"code": "capability_ping"}, "share the portable name"),
        ({"code": "other", "executor": None}, "no executor"),
    ],
)
def test_the_registry_refuses(other, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        Registry([ping, replace(ping, **other)])


def test_the_order_of_sources_does_not_matter():
    definitions = [replace(ping, code=code) for code in ("b.a", "a", "a.z")]
    assert {tuple(each.code for each in Registry(order)) for order in permutations(definitions)} == {
        ("a", "a.z", "b.a")
    }


@pytest.mark.parametrize(
    ("node", "path"),
    [
        ({"$ref": "#"}, "a.$ref"),
        ({"type": "string", "if": {}}, "a.if"),
        ({"$dynamicRef": "#x"}, "a.$dynamicRef"),
        ({"type": "string", "pattern": "x"}, "a.pattern"),
        ({"type": "string", "default": "x"}, "a.default"),
        ({"type": "string", "$schema": DIALECT}, "a.$schema"),
        ({"type": "string", "minimum": 1}, "a.minimum"),
        ({"type": ["string", "integer"]}, "a.type"),
        ({}, "a.type"),
        ({"type": "array"}, "a"),
        ({"type": "object", "required": ["b"]}, "a.required"),
        ({"type": "object", "additionalProperties": {}}, "a.additionalProperties"),
        ({"type": "string", "maxLength": "3"}, "a.maxLength"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "a.minimum"),
    ],
)
def test_a_schema_outside_the_subset_is_refused_with_its_path(node, path):
    with pytest.raises(DefinitionError) as refused:
        Schema.strict({"$schema": DIALECT, **closed(a=node)})
    assert str(refused.value).startswith(f"SCHEMA_UNSUPPORTED: $.properties.{path}: ")


@pytest.mark.parametrize(
    ("node", "place", "explanation"),
    [
        ({"type": "string", "maxLength": "3"}, "maxLength", "'3' is not of type 'integer'"),
        ({"type": "string", "minLength": -1}, "minLength", "-1 is less than the minimum of 0"),
        ({"type": "str"}, "type", "'str' is not one of ['array', 'boolean', 'integer', 'null', 'number', 'object', "),
        ({"type": ["string", "none"]}, "type[1]", "'none' is not one of ['array', "),
        ({"type": "object", "required": True}, "required", "True is not of type 'array'"),
        (closed(["b", "b"], b={"type": "null"}), "required", "['b', 'b'] has non-unique elements"),
        (closed(b="string"), "properties.b", "'string' is not of type 'object', 'boolean'"),
    ],
)
@pytest.mark.parametrize("side", ["input_schema", "output_schema"])
def test_a_malformed_schema_is_explained_when_it_is_registered(side, node, place, explanation):
    schemas = {"input_schema": closed(), "output_schema": closed(), side: closed(a=node)}
    with pytest.raises(DefinitionError) as refused:
        capability("order.get", description="Get.", **schemas)(dict)
    start = f"SCHEMA_UNSUPPORTED: order.get: $.properties.a.{place}: is not valid JSON Schema: {explanation}"
    assert str(refused.value).startswith(start)


def test_a_tuple_in_a_schema_counts_as_an_array():
    schema = Schema.strict({"$schema": DIALECT, **closed(a={"type": "string", "enum": ("x", "y")})})
    assert [schema.violation({"a": value}) is None for value in "xz"] == [True, False]


@pytest.mark.parametrize("root", [closed(), {"$schema": "http://json-schema.org/draft-07/schema#", **closed()}])
def test_the_dialect_is_required(root):
    with pytest.raises(DefinitionError, match=r"\$schema"):
        Schema.strict(root)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ({"note": None, "kind": "a", "to": {"zip": 1}, "tags": ["x"]}, None),
        ({}, "$ lacks a required property: note"),
        ({"note": "", "secret": 1}, "$ has a property that is not allowed (allowed: note, kind, to, tags)"),
        ({"note": 3}, '$.note must be of type ["string","null"]'),
        ({"note": "", "kind": "secret"}, '$.kind must be one of ["a","b"]'),
        ({"note": "", "to": {"zip": "secret"}}, '$.to.zip must be of type "integer"'),
        ({"note": "", "tags": ["x", "secret"]}, "$.tags[1] must have at most 2 characters"),
    ],
)
def test_a_violation_names_the_place_and_never_the_value(value, complaint):
    document = closed(
        ["note"],
        note={"type": ["string", "null"]},
        kind={"type": "string", "enum": ["a", "b"]},
        to=closed(zip={"type": "integer"}),
        tags={"type": "array", "items": {"type": "string", "maxLength": 2}},
    )
    violation = Schema.strict({"$schema": DIALECT, **document}).violation(value)
    assert (violation and violation.message) == complaint


class Side(enum.Enum):
    OLD = "old"
    NEW = "new"


class Comment(Shape):
    line_number: Annotated[int, Param(description="From 1.", ge=1)]
    side: Side = Side.NEW


@dataclass
class Review:
    lines: list[int]
    when: datetime | None


@capability("code.review")
def review(
    comments: list[Comment], verdict: Literal["yes", "no"] | None = None, when: datetime | None = None
) -> Review:
    """Review."""
    assert all(isinstance(comment.side, Side) for comment in comments)
    return Review([comment.line_number for comment in comments], when)


def test_annotations_give_the_schemas():
    properties = review.input.document["properties"]
    assert properties["verdict"] == {"type": ["string", "null"], "enum": ["no", "yes", None]}
    assert properties["comments"]["items"] == closed(
        ["lineNumber"],
        lineNumber={"type": "integer", "minimum": 1, "description": "From 1."},
        side={"type": "string", "enum": ["old", "new"], "description": 'Default: "new".'},
    )
    assert review.output.document["required"] == ["lines", "when"]


def test_arguments_arrive_as_their_types(mcp, offer):
    offer(review)
    client = mcp("capability:*")
    answer = client.call("code.review", comments=[{"lineNumber": 2.0, "side": "old"}], when="2030-01-31T10:00:00Z")
    assert answer["structuredContent"] == {"lines": [2], "when": "2030-01-31T10:00:00Z"}
    refused = client.call("code.review", comments=[], when="secret")
    assert refused["_meta"]["errorCode"] == "INVALID_ARGUMENT"
    assert "secret" not in str(refused)


def untyped(a) -> Review:
    """No annotation."""


def either(a: int | str) -> Review:
    """Two types."""


def scalar() -> int:
    """Not an object."""


def undescribed() -> Review:
    pass


async def awaited() -> Review:
    """Async."""


@pytest.mark.parametrize("function", [untyped, either, scalar, undescribed, awaited])
def test_a_function_that_cannot_be_served_is_named(function):
    with pytest.raises(DefinitionError, match=r"bad\.one"):
        capability("bad.one")(function)


def test_given_schemas_are_used_and_a_bad_result_is_withheld(mcp, offer):
    @capability(
        "echo", input_schema=closed(n={"type": "integer"}), output_schema=closed(n={"type": "integer", "maximum": 9})
    )
    def echo(**arguments: Any):
        """Echo."""
        return arguments

    offer(echo)
    client = mcp("capability:*")
    assert client.call("echo", n=1)["structuredContent"] == {"n": 1}
    withheld = client.call("echo", n=123456789012)
    assert withheld["_meta"]["errorCode"] == "OUTPUT_SCHEMA_INVALID"
    assert "123456789012" not in str(withheld)


def test_ping_touches_nothing_and_tells_the_injected_time(monkeypatch):
    # Without the `db` fixture, a query would fail too.
    with monkeypatch.context() as patched:
        for forbidden in ("builtins.open", "os.fork", "subprocess.Popen"):
            patched.setattr(forbidden, None)
        patched.setattr(socket, "socket", None)
        answer = execute(ping, Call(None, "r1", datetime.fromisoformat("2030-01-31T10:00:00Z")), {})
    assert answer.data == {"status": "ok", "requestId": "r1", "serverTime": "2030-01-31T10:00:00Z"}


def test_the_how_to_works_as_an_installed_package(samovar, tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", Path("docs/how-to/write-a-tool.md").read_text(), re.DOTALL))
    [(group, points)] = tomllib.loads(blocks["toml"])["project"]["entry-points"].items()
    [(name, module)] = points.items()
    (metadata := tmp_path / "orders-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: orders\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{name} = {module}\n")
    (source := tmp_path / f"{module}.py").write_text(blocks["python"])
    installed = {"PYTHONPATH": str(tmp_path)}

    called = samovar.run(*shlex.split(blocks["sh"])[1:], env=installed)
    assert json.loads(called.stdout)["data"] == {"tenant": "default", "itemCount": 2}

    source.write_text(blocks["python"].replace("order.place", "capability.ping"))
    refused = samovar.run("serve", "--port", samovar.port, env=installed, check=False)
    assert refused.returncode != 0
    assert "capability.ping 1.0.0 is defined twice" in refused.stderr
    assert "Traceback" not in refused.stderr
