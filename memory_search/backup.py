"""The archive is rows, and the index is derived from it. So there is no file to save."""

import logging

from django.conf import settings
from django.db import transaction

from memory_search.indexing import sync
from memory_search.models import Archive, LogFile, Source, new_stamp
from samovar.core.backups.parts import Restored, on_restore

logger = logging.getLogger(__name__)


@on_restore
def follow_the_logs_from_here(restored: Restored) -> None:
    LogFile.objects.filter(host=restored.host, source=None).delete()  # the bot's, which are found again
    for source in Source.objects.filter(host=restored.host):
        if not Source.objects.filter(tenant=source.tenant_id, host=settings.HOST_ID, path=source.path).exists():
            Source.objects.filter(pk=source.pk).update(host=settings.HOST_ID)
            source.files.update(host=settings.HOST_ID)
    if restored.rewound:
        # Another machine's index may be from after the backup, and revisions are about to come round again.
        for pk in Archive.objects.values_list("pk", flat=True):
            Archive.objects.filter(pk=pk).update(identity=new_stamp(), access=new_stamp())
    transaction.on_commit(_build_indexes, robust=True)


def _build_indexes() -> None:
    for tenant_id in Archive.objects.values_list("tenant", flat=True):
        while sync.catch_up(tenant_id, 10, wait=True):
            logger.info("indexing, with %d sessions to go; if you stop this, the server goes on", sync.lag(tenant_id))
