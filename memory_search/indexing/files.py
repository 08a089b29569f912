"""This machine's index files, one for each tenant: where they are, and the connections to them."""

import logging
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.utils.translation import gettext as _

from memory_search.fts.engine import SearchIndex, create_search_index
from memory_search.fts.records import EVERYTHING
from memory_search.fts.store import IndexDamaged, IndexUnavailable
from memory_search.locks import exclusive, memory_folder
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import Conflict, SamovarError
from samovar.core.identity import Caller
from samovar.core.models import Tenant
from samovar.home import write_private

logger = logging.getLogger(__name__)

_IDLE_CONNECTIONS = 4
_FILE_NAME = re.compile(r"index-(\d+)\.(?:db|path)")
_lock = threading.Lock()
_idle: dict[int, list[tuple[tuple[Path, int], SearchIndex]]] = defaultdict(list)
_in_memory: dict[int, SearchIndex] = {}


class IndexFailed(SamovarError):
    status = 503


def default_path(tenant_id: int) -> Path:
    return memory_folder() / f"index-{tenant_id}.db"


def find_path(tenant_id: int) -> Path:
    try:
        return Path(_pointer(tenant_id).read_text("utf-8"))
    except (FileNotFoundError, NotADirectoryError):
        return default_path(tenant_id)


@contextmanager
def open_index(tenant_id: int) -> Iterator[SearchIndex]:
    """The tenant's index, for this thread alone. One that turns out to be damaged is deleted, and so built again."""
    path = find_path(tenant_id)
    index = _take(tenant_id, path) or _open(tenant_id, path)
    index.budget = settings.MEMORY_INDEX_BYTES or None
    identity, sound = _identity(path), True
    try:
        yield index
    except IndexDamaged as error:
        sound = False
        _delete(path)
        message = _("The search index was damaged, and is being built again from the archive.")
        raise IndexFailed("index_damaged", message, hint=_("Try again shortly."), retryable=True) from error
    except IndexUnavailable as error:
        sound = False
        message = _("The search index cannot be used: %(cause)s.") % {"cause": error}
        raise IndexFailed("index_unavailable", message, hint=_("Check its disk. Nothing is lost.")) from error
    finally:
        if not index.degraded:
            with _lock:
                if kept := sound and len(_idle[tenant_id]) < _IDLE_CONNECTIONS:
                    _idle[tenant_id].append((identity, index))
            if not kept:
                index.close()


def close_idle() -> None:
    with _lock:
        for connections in _idle.values():
            while connections:
                connections.pop()[1].close()


def delete_orphans() -> None:
    """The indexes of tenants that were deleted."""
    held = {int(name[1]) for file in memory_folder().glob("index-*") if (name := _FILE_NAME.fullmatch(file.name))}
    for tenant_id in held.difference(Tenant.objects.values_list("pk", flat=True)):
        _delete(find_path(tenant_id))
        _pointer(tenant_id).unlink(missing_ok=True)


def move_index(path: str, *, by: Caller) -> Path:
    """Move the tenant's index on this machine to ``path``, or back to its default if that is empty.

    The old file is deleted only once the new one is whole and in use.
    """
    by.require(scopes.OPERATOR)
    hint = _("Give the full path of a new file, or of a folder, that Samovar may write to.")
    try:
        target = Path(path).expanduser() if path else default_path(by.tenant_id)
        if not target.is_absolute():
            raise SamovarError("invalid_path", _("The path is not absolute."), hint=hint)
        target = (target / default_path(by.tenant_id).name if target.is_dir() else target).resolve()
        with exclusive(f"index-{by.tenant_id}"):
            if (old := find_path(by.tenant_id)) != target:
                if target == default_path(by.tenant_id):
                    _delete(target)
                if os.path.lexists(target):
                    message = _("There is already a file at %(path)s.") % {"path": target}
                    raise Conflict("path_taken", message, hint=hint)
                _copy(by.tenant_id, target)
                write_private(_pointer(by.tenant_id), str(target))
                _delete(old)
                audit("memory.index_moved", Tenant(pk=by.tenant_id), by=by, path=str(target))
    except (OSError, ValueError, RuntimeError, IndexUnavailable) as error:
        cause = getattr(error, "strerror", None) or error
        message = _("The index cannot be put there: %(cause)s.") % {"cause": cause}
        raise SamovarError("invalid_path", message, hint=hint) from None
    return target


def _copy(tenant_id: int, target: Path) -> None:
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with open_index(tenant_id) as index:
            index.store.copy_to(target)
    except BaseException:
        _delete(target)
        raise


def _pointer(tenant_id: int) -> Path:
    return memory_folder() / f"index-{tenant_id}.path"


def _identity(path: Path) -> tuple[Path, int]:
    try:
        return path, path.stat().st_ino
    except OSError:
        return path, 0


def _take(tenant_id: int, path: Path) -> SearchIndex | None:
    """An idle connection, unless the file has been moved or deleted since it was opened."""
    identity = _identity(path)
    with _lock:
        while _idle[tenant_id]:
            opened_as, index = _idle[tenant_id].pop()
            if opened_as == identity and identity[1]:
                return index
            index.close()
    return None


def _open(tenant_id: int, path: Path) -> SearchIndex:
    try:
        with exclusive(f"open-{tenant_id}"):
            if not path.exists():
                _delete(path)  # its write-ahead log, which would be taken for the new file's
            try:
                index = create_search_index(path, reach=EVERYTHING)
            except IndexDamaged:
                logger.warning("%s is damaged, and is built again from the archive", path)
                _delete(path)
                index = create_search_index(path, reach=EVERYTHING)
    except (IndexUnavailable, OSError) as error:
        if tenant_id not in _in_memory:
            logger.warning("%s cannot be used (%s), so the index is kept in memory", path, error)
        index = create_search_index(path, sqlite_module=None, reach=EVERYTHING)
    if index.degraded:
        return _in_memory.setdefault(tenant_id, index)
    _in_memory.pop(tenant_id, None)
    return index


def _delete(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        with suppress(OSError):
            Path(f"{path}{suffix}").unlink()
