"""Checks the requests of gitea_agent/forge/, and what it decodes, against API descriptions.

Usage: python scripts/check_forge_api.py FILE_OR_URL...

A server has its description at /swagger.v1.json. The requests are found in the source, by following each call of the
client back through its callers, so a new one needs no entry here. The exit status is 1 if anything is at fault.
"""

import ast
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import django
import httpx2
from msgspec import inspect

FORGE = Path(__file__).resolve().parents[1] / "gitea_agent" / "forge"
#: What Samovar does without, where a server lacks it. docs/reference/forges.md says how.
OPTIONAL = {
    "GET /repos/{}/{}/actions/runs",
    "GET /repos/{}/{}/actions/runs/{}/jobs",
    "GET /repos/{}/{}/actions/jobs/{}/logs",
    "GET /repos/{}/{}/pulls ?poster",
    "Pull.draft",
    "Repo.has_code",
}
#: A server need not describe these, which are there for another server's way of saying the same.
UNDESCRIBED = {
    "GET /repos/{}/{}/actions/runs/{}/jobs ?page",
    "GET /repos/{}/{}/actions/runs/{}/jobs ?limit",
    "_Listing.jobs",
    "_Listing.workflow_runs",
    "Job.conclusion",
    "Run.head_sha",
    "Run.commit_sha",
    "User.is_bot",
    "PATCH /repos/{}/{}/pulls/{} body.content_version",
    "Pull.content_version",
}
JSON_TYPES = {
    inspect.StrType: "string",
    inspect.DateTimeType: "string",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.ListType: "array",
    inspect.DictType: "object",
    inspect.StructType: "object",
}
Schema = dict[str, Any]


@dataclass(eq=False)
class Function:
    module: str
    node: ast.FunctionDef

    def calls(self, other: "Function") -> Iterator[ast.Call]:
        return (node for node in ast.walk(self.node) if isinstance(node, ast.Call) and self.means(node.func, other))

    def means(self, name: ast.expr, other: "Function") -> bool:
        owner, _, last = ast.unparse(name).rpartition(".")
        if last != other.node.name or other is self:
            return False
        if other.module == "client":
            return owner.endswith("api") or (self.module == "client" and owner in ("", "self"))
        return self.module == other.module or not (last.startswith("_") or owner.endswith("api"))


FUNCTIONS = [
    Function(file.stem, node)
    for file in sorted(FORGE.glob("*.py"))
    for top in ast.parse(file.read_text("utf-8")).body
    for node in (top.body if isinstance(top, ast.ClassDef) else [top])
    if isinstance(node, ast.FunctionDef)
]


@dataclass
class Frame:
    """A function, with the expressions that one chain of callers gives it."""

    function: Function
    caller: "Frame | None" = None
    given: dict[str, "Value"] = field(default_factory=dict)

    @property
    def chain(self) -> list[Function]:
        return [self.function, *(self.caller.chain if self.caller else [])]

    def enter(self, function: Function, call: ast.Call) -> "Frame":
        names = [each.arg for each in function.node.args.args if each.arg != "self"]
        given = {name: Value(node, self) for name, node in zip(names, call.args, strict=False)}
        for keyword in call.keywords:
            value = Value(keyword.value, self)
            given |= {keyword.arg: value} if keyword.arg else value.entries()
        return Frame(function, self, given)

    def rest(self) -> dict[str, "Value"]:
        """What its ``**`` parameter takes."""
        named = [each.arg for each in (*self.function.node.args.args, *self.function.node.args.kwonlyargs)]
        return {name: value for name, value in self.given.items() if name not in named}

    def lookup(self, name: str) -> list["Value"]:
        if name in self.given:
            return [self.given[name]]
        found = []
        for node in ast.walk(self.function.node):
            match node:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    pairs = list(zip(targets, values, strict=True))
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    pairs = [(target, value)]
                case _:
                    continue
            found += [Value(value, self) for target, value in pairs if ast.unparse(target) == name]
        return found

    def shapes(self) -> Iterator[Any]:
        """The types that it decodes JSON to, itself or through a function of its module."""
        for node in ast.walk(self.function.node):
            match node:
                case ast.Call(name, _, keywords) if ast.unparse(name) == "msgspec.json.decode":
                    yield from (Value(each.value, self).evaluate() for each in keywords if each.arg == "type")
                case ast.Call(ast.Name() as name):
                    for function in FUNCTIONS:
                        if function not in self.chain and self.function.means(name, function):
                            yield from self.enter(function, node).shapes()

    def __getitem__(self, name: str) -> Any:
        """For ``eval``, which turns to the module's names at a KeyError."""
        for value in self.lookup(name):
            return value.evaluate()
        raise KeyError(name)


