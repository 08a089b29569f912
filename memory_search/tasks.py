"""Archiving and indexing in the background. A job works for a short while and then asks for another turn."""

import logging
from contextlib import suppress

from django.db import connection
from filelock import Timeout

from memory_search.archive import collect, remasking, space
from memory_search.archive.wake import wake_cleanup, wake_indexer
from memory_search.indexing import files, sync
from memory_search.locks import exclusive
from memory_search.models import Archive
from samovar.celery import app, periodic, stopping
from samovar.core.errors import SamovarError

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 2
TURN_SECONDS = 0.5
LAST_ROUND_SECONDS = 5


@periodic(SWEEP_SECONDS, every_host=True, last_round=True)
def sweep() -> None:
    with suppress(Timeout), exclusive("scan", wait=False):
        collect.scan()
    if stopping.is_set():  # its machine may never be back
        collect.collect_bot_logs(LAST_ROUND_SECONDS)
    advance()


@periodic(600, every_host=True)
def tidy() -> None:
    collect.scan_missed_agent_logs()
    files.delete_orphans()
    space.reclaim()


@periodic(60, every_host=True)
def finish_erasing() -> None:
    """What a long reader has held up. On PostgreSQL each try locks the archive, so it is left to ``tidy``."""
    if connection.vendor == "sqlite":
        space.reclaim()


@app.task
def reclaim() -> None:
    space.reclaim()


@app.task
def advance() -> None:
    more = collect.read_logs(TURN_SECONDS)
    if remasking.find_unmasked().exists():
        with suppress(Timeout), exclusive("mask", wait=False):
            if remasking.mask_again(TURN_SECONDS):
                more = True
            else:
                wake_cleanup()
    for tenant_id in Archive.objects.values_list("tenant", flat=True):
        try:
            more |= sync.catch_up(tenant_id, TURN_SECONDS)
        except SamovarError as error:
            logger.error("tenant %s: %s", tenant_id, error.message)
    if more and not stopping.is_set():
        wake_indexer()
