"""The line of each key in a TOML document, which no parser tells."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

#: Keys, and places in lists.
KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}' r"|'''.*?'{3,5}" r'|"(?:\\.|[^"\\])*"' r"|'[^']*'|#[^\n]*|\S|\n", re.DOTALL
)


def lines_of(text: str) -> dict[KeyPath, int]:
    """``text`` is valid TOML. A key in an inline table has the line of the key or list item that holds the table."""
    lines: dict[KeyPath, int] = {}
    last_of_list: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for line, statement, item_lines in _statements(text + "\n"):
        value: Any = tomllib.loads(statement)
        is_header = statement.startswith("[")
        path = () if is_header else table
        while isinstance(value, dict) and len(value) == 1:
            [(key, value)] = value.items()
            path = (*path, key)
            lines.setdefault(path, line)
            if is_header and isinstance(value, list):
                last_of_list[path] = last_of_list.get(path, -1) + 1
            if path in last_of_list:
                path = (*path, last_of_list[path])
                lines.setdefault(path, line)
        if is_header:
            table = path
        elif isinstance(value, list):
            lines |= {(*path, index): at for index, at in enumerate(item_lines)}
    return lines


def _statements(text: str) -> Iterator[tuple[int, str, list[int]]]:
    """Each header or assignment: its first line, its text, and the first line of each item if it has a list."""
    line, first_line, start, depth, previous = 1, 0, 0, 0, ""
    item_lines: list[int] = []
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n" and first_line and not depth:
            yield first_line, text[start : match.end()], item_lines
            first_line, item_lines = 0, []
        elif token[0] not in "#\n":
            if not first_line:
                first_line, start = line, match.start()
            if depth == 1 and previous in ("[", ",") and token != "]":
                item_lines.append(line)
            depth += (token in ("[", "{")) - (token in ("]", "}"))
            previous = token
        line += token.count("\n")
