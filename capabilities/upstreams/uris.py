"""An upstream's URIs as clients see them: ``samovar://NAME/`` and then the URI, so a template stays a template."""

from typing import Any

SCHEME = "samovar://"


def public(upstream: str, uri: str) -> str:
    return f"{SCHEME}{upstream}/{uri}"


def split(uri: str) -> tuple[str, str]:
    """The upstream's name and its own URI. Both are empty for a URI that is not the hub's."""
    upstream, _, own = uri.removeprefix(SCHEME).partition("/")
    return (upstream, own) if uri.startswith(SCHEME) and own else ("", "")


def restored(upstream: str, value: Any) -> Any:
    """Arguments in which each URI of this upstream is its own again, as a model hands back what it was given."""
    if isinstance(value, str):
        return value.removeprefix(public(upstream, ""))
    if isinstance(value, list):
        return [restored(upstream, each) for each in value]
    if isinstance(value, dict):
        return {key: restored(upstream, each) for key, each in value.items()}
    return value
