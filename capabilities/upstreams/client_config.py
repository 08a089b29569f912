"""The servers in a client's settings, as Claude, Cursor, VS Code, Windsurf, Gemini and Codex write them."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyjson5
from anyascii import anyascii

from samovar.core.errors import SamovarError

#: Claude Code keeps its history in the same file.
MAX_BYTES = 64 * 2**20
_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_SETTINGS_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex", ".claude")
_LONGEST_NAME = 32
_LONGEST_TIMEOUT = 600


class Disabled(SamovarError):
    """Nothing is wrong with such an entry."""


class _Settings(msgspec.Struct):
    type: str = ""
    url: str = ""
    server_url: str = msgspec.field(default="", name="serverUrl")
    http_url: str = msgspec.field(default="", name="httpUrl")
    headers: dict[str, str] | None = None
    command: str = ""
    args: list[str | int | float] | None = None
    env: dict[str, str | int | float | bool | None] | None = None
    disabled: bool = False
    cwd: str | None = None
    env_file: str = msgspec.field(default="", name="envFile")
    # Codex's
    enabled: bool = True
    env_vars: list[str] = []
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    tool_timeout_sec: float = 0


class Entry(NamedTuple):
    key: str
    settings: Any
    #: What ``${workspaceFolder}`` and a relative ``cwd`` refer to.
    workspace: Path
    #: In a file of several projects.
    project: str = ""

    def __str__(self) -> str:
        return f"{self.key} of {self.project}" if self.project else self.key


@dataclass(frozen=True)
class Server:
    key: str
    url: str
    command: str
    folder: str
    secrets: dict[str, str] = field(repr=False)
    timeout: int

    def names(self) -> Iterator[str]:
        """Names for its upstream, the best first. 高德 maps becomes gaode-maps, and then gaode-maps-2."""
        name = re.sub(r"[^a-z0-9_-]+", "-", anyascii(self.key).lower()).strip("-_")
        name = name if name[:1].isalpha() else f"server-{name}".rstrip("-")
        yield name[:_LONGEST_NAME]
        for number in range(2, 1000):
            yield f"{name[: _LONGEST_NAME - 4]}-{number}"


def entries_in(file: Path) -> list[Entry]:
    document, file = _read(file), file.absolute()
    in_settings = file.parent.name in _SETTINGS_FOLDERS
    workspace = file.parents[1] if in_settings else file.parent
    entries = [Entry(key, settings, workspace) for key, settings in _servers(document).items()]
    match document:
        case {"projects": dict(projects)}:
            for path, project in projects.items():
                entries += [Entry(key, each, Path(path), path) for key, each in _servers(project).items()]
    if not entries:
        raise _bad('The file lists no server under "mcpServers", "servers" or "mcp_servers".')
    return entries


def _read(file: Path) -> Any:
    """Editors save JSON with comments and trailing commas."""
    try:
        with file.open("rb") as source:
            content = source.read(MAX_BYTES + 1)
    except OSError as error:
        raise SamovarError("unreadable_file", f"{file} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise _bad(f"The file is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    text = content.decode(json.detect_encoding(content), errors="replace")
    try:
        return tomllib.loads(text) if file.suffix.lower() == ".toml" else pyjson5.decode(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _bad(f"The file is not valid TOML: {error}.") from None
    except pyjson5.Json5Exception as error:
        place = re.search(r"near (\d+)", str(error.message))
        line = text.count("\n", 0, int(place[1]) - 1 if place else None) + 1
        raise _bad(f"The file is not valid JSON, at line {line}.") from None


def _servers(document: Any) -> dict[str, Any]:
    match document:
        case {"mcpServers": dict(found)} | {"servers": dict(found)} | {"mcp_servers": dict(found)}:
            return found
        case {"mcp": {"servers": dict(found)}}:
            return found
    return {}


def server_from(entry: Entry, environment: Mapping[str, str]) -> Server:
    try:
        given = msgspec.convert(entry.settings, _Settings)
    except msgspec.ValidationError as error:
        raise _bad(f"It is malformed: {error}.") from None
    if given.disabled or not given.enabled:
        raise Disabled("disabled", "It is disabled in the file.")
    if given.type.lower() == "sse":
        raise _bad("It uses the old SSE transport.", "Add the address of its Streamable HTTP endpoint.")
    if given.env_file:
        raise _bad("It needs an envFile.", "Add it with `upstream add`, and name each of its variables with --env.")
    variables = {
        "workspaceFolder": str(entry.workspace),
        "workspaceFolderBasename": entry.workspace.name,
        "userHome": str(Path.home()),
        "pathSeparator": "/",
        "/": "/",
        **environment,
    }

    def expand(value: object) -> str:
        text = value if isinstance(value, str) else json.dumps(value)
        return _REFERENCE.sub(lambda reference: _resolve(reference[1], variables), text)

    url = given.url or given.server_url or given.http_url
    secrets = _headers(given, variables) if url else _environment(given, variables)
    words = list(map(expand, [given.command, *(given.args or ())])) if given.command else []
    folder = folder_for(shlex.join(words), entry.workspace)
    if words and given.cwd:
        folder = str(entry.workspace / Path(expand(given.cwd)).expanduser())
    command = resolve_program(shlex.join(words), folder)
    filled = {name: expand(value) for name, value in secrets.items() if value is not None}
    return Server(
        entry.key,
        expand(url).strip(),
        command,
        folder,
        filled,
        int(min(max(0, given.tool_timeout_sec), _LONGEST_TIMEOUT)),
    )


def _headers(given: _Settings, variables: Mapping[str, str]) -> Mapping[str, object]:
    named = {header: f"${{{name}}}" for header, name in given.env_http_headers.items() if variables.get(name)}
    bearer = {"Authorization": f"Bearer ${{{given.bearer_token_env_var}}}"} if given.bearer_token_env_var else {}
    return {**(given.headers or {}), **given.http_headers, **named, **bearer}


def _environment(given: _Settings, variables: Mapping[str, str]) -> Mapping[str, object]:
    return {**{name: f"${{{name}}}" for name in given.env_vars if variables.get(name)}, **(given.env or {})}


def folder_for(command: str, here: Path) -> str:
    """``here``, if the command has an argument that is a path from there. Otherwise it needs no folder."""
    with suppress(ValueError):
        paths = [word.rpartition("=")[2] for word in shlex.split(command)[1:]]
        relative = [path for path in paths if {".", "/"} & {*path} and not path.startswith("/")]
        if any(os.path.lexists(here / path) for path in relative):
            return str(here)
    return ""


def resolve_program(command: str, folder: str = "") -> str:
    """With the program's full path: the server may have another PATH and folder than this shell."""
    try:
        program, *arguments = shlex.split(command)
    except ValueError:
        return command
    found = shutil.which(Path(folder or ".").absolute() / Path(program).expanduser() if "/" in program else program)
    return shlex.join([str(Path(found).absolute()) if found else program, *arguments])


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
