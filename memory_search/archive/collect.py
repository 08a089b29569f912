"""Noticing which of this machine's logs have changed, and reading them into the archive."""

import hashlib
import logging
import os
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone
from filelock import Timeout

from memory_search.archive import store
from memory_search.archive.store import Origin, Sharing
from memory_search.events import Batch
from memory_search.locks import exclusive
from memory_search.models import BOT, SOURCE, Forgotten, LogFile, Session, Source
from memory_search.readers.base import BusyLog, UnreadableLog
from memory_search.readers.folders import FoundFile, describe_error, find_logs, stat_file
from memory_search.readers.logs import Key, Log, open_log, weigh
from samovar.celery import stopping
from samovar.core.errors import Conflict
from samovar.core.models import AgentLog

logger = logging.getLogger(__name__)

#: The bot announces a log when a turn starts and when it ends. In between it is watched for this long.
TURN_WATCHED = timedelta(hours=12)

_FILES_AT_ONCE = 128
_WEIGHT_AT_ONCE = 2**22


def scan() -> None:
    """Note every log of this machine that is new or has changed."""
    for source in Source.objects.filter(host=settings.HOST_ID):
        scan_source(source)
    _scan_agent_logs(Q(updated_at__gt=timezone.now() - TURN_WATCHED))


def scan_missed_agent_logs() -> None:
    """Those that were announced while no worker was running."""
    _scan_agent_logs(Q(file=None) | Q(updated_at__gt=F("file__announced_at")))


def scan_source(source: Source) -> None:
    files = find_logs(Path(source.path), settings.CODEX_HOME)
    if (listing := _digest(files)) == source.listing:
        return
    found = {os.fsencode(file.path).decode(errors="replace"): file for file in files}
    rows = {path: (pk, seen) for pk, path, seen in source.files.values_list("pk", "path", "seen")}
    where = {"tenant_id": source.tenant_id, "host": source.host, "source": source}
    changed = [
        LogFile(**where, path=path, seen=file.signature, size=file.size)
        for path, file in found.items()
        if path not in rows or rows[path][1] != file.signature
    ]
    with transaction.atomic():
        if Source.objects.filter(pk=source.pk).update(listing=listing):
            LogFile.objects.filter(pk__in=[pk for path, (pk, _) in rows.items() if path not in found]).delete()
            LogFile.objects.bulk_create(
                changed, 500, update_conflicts=True, unique_fields=["source", "path"], update_fields=["seen", "size"]
            )
    source.listing = listing


def _scan_agent_logs(which: Q) -> None:
    logs = AgentLog.objects.filter(which, host=settings.HOST_ID)
    for pk, tenant_id, path, updated_at, seen in logs.values_list("pk", "tenant", "path", "updated_at", "file__seen"):
        file = stat_file(path)
        now = f"{file.signature} {updated_at.isoformat()}"
        if now != seen:
            where = {"tenant_id": tenant_id, "host": settings.HOST_ID, "path": path}
            sight = {"seen": now, "size": file.size, "announced_at": updated_at}
            LogFile.objects.update_or_create(agent_log_id=pk, defaults=where | sight)


def _digest(files: list[FoundFile]) -> str:
    paths, sizes, times, errors = zip(*files, strict=True) if files else ((), (), (), ())
    names = os.fsencode("\0".join((*paths, *filter(None, errors))))
    return hashlib.blake2b(names + array("q", sizes + times).tobytes(), digest_size=16).hexdigest()


def unread() -> QuerySet[LogFile]:
    return LogFile.objects.filter(~Q(read=F("seen")))


def read_logs(seconds: float, *, wait: bool = False, only: Q | None = None) -> bool:
    """Read changed logs for about ``seconds``, and say whether more is left.

    The least behind go first, so that a line of a live session does not wait for a large import.
    """
    waiting = unread().filter(only or Q(), host=settings.HOST_ID)
    if not waiting.exists():
        return False
    deadline = time.monotonic() + seconds
    with suppress(Timeout), exclusive("collect", wait=wait):
        rows = waiting.prefetch_related("source", "agent_log").order_by(F("size") - F("offset"), "pk")
        while files := list(rows[:_FILES_AT_ONCE]):
            tenants = defaultdict(list)
            for file in files:
                tenants[file.tenant_id].append(file)
            for tenant_id, its_files in tenants.items():
                _Collector(tenant_id, lambda: time.monotonic() > deadline).read(its_files)
            if stopping.is_set() or time.monotonic() > deadline:
                return True
    return False


