"""The Celery application, and the two ways in which the apps start background work."""

import logging
import os
import threading
from collections.abc import Callable
from typing import Any

from celery import Celery, Task, signals
from django.db import transaction
from kombu.exceptions import KombuError

logger = logging.getLogger(__name__)

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "samovar.settings")

app = Celery("samovar")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()

#: Set when this worker is asked to stop. Long jobs watch it and hand their work back.
stopping = threading.Event()

_SWEEPS: list[tuple[Task, float, bool]] = []


def periodic(seconds: float, *, every_host: bool = False) -> Callable[[Callable[[], None]], Task]:
    """Make a function a Celery task that runs when the server starts and then every ``seconds``.

    Beat sends it to any one worker. With ``every_host`` it goes to each machine, for work on that machine's files.
    It must be safe to run twice at once.
    """

    def register(function: Callable[[], None]) -> Task:
        task = app.task(function)
        _SWEEPS.append((task, seconds, every_host))
        return task

    return register


def wake(task: Task, *args: Any, host: str = "", queue: str = "jobs") -> None:
    """Send ``task`` to a worker, on ``host`` if one is named, once the current transaction has committed.

    A broker that is down is no error: what the task is to do is in a row, where a sweep will find it.
    """
    transaction.on_commit(lambda: _send(task, args, f"{queue}.{host}" if host else queue))


def _send(task: Task, args: tuple[Any, ...], queue: str, **options: Any) -> None:
    try:
        task.apply_async(args, queue=queue, **options)
    except (KombuError, OSError) as error:
        logger.warning("could not wake a worker for %s: %s", task.name, type(error).__name__)


@app.task
def on_every_host(name: str, seconds: float) -> None:
    from samovar.core.models import Worker

    for host in Worker.objects.alive().filter(queue="jobs").values_list("host", flat=True).distinct():
        _send(app.tasks[name], (), f"jobs.{host}", expires=seconds)


def schedule_sweeps() -> None:
    app.loader.import_default_modules()
    for task, seconds, every_host in _SWEEPS:
        signature = on_every_host.s(task.name, seconds) if every_host else task.s()
        app.add_periodic_task(seconds, signature, name=task.name, expires=seconds)


def start_sweeps(host: str) -> None:
    for task, seconds, _ in _SWEEPS:
        _send(task, (), f"jobs.{host}", expires=max(seconds, 60))


@signals.setup_logging.connect
def _keep_django_logging(**kwargs: Any) -> None:
    """A receiver here stops Celery from replacing the handlers of ``settings.LOGGING``."""


@signals.worker_shutting_down.connect
def _announce_stop(**kwargs: Any) -> None:
    stopping.set()
