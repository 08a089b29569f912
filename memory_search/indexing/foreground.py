"""Bringing this machine up to date without a server."""

import gc
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from django.conf import settings
from django.db import DatabaseError, connection, connections
from django.db.models import Sum

from memory_search.archive import collect, upkeep
from memory_search.indexing import files, sync
from memory_search.models import LogFile
from samovar.core.errors import SamovarError

_TURN_SECONDS = 1.0
_LARGE_IMPORT = 2**23


def bring_up_to_date(tenant_id: int, report: Callable[[str], None] = lambda progress: None) -> None:
    """Do the workers' job here and now. If they are running too, each takes its turns."""
    logs = LogFile.objects.filter(tenant_id=tenant_id, host=settings.HOST_ID)

    def sizes() -> tuple[int, int]:
        sums = logs.aggregate(done=Sum("offset", default=0), total=Sum("size", default=0))
        return sums["done"], sums["total"]

    done, total = sizes()
    with _indexing_beside(tenant_id) if total - done > _LARGE_IMPORT else nullcontext():
        while collect.read_logs(_TURN_SECONDS, wait=True):
            done, total = sizes()
            report(f"Reading: {done / 2**20:,.0f} of {total / 2**20:,.0f} MiB")
    while upkeep.mask_again(_TURN_SECONDS):
        report("Masking the archive again, by newer rules")
    if upkeep.has_free_space():
        upkeep.reclaim(wait=True)
    while sync.catch_up(tenant_id, _TURN_SECONDS * 3, wait=True):
        behind = sync.lag(tenant_id)
        report(f"Indexing: {behind:,} sessions to go" if behind else "Erasing removed text from the index")


@contextmanager
def _indexing_beside(tenant_id: int) -> Iterator[None]:
    """Reading and indexing cost about the same, so a large import is twice as fast with a process for each."""
    if (
        "fork" not in multiprocessing.get_all_start_methods()
        or threading.active_count() > 1
        or connection.in_atomic_block
    ):
        yield
        return
    connections.close_all()
    files.close_idle()
    gc.freeze()  # so that the two go on sharing what is loaded, and neither walks it again
    context = multiprocessing.get_context("fork")
    read, parent = context.Event(), os.getpid()

    def index() -> None:
        with suppress(KeyboardInterrupt, SamovarError, DatabaseError):  # the parent goes on, and says what is wrong
            while not read.is_set() and os.getppid() == parent:
                if not sync.catch_up(tenant_id, _TURN_SECONDS):
                    read.wait(0.05)

    child = context.Process(target=index, daemon=True)
    child.start()
    try:
        yield
    finally:
        read.set()
        child.join()
