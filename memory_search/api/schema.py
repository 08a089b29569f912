"""Typed values in REST: as JSON, and in the OpenAPI document."""

from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiSerializerExtension
from rest_framework.renderers import JSONRenderer

from memory_search import results
from memory_search.events import Event


class StructRenderer(JSONRenderer):
    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        if isinstance(data, msgspec.Struct):
            return msgspec.json.encode(data)
        return super().render(data, accepted_media_type, renderer_context)


class ResultSchema(OpenApiSerializerExtension):
    """Each result is a named component, and always has all of its fields."""

    target_class = results.Result
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: str) -> str:
        return self.target.__name__.removesuffix("Info")

    def map_serializer(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        return build_schema(self.target, auto_schema) | {"required": sorted(self.target.__struct_encode_fields__)}


def build_schema(kind: type, auto_schema: Any = None) -> dict[str, Any]:
    """The JSON Schema of a type, in the dialect of OpenAPI 3.0. All of its parts but results are inlined."""
    _, parts = msgspec.json.schema_components([kind], ref_template="{name}")

    def convert(node: Any) -> Any:
        if isinstance(node, list):
            return [convert(item) for item in node]
        if not isinstance(node, dict):
            return node
        if name := node.get("$ref"):
            result = getattr(results, name, None)
            return auto_schema.resolve_serializer(result, "response").ref if result else convert(parts[name])
        if node.get("title") == "Event":
            return {"type": "array", "items": {}, "description": f"[{', '.join(Event.__struct_encode_fields__)}]"}
        if "prefixItems" in node:
            return {"type": "array", "items": node["prefixItems"][0]}
        if {"type": "null"} in node.get("anyOf", ()):
            return convert(node["anyOf"][0] | node | {"anyOf": [], "nullable": True})
        if "contentEncoding" in node:
            return {"type": "string", "format": "byte"}
        return {key: convert(value) for key, value in node.items() if key not in ("pattern", "default") and value != []}

    return convert(parts[kind.__name__])
