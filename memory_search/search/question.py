"""What a search asks."""

from typing import NamedTuple

FILTERS = ("tool", "project", "role", "session", "since", "until", "surface", "file")


class Question(NamedTuple):
    query: str = ""
    mode: str = "literal"
    limit: int | None = None
    tool: str = ""
    project: str = ""
    role: str = ""
    session: str = ""
    since: str = ""
    until: str = ""
    surface: str = "all"
    file: str = ""
