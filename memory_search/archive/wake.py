"""Waking this machine's workers. Jobs go by name, since what they do lies above the archive."""

from typing import Any

from django.conf import settings

from samovar.celery import app, wake


def wake_indexer() -> None:
    wake(_job("advance"), host=settings.HOST_ID)


def wake_cleanup() -> None:
    """After text was deleted or rewritten."""
    wake_indexer()
    wake(_job("reclaim"), host=settings.HOST_ID)


def _job(name: str) -> Any:
    return app.signature(f"memory_search.tasks.{name}")
