"""One process of the server: ``web HOST PORT WORKERS``, ``worker QUEUE`` or ``beat``."""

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
    ).serve()


def worker(queue: str) -> None:
    import django
    from celery import signals
    from django.conf import settings

    from samovar.celery import app, start_sweeps

    django.setup()
    from samovar.core.workers import keep_reporting

    @signals.worker_ready.connect(weak=False)
    def ready(**kwargs: Any) -> None:
        keep_reporting(queue)
        if queue == "jobs":
            start_sweeps(settings.HOST_ID)

    app.Worker(
        hostname=f"{queue}@{settings.HOST_ID}",
        queues=[queue, f"{queue}.{settings.HOST_ID}"],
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

    from samovar.celery import app, schedule_sweeps

    django.setup()
    schedule_sweeps()
    app.Beat(quiet=True, redirect_stdouts=False).run()


def _end_with_supervisor(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_supervisor, args=[os.dup(0)], daemon=True).start()
    roles: dict[str, Any] = {"web": web, "worker": worker, "beat": beat}
    roles[sys.argv[1]](*sys.argv[2:])
