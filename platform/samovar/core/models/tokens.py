from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from samovar.core.models.people import Tenant, User


class Token(models.Model):
    """A bearer credential. Its secret is shown once; only the digest is kept."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="tokens", verbose_name=_("tenant"))
    name = models.CharField(_("name"), max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="tokens", verbose_name=_("user"))
    org = models.CharField(_("organisation"), max_length=100, blank=True)
    scopes = models.JSONField(_("scopes"), default=list)
    rate = models.PositiveIntegerField(_("calls a minute"), null=True, blank=True)
    portable_names = models.BooleanField(_("portable tool names"), default=False)
    #: Set on the token of a bot's task; see ``identity.Binding``.
    binding = models.JSONField(null=True, blank=True, editable=False)
    #: Set on a user's consent to an OAuth client. Its access tokens act as this row, which has no secret of its own.
    oauth_client = models.CharField(_("OAuth client"), max_length=255, blank=True, editable=False)
    #: Who was given its present secret, in person or through a token of theirs. Nobody, for the command line.
    made_by = models.ForeignKey(
        User, models.SET_NULL, null=True, blank=True, editable=False, related_name="+", verbose_name=_("made by")
    )
    created_at = models.DateTimeField(_("created"), auto_now_add=True)
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)
    revoked_at = models.DateTimeField(_("revoked"), null=True, blank=True, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "name"], condition=Q(revoked_at=None), name="one_live_token_per_name"
            )
        ]
        verbose_name = _("token")
        verbose_name_plural = _("tokens")

    def __str__(self) -> str:
        return self.name
