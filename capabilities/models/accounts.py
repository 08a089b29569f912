from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from capabilities.models.upstreams import Upstream
from samovar.core.encryption import EncryptedTextField
from samovar.core.models import Membership, Tenant, User


class UpstreamAccount(models.Model):
    """The credentials with which one user, or the bot and the userless tokens, call an upstream."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="accounts")
    #: The upstream's ``account_key`` when this was connected. Under another key it is never used.
    key = models.CharField(max_length=32)
    #: Who connected it.
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    #: Only an operator has none.
    membership = models.ForeignKey(Membership, models.CASCADE, null=True, related_name="+")
    for_services = models.BooleanField(default=False)
    #: JSON: the headers or variables, or the SDK's record of the OAuth tokens.
    credentials = EncryptedTextField()
    renewals = models.PositiveIntegerField(default=0)
    #: Until then, one process has the sole right to spend the refresh token.
    leased_until = models.DateTimeField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["upstream", "user"], condition=Q(for_services=False), name="one_account_per_user"
            ),
            models.UniqueConstraint(fields=["upstream"], condition=Q(for_services=True), name="one_service_account"),
        ]
        verbose_name = _("connection")
        verbose_name_plural = _("connections")

    def __str__(self) -> str:
        return f"{self.user} at {self.upstream}"

    @property
    def label(self) -> str:
        """Its name in ``Target.account``. An account that is connected anew is a new row, and so has new sessions."""
        return f"account:{self.pk}"


class UpstreamSignIn(models.Model):
    """An OAuth sign-in that a user has started, and that has not come back yet."""

    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="sign_ins")
    key = models.CharField(max_length=32)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    for_services = models.BooleanField(default=False)
    state_digest = models.CharField(max_length=64, unique=True)
    #: The SDK's record of the request, with its PKCE verifier.
    request = EncryptedTextField()
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.user} at {self.upstream}"
