from typing import Any

from django.db import models

from samovar.core.encryption import EncryptedTextField


class Installation(models.Model):
    """One row, for what is true of the whole database."""

    #: A machine that cannot decrypt this has another secret key than the rest.
    proof = EncryptedTextField(default="samovar")
    backed_up_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return "installation"

    @classmethod
    def note(cls, **fields: Any) -> None:
        if not cls.objects.filter(pk=1).update(**fields):
            cls.objects.create(pk=1, **fields)