@dataclass
class Value:
    node: ast.expr
    frame: Frame

    def evaluate(self) -> Any:
        names = vars(import_module(f"gitea_agent.forge.{self.frame.function.module}"))
        return eval(ast.unparse(self.node), dict(names), self.frame)

    def at(self, node: ast.expr) -> "Value":
        return Value(node, self.frame)

    def texts(self) -> set[str]:
        """Each string that it can be, with {} for a part that is known only at run time."""
        options: list[Value] = []
        match self.node:
            case ast.Constant(str(text)):
                return {text}
            case ast.JoinedStr(parts):
                return set(map("".join, product(*(self.at(part).texts() for part in parts))))
            case ast.FormattedValue(inner):
                options = [self.at(inner)]
            case ast.IfExp(_, either, other):
                options = [self.at(either), self.at(other)]
            case ast.Name(name):
                options = self.frame.lookup(name)
            case ast.Call(ast.Name("quote"), [inner]) if "full_name" in ast.unparse(inner):
                return {"{}/{}"}
            case ast.Call(name) | (ast.Attribute(attr="path") as name):
                options = [
                    Value(node.value, Frame(function))
                    for function in FUNCTIONS
                    if self.frame.function.means(name, function) and ast.unparse(function.node.returns) == "str"
                    for node in ast.walk(function.node)
                    if isinstance(node, ast.Return) and node.value
                ]
        return {text for option in options for text in option.texts()} or {"{}"}

    def entries(self) -> dict[str, "Value"]:
        """Of a dictionary, as far as its keys are written out."""
        options: list[Value] = []
        match self.node:
            case ast.Dict(keys, values):
                pairs = [(key, self.at(value)) for key, value in zip(keys, values, strict=True)]
                spread = {name: each for key, value in pairs if not key for name, each in value.entries().items()}
                return spread | {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}
            case ast.Name(name) if (rest := self.frame.function.node.args.kwarg) and rest.arg == name:
                return self.frame.rest()
            case ast.Name(name):
                options = self.frame.lookup(name)
            case ast.IfExp(_, either, other) | ast.BinOp(either, _, other):
                options = [self.at(either), self.at(other)]
            case ast.ListComp(item):
                options = [self.at(item)]
        return {name: value for option in options for name, value in option.entries().items()}


def frames(function: Function, below: tuple[Function, ...] = ()) -> Iterator[Frame]:
    sites = [(caller, call) for caller in FUNCTIONS if caller not in below for call in caller.calls(function)]
    for caller, call in sites:
        yield from (frame.enter(function, call) for frame in frames(caller, (*below, function)))
    is_property = any("property" in ast.unparse(each) for each in function.node.decorator_list)
    if not sites and (is_property or function.module != "client"):
        yield Frame(function)


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, Value]
    body: dict[str, Value]
    shapes: list[Any]
    place: str


def requests() -> Iterator[Request]:
    """All go through ``Client.stream``. Those for a page of the site, such as an attachment, have no description."""
    for frame in frames(next(each for each in FUNCTIONS if (each.module, each.node.name) == ("client", "stream"))):
        assert frame.caller
        place = f"{frame.chain[-1].module}.{frame.chain[-1].node.name}"
        shapes = list(frame.caller.shapes())
        sent = {name: value.entries() for name, value in frame.rest().items()}
        query, body = sent.get("params", {}) | sent.get("files", {}), sent.get("json", {})
        for method, path in product(frame.given["method"].texts(), frame.given["path"].texts()):
            if not path.startswith("/attachments/"):
                yield Request(method, path.removeprefix("/api/v1"), query, body, shapes, place)


