"""`@capability`: a typed function becomes a definition, and its annotations become schemas of the supported subset."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, get_type_hints

import msgspec
from msgspec import inspect as info

from capabilities.kernel.definitions import DEFAULT_TIMEOUT, Behavior, Call, Definition, Risk
from capabilities.kernel.documents import Json, dumps
from capabilities.kernel.errors import DefinitionError, Refusal
from capabilities.kernel.schemas import DIALECT, Schema, unsupported

# Annotated[int, Param(description="How many.", ge=1, le=50)]; also min_length and max_length.
Param = msgspec.Meta


def capability(
    code: str,
    *,
    description: str | None = None,
    version: str = "1.0.0",
    behavior: Behavior = Behavior.READ_ONLY,
    risk: Risk = Risk.LOW,
    timeout: float | None = DEFAULT_TIMEOUT,
    scopes: Iterable[str] = (),
    tenants: Iterable[str] = (),
    orgs: Iterable[str] = (),
    bound: bool = False,
    restricted: bool = False,
    input_schema: Json | None = None,
    output_schema: Json | None = None,
) -> Callable[[Callable[..., Any]], Definition]:
    """Declare a capability, in an app's `capabilities.py`.

    The docstring is the description. A parameter annotated `Caller` or `Call` is filled in by
    the hub; the others are the arguments, and with the return type they give the schemas.
    With `input_schema`, the arguments are passed as keywords exactly as they were sent.
    """

    def define(function: Callable[..., Any]) -> Definition:
        try:
            signature = _Signature(function, typed=input_schema is None)
            takes = input_schema or schema_for(signature.arguments)
            gives = output_schema or schema_for(signature.returns)
            schemas = [Schema.strict({"$schema": DIALECT} | given) for given in (takes, gives)]
        except DefinitionError as error:
            raise DefinitionError(f"{code}: {error.message}", error.code) from None
        return Definition(
            code=code,
            description=description or inspect.getdoc(function) or "",
            input=schemas[0],
            output=schemas[1],
            executor=signature.execute,
            version=version,
            behavior=Behavior(behavior),
            risk=Risk(risk),
            timeout=timeout,
            scopes=_set_of(scopes),
            tenants=_set_of(tenants),
            orgs=_set_of(orgs),
            bound=bound,
            restricted=restricted,
        )

    return define


class _Signature:
    """Carries JSON into a function's parameters, and its return value back."""

    def __init__(self, function: Callable[..., Any], *, typed: bool) -> None:
        from samovar.core.identity import Caller  # Needs the models, which load after this package.

        if inspect.iscoroutinefunction(function):
            raise DefinitionError("an executor is a plain function, not an async one.")
        hints = get_type_hints(function, include_extras=True)
        self.function = function
        self.returns = hints.pop("return", Any)
        self.call_names = [name for name, hint in hints.items() if hint is Call]
        self.caller_names = [name for name, hint in hints.items() if hint is Caller]
        self.arguments: type[msgspec.Struct] | None = None
        if not typed:
            return
        fields = []
        for name, parameter in inspect.signature(function).parameters.items():
            if name not in hints or parameter.kind is parameter.VAR_KEYWORD:
                raise DefinitionError(f"annotate the parameter {name!r}, or give input_schema.")
            if hints[name] not in (Call, Caller):
                required = parameter.default is parameter.empty
                fields.append((name, hints[name], msgspec.NODEFAULT if required else parameter.default))
        self.arguments = msgspec.defstruct("Arguments", fields, rename="camel", kw_only=True)

    def execute(self, call: Call, arguments: Json) -> Any:
        if self.arguments is not None:
            try:
                # The schema has checked the types; lax conversion only lets 2.0 be the integer 2.
                parsed = msgspec.convert(arguments, self.arguments, strict=False)
            except msgspec.ValidationError as error:
                raise Refusal(f"The arguments are not valid: {error}.") from None
            arguments = msgspec.structs.asdict(parsed)
        given: Json = dict.fromkeys(self.call_names, call)
        given |= dict.fromkeys(self.caller_names, call.caller)
        # Through JSON and back, so that the output schema sees exactly what a client would.
        return msgspec.json.decode(msgspec.json.encode(self.function(**arguments | given)))


def _set_of(values: Iterable[str]) -> frozenset[str]:
    return frozenset([values] if isinstance(values, str) else values)


class Shape(msgspec.Struct, rename="camel"):
    """Base of results and nested arguments. Fields are snake_case here, camelCase on the wire."""


_Record = info.StructType | info.DataclassType | info.TypedDictType
_NOT_IN_SUBSET = ("gt", "lt", "multiple_of", "pattern")


def schema_for(annotation: Any) -> Json:
    try:
        described = info.type_info(annotation)
    except TypeError as error:
        raise unsupported("$", str(error)) from None
    return {"$schema": DIALECT, **_node(described, "$", ())}


def _node(kind: info.Type, path: str, within: tuple[type, ...]) -> Json:
    for constraint in _NOT_IN_SUBSET:
        if getattr(kind, constraint, None) is not None:
            raise unsupported(path, f"Param({constraint}=...) is not supported")
    match kind:
        case info.Metadata():
            described = _given(description=(kind.extra_json_schema or {}).get("description"))
            return _node(kind.type, path, within) | described
        case info.UnionType(types=(only, info.NoneType()) | (info.NoneType(), only)):
            node = _node(only, path, within)
            nullable_enum = {"enum": [*node["enum"], None]} if "enum" in node else {}
            return node | {"type": [node["type"], "null"]} | nullable_enum
        case info.BoolType():
            return {"type": "boolean"}
        case info.IntType():
            return _given(type="integer", minimum=kind.ge, maximum=kind.le)
        case info.FloatType():
            return _given(type="number", minimum=kind.ge, maximum=kind.le)
        case info.StrType():
            return _given(type="string", minLength=kind.min_length, maxLength=kind.max_length)
        case info.DateTimeType() | info.DateType() | info.UUIDType():
            return {"type": "string"}
        case info.LiteralType():
            return _enum(list(kind.values))
        case info.EnumType():
            return _enum([member.value for member in kind.cls])
        case info.ListType() | info.VarTupleType():
            items = _node(kind.item_type, f"{path}.items", within)
            return _given(type="array", items=items, minItems=kind.min_length, maxItems=kind.max_length)
        case info.DictType(key_type=info.StrType() | info.AnyType(), value_type=info.AnyType()):
            return {"type": "object"}
        case info.StructType() | info.DataclassType() | info.TypedDictType():
            return _record(kind, path, within)
        case _:
            raise unsupported(path, f"no supported schema describes a {type(kind).__name__}")


def _record(kind: _Record, path: str, within: tuple[type, ...]) -> Json:
    if kind.cls in within:
        raise unsupported(path, "a type cannot contain itself")
    properties = {}
    for field in kind.fields:
        node = _node(field.type, f"{path}.properties.{field.encode_name}", (*within, kind.cls))
        if field.default not in (msgspec.NODEFAULT, None, "", ()):
            # The subset has no `default` keyword, yet a model should know.
            default = f"Default: {dumps(field.default)}."
            node["description"] = f"{node.get('description', '')} {default}".lstrip()
        properties[field.encode_name] = node
    required = [field.encode_name for field in kind.fields if field.required]
    return _given(type="object", properties=properties, required=required or None, additionalProperties=False)


def _enum(values: list[Any]) -> Json:
    return {"type": "string" if isinstance(values[0], str) else "integer", "enum": values}


def _given(**keywords: Any) -> Json:
    return {keyword: value for keyword, value in keywords.items() if value is not None}
