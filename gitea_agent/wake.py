"""Waking the workers. Jobs go by name, so that the web process need not import what they do."""

from typing import Any

from django.conf import settings

from samovar.celery import app, wake
from samovar.core.models import Worker


def look_up(delivery_id: int) -> None:
    wake(_job("look_up"), delivery_id)


def post_queued(repository_id: int, number: int) -> None:
    wake(_job("post_queued"), repository_id, number)


def run_next(host: str = "") -> None:
    """On ``host`` if it is alive, since it has the workspace."""
    wake(_job("run_next"), host=_if_alive(host), queue="turns")


def look_at_ci(pull_id: int) -> None:
    wake(_job("look_at_ci"), pull_id)


def look_at_pull(pull_id: int, host: str) -> None:
    """On ``host`` if it is alive, since it has the mirror."""
    wake(_job("look_at_pull"), pull_id, host=_if_alive(host), queue="turns")


def look_for_review(watch_id: int) -> None:
    wake(_job("look_for_review"), watch_id)


def read_file(repository_id: int) -> None:
    wake(_job("read_file"), repository_id)


def attend_schedule(schedule_id: int) -> None:
    wake(_job("attend_schedule"), schedule_id)


def go_on_with_ask(ask_id: int) -> None:
    wake(_job("go_on_with_ask"), ask_id)


def resume_decided() -> None:
    wake(_job("resume_decided"))


def stock_spare(repository_id: int) -> None:
    wake(_job("stock_spare"), repository_id, host=settings.HOST_ID, queue="turns")


def _if_alive(host: str) -> str:
    return host if host and Worker.objects.alive().filter(host=host, queue="turns").exists() else ""


def _job(name: str) -> Any:
    return app.signature(f"gitea_agent.tasks.{name}")