class Description:
    def __init__(self, document: Schema) -> None:
        self.document = document
        self.routes = {
            f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}": operation
            for path, operations in document["paths"].items()
            for method, operation in operations.items()
        }
        #: One struct serves several routes, so an optional field is lacking only if none of them has it.
        self.fields: dict[str, bool] = {}

    def problems(self, wanted: list[Request]) -> dict[str, str]:
        found = {what: f"{why} ({each.place})" for each in wanted for what, why in self.of_request(each)}
        found |= {name: "no answer has this field" for name, seen in self.fields.items() if not seen}
        if self.fields.get("Run.id") and not (self.fields.get("Run.head_sha") or self.fields.get("Run.commit_sha")):
            found["Run.commit"] = "no answer has either name for it"
        return {what: why for what, why in found.items() if what not in UNDESCRIBED}

    def resolve(self, schema: Schema) -> Schema:
        if "$ref" not in schema:
            return schema
        _, section, name = schema["$ref"].split("/")
        return self.resolve(self.document[section][name])

    def of_request(self, request: Request) -> Iterator[tuple[str, str]]:
        route = f"{request.method} {request.path}"
        if (operation := self.routes.get(route)) is None:
            yield route, "no such route"
            return
        parameters = operation.get("parameters", [])
        query = {each["name"]: each for each in parameters if each["in"] in ("query", "formData")}
        required = [name for name in query if query[name].get("required")]
        yield from self.of_sent(f"{route} ?", request.query, {"properties": query, "required": required})
        body = next((each["schema"] for each in parameters if each["in"] == "body"), {})
        yield from self.of_sent(f"{route} body.", request.body, body)
        answers = [self.resolve(answer) for status, answer in operation["responses"].items() if status.startswith("2")]
        schema = next((answer["schema"] for answer in answers if "schema" in answer), {})
        for shape in request.shapes:
            yield from self.of_decoded(f"{route} answer", inspect.type_info(shape), schema)

    def of_sent(self, prefix: str, sent: dict[str, Value], schema: Schema) -> Iterator[tuple[str, str]]:
        schema = self.resolve(self.resolve(schema).get("items", schema))
        yield from (
            (prefix + name, "required, and not sent") for name in schema.get("required", []) if name not in sent
        )
        for name, value in sent.items():
            if (described := schema.get("properties", {}).get(name)) is None:
                yield prefix + name, "no such parameter"
            elif (choices := described.get("enum")) and (others := value.texts() - {"{}", *choices}):
                yield f"{prefix}{name}={min(others)}", f"not one of {choices}"
            elif value.entries() and "additionalProperties" not in self.resolve(described):
                yield from self.of_sent(f"{prefix}{name}.", value.entries(), described)

    def of_decoded(self, where: str, shape: inspect.Type, schema: Schema) -> Iterator[tuple[str, str]]:
        schema = self.resolve(schema)
        options = shape.types if isinstance(shape, inspect.UnionType) else (shape,)
        if any(isinstance(each, inspect.AnyType | inspect.RawType | inspect.CustomType) for each in options):
            return
        match next((each for each in options if JSON_TYPES.get(type(each), "") == schema.get("type")), None):
            case None:
                yield where, f"described as {schema.get('type', 'nothing')}, which is not what is decoded"
            case inspect.ListType(item_type=item):
                yield from self.of_decoded(f"{where}[]", item, schema["items"])
            case inspect.StructType(cls=struct, fields=fields):
                if not any(each.encode_name in schema.get("properties", {}) for each in fields):
                    yield where, f"has no field of {struct.__name__}"
                for each in fields:
                    described = schema.get("properties", {}).get(each.encode_name)
                    owner = next(c for c in struct.__mro__ if each.name in vars(c).get("__annotations__", {}))
                    name = f"{owner.__name__}.{each.name}"
                    self.fields[name] = self.fields.get(name, False) or described is not None
                    if described is not None:
                        yield from self.of_decoded(f"{where}.{each.encode_name}", each.type, described)
                    elif each.required:
                        yield f"{where}.{each.encode_name}", "needed, and not in the answer"


def main(sources: list[str]) -> int:
    wanted, faults = list(requests()), 0
    for source in sources:
        is_url = source.startswith(("http://", "https://"))
        text = httpx2.get(source, timeout=60).raise_for_status().content if is_url else Path(source).read_bytes()
        description = Description(json.loads(text))
        problems = description.problems(wanted)
        routes = {(each.method, each.path) for each in wanted}
        print(f"{source}: {len(routes)} routes, {len(description.fields)} fields")
        for what, why in sorted(problems.items()):
            print(f"  {'lacks' if what in OPTIONAL else 'FAULT'} {what}: {why}")
        faults += len(problems.keys() - OPTIONAL)
    return int(faults > 0)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(SAMOVAR_HOME=home, DJANGO_SETTINGS_MODULE="samovar.settings")
        django.setup()
        sys.exit(main(sys.argv[1:]))
