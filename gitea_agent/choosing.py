"""Changing the model from the console and over REST."""

from typing import Any

from gitea_agent.codex.home import choose_model
from gitea_agent.models import ModelChoice
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller


def change_model(changes: dict[str, Any], *, by: Caller) -> ModelChoice:
    """No key keeps the stored one, unless the gateway changes: one gateway's key is never sent to another."""
    choice = ModelChoice.current()
    kept = choice.key if changes.get("base_url", choice.base_url).rstrip("/") == choice.base_url else ""
    for name, value in {**changes, "key": changes.get("key") or kept}.items():
        setattr(choice, name, value)
    if not (choice.key.isascii() and choice.key.isprintable()):
        raise SamovarError("invalid_key", "The key has characters that no key has.", hint="Copy it again.")
    choose_model(choice, by=by)
    return choice
