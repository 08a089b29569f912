"""One process of the server: ``web HOST PORT WORKERS``, ``worker QUEUE [local]``, ``beat`` or an app's service.

Run as a module, it is that process alone, until its standard input closes.
"""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import django
from celery import signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from django.conf import settings
from django.utils.module_loading import import_string
from setproctitle import setproctitle

from samovar.celery import app, send, sweeps

# A thread is made only when there is work for it, so the second figure is no reservation.
WORKER_THREADS = {"jobs": 8, "turns": 1024}


def preload() -> None:
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # `serve` has run them
    app.loader.import_default_modules()
    for module in ("samovar.serve.gateway", "celery.apps.worker"):
        import_module(module)
    for service in settings.SERVICES.values():
        import_string(service)


def run(arguments: list[str], lifeline: int) -> None:
    title = " ".join(["samovar", *arguments])
    setproctitle(title)
    for started in (signals.worker_ready, signals.beat_init):  # Celery has put its own there by then
        started.connect(lambda **kwargs: setproctitle(title), weak=False)
    # All that a child says goes through the log, so that every line has the log's format.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    logging.captureWarnings(True)
    warnings.simplefilter("ignore", SecurityWarning)  # about pickled messages as root, and these are JSON
    warnings.simplefilter("ignore", CPendingDeprecationWarning)  # about late acknowledgement, which no task uses
    threading.Thread(target=_end_with_supervisor, args=[lifeline], daemon=True).start()
    roles: dict[str, Callable[..., None]] = {"web": web, "worker": worker, "beat": beat}
    roles |= {name: import_string(path) for name, path in settings.SERVICES.items()}
    roles[arguments[0]](*arguments[1:])


def web(host: str, port: str, workers: str) -> None:
    # Deferred: only this process needs the web server.
    from granian import Granian
    from granian.constants import Interfaces
    from granian.log import LogLevels

    Granian(
        "samovar.serve.gateway:application",
        address=host,
        port=int(port),
        interface=Interfaces.ASGINL,
        websockets=False,
        workers=int(workers),
        backpressure=1024,
        respawn_failed_workers=True,
        workers_kill_timeout=3,
        process_name="samovar web",
        log_level=LogLevels.error,
        log_dictconfig=settings.LOGGING | {"loggers": {}},
    ).serve()


def worker(queue: str, reach: str = "shared") -> None:
    """A ``local`` worker takes only the jobs that are meant for this machine."""
    # Deferred: run as a module, this file is loaded before Django's models.
    from samovar.core.models import Worker
    from samovar.core.notifications.watch import keep_watching, report_predecessors
    from samovar.core.workers import keep_reporting, keep_sweeping

    @signals.worker_ready.connect(weak=False)
    def ready(**kwargs: Any) -> None:
        name = Worker.LOCAL if reach == "local" else queue
        report_predecessors(name)
        keep_reporting(name)
        keep_watching()

    if queue == "jobs":
        keep_sweeping()
    else:  # Its turns call their tools here, and hold no web thread that others would miss.
        settings.CAPABILITY_CONCURRENCY = WORKER_THREADS[queue]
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
    for task, seconds, *_ in sweeps(every_host=False):
        app.add_periodic_task(seconds, task.s(), name=task.name, expires=seconds)
        send(task)
    app.Beat(quiet=True, redirect_stdouts=False).run()


def _end_with_supervisor(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    django.setup()
    run(sys.argv[1:], os.dup(0))
