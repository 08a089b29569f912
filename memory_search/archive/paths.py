"""The paths from which this installation may read logs, with refusals in the user's language."""

from pathlib import Path

from django.conf import settings
from django.utils.translation import gettext

from memory_search.readers import roots
from samovar.core.errors import NotFound


def default_folders() -> list[Path]:
    return roots.default_folders(settings.CODEX_HOME)


def checked_root(path: str | Path) -> Path:
    return roots.checked_root(path, settings.CODEX_HOME, gettext)


def no_logs(root: Path, cause: str = "") -> NotFound:
    return roots.no_logs(root, cause, gettext)
