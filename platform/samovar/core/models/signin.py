from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from samovar.core.encryption import EncryptedTextField


class SignInServer(models.Model):
    """The Gitea whose accounts can sign in, and Samovar's OAuth application on it. There is at most one row."""

    url = models.CharField(_("address"), max_length=200)
    client_id = models.CharField(_("client id"), max_length=191)
    client_secret = EncryptedTextField(_("client secret"))

    def __str__(self) -> str:
        return self.url


class SignInAttempt(models.Model):
    """A password that was tried, and was wrong or is still being checked."""

    #: A keyed digest: people type their password into the wrong field.
    name = models.CharField(max_length=64)
    address = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.address
