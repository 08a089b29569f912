"""Changing the model."""

from typing import Any

from gitea_agent.codex.config import choose_model
from gitea_agent.models import ModelChoice
from samovar.core.identity import Caller


def change_model(changes: dict[str, Any], *, by: Caller) -> ModelChoice:
    """No key keeps the stored one, unless the gateway changes: one gateway's key is never sent to another."""
    choice = ModelChoice.current()
    kept = choice.key if changes.get("base_url", choice.base_url).rstrip("/") == choice.base_url else ""
    for name, value in {**changes, "key": changes.get("key") or kept}.items():
        setattr(choice, name, value)
    choose_model(choice, by=by)
    return choice