def collect_bot_logs(seconds: float) -> None:
    """The logs of its turns, even in a process that is stopping."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and read_logs(left, wait=True, only=Q(agent_log__isnull=False)):
        pass


class _Collector:
    """Some files of one tenant. Their batches are stored together, as a transaction costs more than a small log."""

    def __init__(self, tenant_id: int, is_late: Callable[[], bool]) -> None:
        self.tenant_id, self.is_late = tenant_id, is_late
        self.deliveries: list[tuple[Batch, Origin]] = []
        self.files: list[LogFile] = []
        self.weight = 0

    def read(self, files: list[LogFile]) -> None:
        logs, size = [], 0
        for file in files:
            logs.append((file, self._open(file)))
            if (size := size + file.size - file.offset) > _WEIGHT_AT_ONCE:
                break
        cursors, keepers, forgotten = self._load_archived(log for _, log in logs if log)
        try:
            for file, log in logs:
                origin = _origin(file)
                if log and (*log.own_key, origin.keeper) in forgotten:
                    log = None
                if log and keepers.setdefault(log.key, origin.keeper) != origin.keeper:
                    cursors.setdefault(log.own_key, b"")
                if log and keepers.get(log.own_key, origin.keeper) != origin.keeper:
                    log, file.error = None, "someone has pushed a session with its id"
                if log is None or (*(log.own_key if log.own_key in cursors else log.key), origin.keeper) in forgotten:
                    file.read, file.offset = file.seen, file.size
                else:
                    self._read(file, log, origin, cursors)
                self.files.append(file)
            self._store()
        except Conflict as error:
            logger.info("another machine read the same log first; going on from there (%s)", error.code)

    def _open(self, file: LogFile) -> Log | None:
        log, file.error = None, ""
        try:
            if file.source or Path(file.path).exists():  # the bot announces a log before Codex has written it
                log = open_log(Path(file.path))
        except Exception as error:
            file.error = _fault(file, error)
        file.torn = not log and not file.error and file.size > 0
        return log

    def _load_archived(self, logs: Iterable[Log]) -> tuple[dict[Key, bytes], dict[Key, str], set[tuple[str, str, str]]]:
        ids = [key[1] for log in logs for key in (log.key, log.own_key)]
        rows = list(
            Session.objects.filter(tenant_id=self.tenant_id, native_id__in=ids).values_list(
                "tool", "native_id", "cursor", "keeper"
            )
        )
        removed = Forgotten.objects.filter(tenant_id=self.tenant_id, native_id__in=ids)
        return (
            {(tool, name): bytes(cursor) for tool, name, cursor, _ in rows},
            {(tool, name): owner for tool, name, _, owner in rows},
            set(removed.values_list("tool", "native_id", "keeper")),
        )

    def _read(self, file: LogFile, log: Log, origin: Origin, cursors: dict[Key, bytes]) -> None:
        for batch in _batches(file, log, cursors):
            self.deliveries.append((batch, origin))
            self.weight += weigh(batch)
            if self.weight > _WEIGHT_AT_ONCE:
                self._store()
                # To go on inside a zstd frame means unpacking it again from its start.
                if stopping.is_set() or (self.is_late() and not log.position.skip):
                    file.offset = log.position.offset
                    return
        file.read, file.offset, file.torn = file.seen, file.size, log.torn

    def _store(self) -> None:
        if self.deliveries:
            store.add_batches(self.tenant_id, self.deliveries)
        # A crash just here only means that these files are looked at again, and nothing new is found in them.
        with transaction.atomic():
            kept = set(LogFile.objects.filter(pk__in=[file.pk for file in self.files]).values_list("pk", flat=True))
            LogFile.objects.bulk_create(
                [file for file in self.files if file.pk in kept],
                update_conflicts=True,
                unique_fields=["id"],
                update_fields=["read", "offset", "torn", "error"],
            )
        self.deliveries, self.files, self.weight = [], [], 0


def _batches(file: LogFile, log: Log, cursors: dict[Key, bytes]) -> Iterator[Batch]:
    try:
        yield from log.batches(cursors)
    except Exception as error:
        file.error = _fault(file, error)


def _fault(file: LogFile, error: Exception) -> str:
    """Whatever is wrong with one file, even in its reader, must not hold up the others."""
    if isinstance(error, BusyLog):  # with nothing seen of it, the next scan takes it for changed
        file.seen = ""
        with transaction.atomic():
            LogFile.objects.filter(pk=file.pk).update(seen="")
            Source.objects.filter(files=file).update(listing="")
    if isinstance(error, UnreadableLog):
        return str(error)
    if isinstance(error, OSError):
        return describe_error(error)
    logger.error("reading %s failed", file.path, exc_info=error)
    return f"its reader failed ({type(error).__name__}), which is a bug in Samovar"


def _origin(file: LogFile) -> Origin:
    if file.agent_log:
        return Origin(BOT, Sharing(readers=True, project=True), agent_log=file.agent_log)
    return Origin(SOURCE, source_id=file.source_id)
