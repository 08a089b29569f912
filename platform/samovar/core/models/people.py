"""People, their tenants, and the ways in which they get in."""

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from samovar.core.encryption import EncryptedTextField
from samovar.core.terminal import DEFAULT_TENANT


class User(AbstractUser):
    """A person. A superuser is an operator: someone who owns the machine."""


class Tenant(models.Model):
    DEFAULT = DEFAULT_TENANT

    slug = models.SlugField(_("name"), unique=True)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)

    class Meta:
        ordering = ["slug"]
        verbose_name = _("tenant")
        verbose_name_plural = _("tenants")

    def __str__(self) -> str:
        return self.slug


class Role(models.TextChoices):
    MEMBER = "member", _("member")
    ADMIN = "admin", _("admin")


class Membership(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="memberships", verbose_name=_("tenant"))
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships", verbose_name=_("user"))
    role = models.CharField(_("role"), max_length=16, choices=Role, default=Role.MEMBER)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "tenant"], name="one_membership_per_tenant")]
        verbose_name = _("member")
        verbose_name_plural = _("members")

    def __str__(self) -> str:
        return f"{self.user} ({self.tenant})"

    @property
    def audit_name(self) -> str:
        return self.user.username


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


class Token(models.Model):
    """A bearer credential. Its secret is shown once; only the digest is kept."""

    class State(models.TextChoices):
        ACTIVE = "active", _("in use")
        EXPIRED = "expired", _("expired")
        USER_OFF = "user_off", _("its user is switched off")

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="tokens", verbose_name=_("tenant"))
    name = models.CharField(_("name"), max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="tokens", verbose_name=_("user"))
    org = models.CharField(_("organisation"), max_length=100, blank=True)
    #: Its secret went to an admin who is not its user, so it must not open that user's accounts elsewhere.
    delegated = models.BooleanField(default=False, editable=False)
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
                fields=["tenant", "name", "user"], condition=Q(revoked_at=None), name="one_live_token_per_user_and_name"
            ),
            models.UniqueConstraint(
                fields=["tenant", "name"], condition=Q(revoked_at=None, user=None), name="one_service_token_per_name"
            ),
        ]
        verbose_name = _("token")
        verbose_name_plural = _("tokens")

    def __str__(self) -> str:
        return self.name

    @property
    def full_name(self) -> str:
        """``USER/NAME``, or ``/NAME`` for a service's. It tells apart the tokens that share a name."""
        return f"{self.user or ''}/{self.name}"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.user})" if self.user else self.name

    @property
    def state(self) -> State:
        """Of a token that is not revoked."""
        if self.expires_at and self.expires_at <= timezone.now():
            return self.State.EXPIRED
        return self.State.USER_OFF if self.user and not self.user.is_active else self.State.ACTIVE
