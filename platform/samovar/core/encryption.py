"""Secrets at rest. The key comes from ``SECRET_KEY``, which is never in the database."""

import base64
from functools import cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.db import models
from django.utils.crypto import salted_hmac

from samovar.core.errors import SamovarError


class Undecryptable(SamovarError):
    status = 503


@cache
def _cipher(secret_key: str) -> Fernet:
    key = salted_hmac("samovar.encryption", "key", secret=secret_key, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def encrypt(text: str) -> str:
    return _cipher(settings.SECRET_KEY).encrypt(text.encode()).decode()


def decrypt(stored: str) -> str:
    try:
        return _cipher(settings.SECRET_KEY).decrypt(stored).decode()
    except InvalidToken:
        raise Undecryptable(
            "wrong_secret_key",
            "A stored secret was encrypted with another key.",
            hint="Put back this installation's secret.key, or set SAMOVAR_SECRET_KEY to its content.",
        ) from None


def rekeyed(stored: str, old_key: str) -> str:
    """``stored`` under the present key if ``old_key`` encrypted it, and otherwise as it is."""
    try:
        return encrypt(_cipher(old_key).decrypt(stored).decode()) if stored.startswith("gAAAAA") else stored
    except (InvalidToken, ValueError):
        return stored


class EncryptedTextField(models.TextField):
    """Plain text in Python, a Fernet token in the database. It can be compared with the empty string only."""

    def from_db_value(self, value: str | None, *args: Any) -> str | None:
        return value and decrypt(value)

    def get_prep_value(self, value: Any) -> str | None:
        text = super().get_prep_value(value)
        return text and encrypt(text)
