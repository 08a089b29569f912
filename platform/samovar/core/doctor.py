import shutil
from collections.abc import Iterator

from django.conf import settings
from django.db import connection

from samovar.core.checkup import Finding, Level, check
from samovar.core.workers import broker_answers, unserved_queues
from samovar.serve.child import WEB_THREADS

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
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT sum(numbackends), current_setting('max_connections')::int FROM pg_stat_database")
            used, most = cursor.fetchone()
        if most - used < WEB_THREADS:
            message = f"{used} of PostgreSQL's {most} connections are in use, and one busy web process takes more."
            yield Finding(Level.WARNING, message, "Raise max_connections.")


@check("workers")
def workers() -> Iterator[Finding]:
    if not broker_answers():
        yield Finding(Level.FAILED, "Redis does not answer.", "Start it, or check SAMOVAR_REDIS_URL.")
    if missing := unserved_queues():
        yield Finding(Level.TODO, f"No worker is running for {' or '.join(missing)}.", "Start `samovar serve`.")
    else:
        yield Finding(Level.OK, "The workers are running.")
