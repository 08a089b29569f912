"""One process of the server: ``web HOST PORT WORKERS``, ``worker QUEUE [local]`` or ``beat``."""

import os
import signal
import sys
import threading
from typing import Any

WEB_THREADS = 32
# A thread is made only when there is work for it, so the second figure is no reservation.
WORKER_THREADS = {"jobs": 8, "turns": 1024}


def web(host: str, port: str, workers: str) -> None:
    from granian import Granian
    from granian.constants import Interfaces
    from granian.log import LogLevels

    from samovar.settings.operations import LOGGING

    Granian(
        "samovar.wsgi:application",
        address=host,
        port=int(port),
        interface=Interfaces.WSGI,
        workers=int(workers),
        blocking_threads=WEB_THREADS,
        backpressure=1024,
        respawn_failed_workers=True,
        workers_kill_timeout=3,
        log_level=LogLevels.error,
        log_dictconfig=LOGGING | {"loggers": {}},
    ).serve()


def worker(queue: str, reach: str = "shared") -> None:
    """A ``local`` worker takes only the jobs that are meant for this machine."""
    import django
    from celery import signals
    from django.conf import settings

    from samovar.celery import app

    django.setup()
    from samovar.core.workers import keep_reporting, keep_sweeping

    @signals.worker_ready.connect(weak=False)
    def ready(**kwargs: Any) -> None:
        keep_reporting(queue)

    if queue == "jobs":
        keep_sweeping()
    own = f"{queue}.{settings.HOST_ID}"
    app.Worker(
        hostname=f"{queue}@{settings.HOST_ID}",
        queues=[own] if reach == "local" else [queue, own],
        pool_cls="threads",
        concurrency=WORKER_THREADS[queue],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        redirect_stdouts=False,
        quiet=True,
    ).start()


def beat() -> None:
    import django

    from samovar.celery import app, send, sweeps

    django.setup()
    for task, seconds, _ in sweeps(every_host=False):
        app.add_periodic_task(seconds, task.s(), name=task.name, expires=seconds)
        send(task)
    app.Beat(quiet=True, redirect_stdouts=False).run()


def _end_with_supervisor(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_supervisor, args=[os.dup(0)], daemon=True).start()
    roles: dict[str, Any] = {"web": web, "worker": worker, "beat": beat}
    roles[sys.argv[1]](*sys.argv[2:])
