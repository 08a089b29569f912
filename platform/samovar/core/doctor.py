import shutil
from collections.abc import Iterator

from django.conf import settings
from django.db import connection
from kombu.exceptions import KombuError

from samovar.celery import app
from samovar.core.checkup import Finding, Level, check
from samovar.core.workers import unserved_queues

GIB = 2**30


@check("home")
def home() -> Iterator[Finding]:
    free = shutil.disk_usage(settings.HOME).free
    message = f"{settings.HOME} has {free / GIB:.1f} GiB free."
    if free < GIB:
        yield Finding(Level.WARNING, message, "Free some space, or move SAMOVAR_HOME.")
    else:
        yield Finding(Level.OK, message)


@check("database")
def database() -> Iterator[Finding]:
    version = ".".join(map(str, connection.get_database_version()))
    yield Finding(Level.OK, f"{connection.display_name} {version} answers and is up to date.")


@check("workers")
def workers() -> Iterator[Finding]:
    if settings.REDIS_URL:
        try:
            with app.connection_for_write() as broker:
                broker.ensure_connection(max_retries=0)
        except KombuError:
            yield Finding(Level.FAILED, "Redis does not answer.", "Start it, or check SAMOVAR_REDIS_URL.")
    if missing := unserved_queues():
        yield Finding(Level.TODO, f"No worker is running for {' or '.join(missing)}.", "Start `samovar serve`.")
    else:
        yield Finding(Level.OK, "The workers are running.")
