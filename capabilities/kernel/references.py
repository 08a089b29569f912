"""A schema's references: they stay within it, and do not multiply it beyond what can be checked quickly."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from capabilities.kernel.documents import Json
from capabilities.kernel.subset import unsupported

MAX_EXPANDED_NODES = 50_000
MAX_EXPANDED_DEPTH = 200
_KEYWORDS = ("$ref", "$dynamicRef")


def walk(node: Any, path: str = "$") -> Iterator[tuple[str, Json]]:
    """Every object in a document, with its path."""
    if isinstance(node, dict):
        yield path, node
        for key, child in node.items():
            yield from walk(child, f"{path}.{key}")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from walk(child, f"{path}[{index}]")


def check_references(document: Json) -> None:
    """Twenty definitions that each refer twice to the next would take minutes to check one value."""
    anchors: dict[str, Json] = {}
    for path, node in walk(document):
        anchors |= {f"#{node[keyword]}": node for keyword in ("$anchor", "$dynamicAnchor") if keyword in node}
        for keyword in _KEYWORDS:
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
                references = [node[keyword] for keyword in _KEYWORDS if isinstance(node.get(keyword), str)]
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
