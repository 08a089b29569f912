"""Which files a tool call changes, told from its text, so also for a session whose log is gone."""

import posixpath
import re

from memory_search.events import TOOL_CALL

#: In lower case, and without underscores.
_WRITERS = {"edit", "editfile", "multiedit", "notebookedit", "replace", "strreplacefile", "write", "writefile"}
_EDITOR = "strreplaceeditor"
_ARGUMENT = r'(?:^|[{{,]\s*"){name}"?:\s*(?:"((?:[^"\\]|\\.)+)"|(.+))'
#: The surest first: the text that is written may have a line that starts with "path:".
_PATHS = [re.compile(_ARGUMENT.format(name=name), re.M) for name in ("(?:file|notebook)_?[pP]ath", "path")]
_VIEWING = re.compile(r'(?:^|")command"?:\s*"?view\b', re.M)
_PATCH = "*** Begin Patch"
_PATCHED = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)(?:$|\\n)", re.M)
_LONGEST_NAME = 200


def edited_paths(kind: str, text: str) -> list[str]:
    """As the call wrote them. A shell command that changes a file is not recognised, unless it applies a patch."""
    if kind != TOOL_CALL:
        return []
    tool = text[:_LONGEST_NAME].partition("\n")[0].lower().replace("_", "")
    if tool in _WRITERS or (tool == _EDITOR and not _VIEWING.search(text)):
        if found := next(filter(None, (pattern.search(text) for pattern in _PATHS)), None):
            return [(found[1] or found[2]).strip()]
    elif _PATCH in text:
        return [path.strip() for path in _PATCHED.findall(text)]
    return []


def normal_path(path: str, folder: str = "") -> str:
    path = path.replace("\\", "/")
    is_absolute = path.startswith(("/", "~")) or path[1:3] == ":/"
    return posixpath.normpath(path if is_absolute else posixpath.join(folder.replace("\\", "/"), path))


def file_name(path: str) -> str:
    return posixpath.basename(normal_path(path))


def is_same_file(asked: str, edited: str, folder: str) -> bool:
    """``edited`` is relative to the session's ``folder``. A relative ``asked`` is the end of a path, in any project."""
    asked = re.sub(r"^(?:\.\./|~/)+", "", normal_path(asked)).casefold()
    edited = normal_path(edited, folder).casefold()
    return edited == asked or edited.endswith(f"/{asked}")
