"""The Celery application, and the two ways in which the apps start background work."""

import logging
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from celery import Celery, Task, signals
from django.db import transaction
from kombu.exceptions import KombuError

from samovar import logs

logger = logging.getLogger(__name__)

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "samovar.settings")

app = Celery("samovar")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()

#: Set when this worker is asked to stop. Long jobs watch it and hand their work back.
stopping = threading.Event()


class Sweep(NamedTuple):
    task: Task
    seconds: float
    every_host: bool
    last_round: bool


_SWEEPS: list[Sweep] = []


def periodic(
    seconds: float, *, every_host: bool = False, last_round: bool = False
) -> Callable[[Callable[[], None]], Task]:
    """Make a function a Celery task that runs when the server starts and then every ``seconds``.

    Beat sends it to any one worker. With ``every_host``, for work on a machine's own files, each machine runs it by
    its own clock instead, and so goes on without beat or the broker. With ``last_round`` it also runs when the
    machine has stopped its workers. It must be safe to run twice at once.
    """

    def register(function: Callable[[], None]) -> Task:
        task = app.task(function)
        _SWEEPS.append(Sweep(task, seconds, every_host, last_round))
        return task

    return register


def wake(task: Task, *args: Any, host: str = "", queue: str = "jobs") -> None:
    """Send ``task`` to a worker, on ``host`` if one is named, once the current transaction has committed.

    A broker that is down is no error: what the task is to do is in a row, where a sweep will find it.
    """
    transaction.on_commit(lambda: send(task, args, f"{queue}.{host}" if host else queue))


def send(task: Task, args: tuple[Any, ...] = (), queue: str = "jobs") -> None:
    # A job does not pass its id on: the next in a chain may serve another request.
    request_id = "" if "job" in logs.context() else logs.context().get("requestId", "")
    try:
        task.apply_async(args, queue=queue, headers={"request_id": request_id})
    except (KombuError, OSError) as error:
        logger.warning("could not wake a worker for %s: %s", task.name, type(error).__name__)


def sweeps(*, every_host: bool) -> list[Sweep]:
    app.loader.import_default_modules()
    app.finalize()  # or a task could be called while another thread is still binding it
    return [sweep for sweep in _SWEEPS if sweep.every_host == every_host]


@signals.task_prerun.connect
def _name_the_job(task: Task, **kwargs: Any) -> None:
    """A job's log lines carry the id of the request that woke it."""
    if not task.request.is_eager:
        logs.start_context(job=task.name, requestId=task.request.get("request_id") or None)


@signals.setup_logging.connect
def _keep_django_logging(**kwargs: Any) -> None:
    """A receiver here stops Celery from replacing the handlers of ``settings.LOGGING``."""


@signals.worker_shutting_down.connect
def _announce_stop(**kwargs: Any) -> None:
    stopping.set()
