"""Adding a log folder, and bringing this machine up to date without a server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import F, Sum

from memory_search import collecting, indexing
from memory_search.archive import Sharing, changing
from memory_search.models import SOURCE, Forgotten, LogFile, Source
from memory_search.readers.base import UnreadableLog
from memory_search.readers.folders import checked_root, find_logs, no_logs
from memory_search.readers.logs import Log, open_log
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller

_TURN_SECONDS = 1.0


def add_source(
    path: str | Path, *, by: Caller, keep_shadowed: bool | None = None, sharing: Sharing | None = None
) -> Source:
    """Follow ``path`` on this machine. Adding it again changes only the options that are given."""
    by.require(scopes.OPERATOR)
    root = checked_root(path)
    if not str(root).isprintable():
        raise SamovarError("invalid_path", f"{str(root)!r} has unprintable characters.", hint="Rename it.")
    where: dict[str, Any] = {"tenant_id": by.tenant_id, "host": settings.HOST_ID, "path": str(root)}
    log = None if Source.objects.filter(**where).exists() and root.is_dir() else _first_log(root)
    with changing(by.tenant_id, access=True) as archive:
        source, _ = Source.objects.get_or_create(**where)
        if keep_shadowed is not None and keep_shadowed != source.keep_shadowed:
            source.keep_shadowed = keep_shadowed
            source.sessions.update(keep_shadowed=keep_shadowed, build=F("build") + 1, revision=archive.revision)
        if sharing is not None:
            source.shared_with_tenant, source.shared_with_project = sharing
            source.sessions.filter(chosen=False).update(**sharing.fields)
        if log and not root.is_dir():  # naming the very file brings a removed session back
            tool, name = log.key
            Forgotten.objects.filter(tenant_id=by.tenant_id, tool=tool, native_id=name, keeper=SOURCE).delete()
            source.files.update(read="")
        source.save()
        audit("memory.source_added", source, by=by, path=source.path)
    collecting.scan_source(source)
    return source


def bring_up_to_date(tenant_id: int, report: Callable[[str], None] = lambda progress: None) -> None:
    """Do the workers' job here and now. If they are running too, each takes its turns."""
    files = LogFile.objects.filter(tenant_id=tenant_id, host=settings.HOST_ID)
    while collecting.collect(_TURN_SECONDS, wait=True):
        sizes = files.aggregate(done=Sum("offset", default=0), total=Sum("size", default=0))
        report(f"Archiving: {sizes['done'] / 2**20:,.0f} of {sizes['total'] / 2**20:,.0f} MiB")
    while indexing.catch_up(tenant_id, _TURN_SECONDS * 3, wait=True):
        report(f"Indexing: {indexing.lag(tenant_id):,} sessions to go")


def _first_log(root: Path) -> Log:
    causes = []
    for file in find_logs(root):
        try:
            if log := open_log(Path(file.path)):
                return log
            cause = "it has no whole record yet"
        except UnreadableLog as error:
            cause = str(error)
        causes.append(f"{Path(file.path).name}: {cause}" if root.is_dir() else cause)
    raise no_logs(root, "; ".join(causes[:3]))
