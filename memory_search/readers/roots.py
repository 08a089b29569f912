"""The paths from which logs may be read on this machine. ``_`` translates a refusal."""

import os
from collections.abc import Callable
from pathlib import Path

from memory_search.readers import READERS
from memory_search.readers.folders import full_path
from memory_search.readers.layouts import tool_folders
from memory_search.readers.opencode_storage import is_in_database
from samovar.core.errors import NotFound, SamovarError


def default_folders(bot_home: Path) -> list[Path]:
    """The tools' own folders, where they exist on this machine."""
    folders = dict.fromkeys(folder.resolve() for folder in tool_folders())
    return [folder for folder in folders if folder.is_dir() and not folder.is_relative_to(bot_home)]


def checked_root(path: str | Path, bot_home: Path, _: Callable[[str], str] = str) -> Path:
    """``path`` in full, once it is clear that logs may be read from it."""
    root = full_path(path)
    if root.is_relative_to(bot_home):
        raise SamovarError(
            "bot_home_refused",
            _("%(path)s is in the bot's Codex home, which mixes the sessions of all tenants.") % {"path": root},
            hint=_("The bot's sessions are indexed by themselves, each in its own tenant."),
        )
    if not os.path.lexists(root) and not is_in_database(root):
        message = _("There is no file or folder at %(path)s.") % {"path": root}
        raise NotFound("path_not_found", message, hint=_("Check the path."))
    return root


def no_logs(root: Path, cause: str = "", _: Callable[[str], str] = str) -> NotFound:
    return NotFound(
        "no_logs",
        _("There are no session logs in %(place)s.") % {"place": f"{root}: {cause}" if cause else root},
        hint=_("Give a folder that holds logs of one of these tools, or no path at all: %(tools)s.")
        % {"tools": ", ".join(sorted(READERS))},
    )
