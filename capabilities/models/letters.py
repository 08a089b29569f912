from django.db import models

from samovar.core.encryption import EncryptedTextField


class Letter(models.Model):
    """A message for a call that is running, perhaps in another process: a cancellation, or a person's answer."""

    address = models.CharField(max_length=64, db_index=True)
    body = EncryptedTextField()
    created_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.address
