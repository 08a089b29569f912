"""Giving the space of deleted text back to the disk."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from django.db import OperationalError, connection
from django.db.models import F, Sum
from filelock import Timeout

from memory_search.locks import exclusive
from memory_search.models import Archive, Chunk, Session
from samovar.celery import stopping
from samovar.core.storage.database import empty_write_ahead_log

logger = logging.getLogger(__name__)

_PAGES_AT_ONCE = 2000
#: PostgreSQL shrinks a table only by rewriting it under a lock. A large one waits until this share of it is free.
_WORTH_REWRITING = 0.1
_SMALL_TABLE = 2**26


def reclaim(*, wait: bool = False) -> None:
    if connection.in_atomic_block:
        return
    with suppress(Timeout), exclusive("reclaim", wait=wait):
        freed = dict(Archive.objects.filter(freed__gt=0).values_list("pk", "freed"))
        if not freed:
            return
        try:
            done = _shrink_file() if connection.vendor == "sqlite" else _rewrite_tables()
        except OperationalError as error:
            logger.warning("the space of deleted sessions is given back later: %s", error)
            return
        for pk, size in freed.items() if done else ():
            Archive.objects.filter(pk=pk, freed__gte=size).update(freed=F("freed") - size)


def _shrink_file() -> bool:
    """A little at a time, so that other writers get their turn."""
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if not cursor.execute("PRAGMA auto_vacuum").fetchone()[0]:  # the upgrade found no room for this
            file = Path(connection.settings_dict["NAME"])
            if shutil.disk_usage(file).free < 3 * file.stat().st_size:  # a copy, its log, and room for other writers
                return False
            cursor.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        while cursor.execute("PRAGMA freelist_count").fetchone()[0]:
            if stopping.is_set():
                return False
            cursor.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
    return empty_write_ahead_log()


def _rewrite_tables() -> bool:
    freed = Archive.objects.aggregate(all=Sum("freed", default=0))["all"]
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_total_relation_size(%s)", [Chunk._meta.db_table])
        size = cursor.fetchone()[0]
        if not freed or (size > _SMALL_TABLE and freed < size * _WORTH_REWRITING):
            return False
        # Everyone would queue behind this while it waits for a long reader, such as a backup.
        cursor.execute("SET lock_timeout = '2s'")
        try:
            cursor.execute(f"VACUUM FULL {Chunk._meta.db_table}, {Session._meta.db_table}")
        finally:
            cursor.execute("RESET lock_timeout")
    return True
