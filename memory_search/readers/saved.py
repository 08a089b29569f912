"""Long output that a tool keeps in a file beside its log. A log is untrusted, and so is the path that it gives."""

import io
import os
import stat
from pathlib import Path

from memory_search.events import CUT, END_CHARACTERS

_FLAGS = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class UnreadOutput(Exception):
    """The message says why."""


def read_saved(home: Path, name: str) -> str:
    """The text of the file that ``name``, a relative path with ``/`` and no link on its way, has below ``home``."""
    parts = name.split("/")
    if any(part in ("", ".", "..") or "\\" in part or "\0" in part for part in parts):
        raise UnreadOutput("leads out of the session's folder")
    try:
        path = home.resolve().joinpath(*parts)
        if Path(os.path.realpath(path)) != path:
            raise UnreadOutput("is behind a link")
        if not stat.S_ISREG((found := path.lstat()).st_mode):
            raise UnreadOutput("is not a regular file")
        with os.fdopen(os.open(path, _FLAGS), "rb") as file:
            if not os.path.samestat(found, os.fstat(file.fileno())):
                raise UnreadOutput("was replaced while it was read")
            reading = io.TextIOWrapper(file, "utf-8", errors="replace", newline="")
            text = reading.read(2 * END_CHARACTERS)
            if not reading.read(1):
                return text
            text = text[:END_CHARACTERS]
            file.seek(max(found.st_size - 4 * END_CHARACTERS, 0))
            return text + CUT + file.read(4 * END_CHARACTERS).decode(errors="replace")[-END_CHARACTERS:]
    except (FileNotFoundError, NotADirectoryError):
        raise UnreadOutput("is missing") from None
    except OSError as error:
        raise UnreadOutput(f"cannot be read ({error.strerror or type(error).__name__})") from None
