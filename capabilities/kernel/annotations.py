"""Schemas of the supported subset, written from type annotations."""

from typing import Any

import msgspec
from msgspec import inspect as info

from capabilities.kernel.documents import Json, dumps
from capabilities.kernel.subset import DIALECT, unsupported

# Annotated[int, Param(description="How many.", ge=1, le=50)]; also min_length and max_length.
Param = msgspec.Meta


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
