"""An upstream's URIs as clients see them: ``samovar://NAME/`` and then the URI, so a template stays a template."""

import glob
import posixpath
import re
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

SCHEME = "samovar://"


def public(upstream: str, uri: str) -> str:
    return f"{SCHEME}{upstream}/{uri}"


def split(uri: str) -> tuple[str, str]:
    """The upstream's name and its own URI. Both are empty for a URI that is not the hub's."""
    upstream, _, own = uri.removeprefix(SCHEME).partition("/")
    return (upstream, own) if uri.startswith(SCHEME) and own else ("", "")


def plain(uri: str) -> str:
    """Without what a server may ignore: letter case, escapes, dot segments, white space, the query and the fragment."""
    text = re.sub(r"[\x00-\x20]", "", unquote(re.split("[?#]", uri)[0])).casefold().replace("\\", "/")
    scheme, colon, rest = text.partition(":")
    return scheme + colon + posixpath.normpath(f"/{rest.lstrip('/')}").lstrip("/")


def closeness(template: str, plain_uri: str) -> int | None:
    """How many characters of the URI the template spells out, or None if it does not fit."""
    fixed = plain(re.sub(r"\{[^{}]*\}", "{}", re.sub(r"\{[?#&][^{}]*\}", "", template))).split("{}")
    return sum(map(len, fixed)) if fnmatchcase(plain_uri, "*".join(map(glob.escape, fixed))) else None


def restored(upstream: str, value: Any) -> Any:
    """Arguments in which each URI of this upstream is its own again, as a model hands back what it was given."""
    if isinstance(value, str):
        return value.removeprefix(public(upstream, ""))
    if isinstance(value, list):
        return [restored(upstream, each) for each in value]
    if isinstance(value, dict):
        return {key: restored(upstream, each) for key, each in value.items()}
    return value
