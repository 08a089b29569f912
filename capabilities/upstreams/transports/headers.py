"""The parts of a request that the 2026-07-28 revision repeats in its headers."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from capabilities.kernel.documents import Json

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def routing_headers(method: str, params: Json, schemas: dict[str, Json]) -> dict[str, str]:
    """``schemas`` has the input schemas that are known, by the name of their tool."""
    headers = {"Mcp-Method": method}
    if method in _NAMED_BY:
        headers["Mcp-Name"] = _encoded(params.get(_NAMED_BY[method], ""))
    if method == "tools/call" and (schema := schemas.get(params["name"])):
        headers.update(_repeated(schema, params.get("arguments")))
    return headers


def _repeated(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(schema, dict):
        return
    if isinstance(name := schema.get("x-mcp-header"), str) and isinstance(value, str | int | float):
        yield f"Mcp-Param-{name}", _encoded(value)
    if isinstance(properties := schema.get("properties"), dict) and isinstance(value, dict):
        for key, part in value.items():
            yield from _repeated(properties.get(key), part)


def _encoded(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{b64encode(text.encode()).decode()}?="
