"""The servers in a client's ``mcp.json``, as Claude, Cursor, VS Code, Windsurf and Gemini write it."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyjson5

from samovar.core.errors import SamovarError

MAX_BYTES = 4 * 2**20
_REFERENCE = re.compile(r"\$\{([^{}]*)\}")


class _Entry(msgspec.Struct, rename="camel"):
    type: str = ""
    url: str = ""
    server_url: str = ""
    http_url: str = ""
    headers: dict[str, str] | None = None
    command: str = ""
    args: list[str | int | float] | None = None
    env: dict[str, str | int | float | bool | None] | None = None
    disabled: bool = False
    cwd: str = ""
    env_file: str = ""


@dataclass(frozen=True)
class Server:
    name: str
    url: str
    command: str
    secrets: dict[str, str] = field(repr=False)


def entries_in(content: bytes) -> dict[str, Any]:
    """Editors save these files with comments and trailing commas."""
    if len(content) > MAX_BYTES:
        raise _bad(f"The file is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    text = content.decode(json.detect_encoding(content), errors="replace")
    try:
        document = pyjson5.decode(text)
    except pyjson5.Json5Exception as error:
        place = re.search(r"near (\d+)", str(error.message))
        line = text.count("\n", 0, int(place[1]) - 1 if place else None) + 1
        raise _bad(f"The file is not valid JSON, at line {line}.") from None
    match document:
        case {"mcpServers": dict(found)} | {"servers": dict(found)} | {"mcp": {"servers": dict(found)}} if found:
            return found
    raise _bad('The file lists no server under "mcpServers" or "servers".')


def server_from(key: str, given: Any, variables: Mapping[str, str]) -> Server:
    try:
        entry = msgspec.convert(given, _Entry)
    except msgspec.ValidationError as error:
        raise _bad(f"It is malformed: {error}.") from None
    if entry.disabled:
        raise _bad("It is disabled in the file.")
    if entry.type.lower() == "sse":
        raise _bad("It uses the old SSE transport.", "Add the address of its Streamable HTTP endpoint.")
    if entry.cwd or entry.env_file:
        raise _bad("It needs a cwd or an envFile.", "Add it with absolute paths and --env instead.")

    def expand(value: object) -> str:
        text = value if isinstance(value, str) else json.dumps(value)
        return _REFERENCE.sub(lambda reference: _resolve(reference[1], variables), text)

    url = entry.url or entry.server_url or entry.http_url
    words = [entry.command, *(entry.args or ())] if entry.command else []
    secrets: Mapping[str, object] = (entry.headers if url else entry.env) or {}
    return Server(
        name=re.sub(r"[^a-z0-9_-]+", "-", key.lower()).strip("-_")[:32],
        url=expand(url).strip(),
        command=shlex.join(map(expand, words)),
        secrets={name: expand(value) for name, value in secrets.items() if value is not None},
    )


def _resolve(reference: str, variables: Mapping[str, str]) -> str:
    """``${NAME}``, ``${NAME:-default}`` and ``${env:NAME}``. VS Code's ``${input:some-id}`` is read from SOME_ID."""
    name, has_default, default = reference.removeprefix("env:").partition(":-")
    if name.startswith("input:"):
        name = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
    if variables.get(name) or has_default:
        return variables.get(name) or default
    raise _bad(f"It needs the variable {name}.", "Set it, and import the file again.")


def _bad(message: str, hint: str = "") -> SamovarError:
    return SamovarError("invalid_client_config", message, hint=hint)
