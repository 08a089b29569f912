import shutil

from django.conf import settings

from samovar import __version__
from samovar.core.gauges import Rows, metric
from samovar.core.models import Installation, Worker
from samovar.core.workers import broker_answers


@metric("info", "host", "version", help="Always 1.")
def info() -> Rows:
    return [(settings.HOST_ID, __version__, 1)]


@metric("workers", "queue", help="Machines with a live worker for the queue.")
def workers() -> Rows:
    alive = list(Worker.objects.alive().values_list("queue", flat=True))
    return [(queue, alive.count(queue)) for queue in Worker.QUEUES]


@metric("broker_up", "host", help="1 if this machine reaches the broker.")
def broker_up() -> Rows:
    return [(settings.HOST_ID, int(broker_answers()))]


@metric("home_free_bytes", "host", help="Free space on the disk of this machine's home.")
def home_free() -> Rows:
    return [(settings.HOST_ID, shutil.disk_usage(settings.HOME).free)]


@metric("last_backup_timestamp_seconds", help="When `samovar backup` last saved the database; 0 if never.")
def last_backup() -> Rows:
    made = Installation.objects.values_list("backed_up_at", flat=True).first()
    return [(made.timestamp() if made else 0,)]
