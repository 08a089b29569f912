import shutil
from collections.abc import Iterator

from django.conf import settings
from django.db import connection
from django.utils.translation import gettext as _

from samovar.core.checkup import Finding, Level, check
from samovar.core.workers import broker_answers, unserved_queues

GIB = 2**30


@check("home")
def home() -> Iterator[Finding]:
    free = shutil.disk_usage(settings.HOME).free
    message = _("%(folder)s has %(free).1f GiB free.") % {"folder": settings.HOME, "free": free / GIB}
    if free < GIB:
        yield Finding(Level.WARNING, message, _("Free some space, or move SAMOVAR_HOME."))
    else:
        yield Finding(Level.OK, message)


@check("database")
def database() -> Iterator[Finding]:
    name = f"{connection.display_name} {'.'.join(map(str, connection.get_database_version()))}"
    yield Finding(Level.OK, _("%(database)s answers and is up to date.") % {"database": name})
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT sum(numbackends), current_setting('max_connections')::int FROM pg_stat_database")
            used, most = cursor.fetchone()
        if most - used < settings.WEB_THREADS:
            message = _("%(used)s of PostgreSQL's %(most)s connections are in use: too many for a busy web process.")
            yield Finding(Level.WARNING, message % {"used": used, "most": most}, _("Raise max_connections."))


@check("workers")
def workers() -> Iterator[Finding]:
    if not broker_answers():
        yield Finding(Level.FAILED, _("Redis does not answer."), _("Start it, or check SAMOVAR_REDIS_URL."))
    if missing := unserved_queues():
        yield Finding(
            Level.TODO,
            _("No worker is running for: %(queues)s.") % {"queues": ", ".join(missing)},
            _("Start `samovar serve`."),
        )
    else:
        yield Finding(Level.OK, _("The workers are running."))
