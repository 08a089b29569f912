"""Who may use which tools."""

from typing import Any

from django.db import models
from django.db.models import Q
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from capabilities.kernel import clock
from capabilities.models.profiles import AgentProfile
from samovar.core.models import Membership, Tenant, Token, User


class Group(models.Model):
    """Members of one tenant who are granted tools together."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    name = models.SlugField(_("name"))
    members = models.ManyToManyField(User, blank=True, related_name="tool_groups", verbose_name=_("members"))

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_group_per_name")]
        ordering = ["name"]
        verbose_name = _("group")
        verbose_name_plural = _("groups")

    def __str__(self) -> str:
        return self.name

    @property
    def usernames(self) -> list[str]:
        return sorted(user.username for user in self.members.all())


@receiver(post_delete, sender=Membership)
def _leave_groups(instance: Membership, **kwargs: Any) -> None:
    Group.members.through.objects.filter(group__tenant_id=instance.tenant_id, user_id=instance.user_id).delete()


_HOLDERS = (Q(token__isnull=False), Q(group__isnull=False), Q(profile__isnull=False), Q(everyone=True))
_ONE_HOLDER = Q(*(Q(*(each if each is holder else ~each for each in _HOLDERS)) for holder in _HOLDERS), _connector=Q.OR)


class Grant(models.Model):
    """The right to call a capability, or all of an upstream, held by exactly one holder."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    capability = models.CharField(
        _("tool"), max_length=128, help_text=_("A tool's code, or NAME.* for all of an upstream.")
    )
    token = models.ForeignKey(Token, models.CASCADE, null=True, blank=True, related_name="+", verbose_name=_("token"))
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, verbose_name=_("group"))
    profile = models.ForeignKey(AgentProfile, models.CASCADE, null=True, blank=True, verbose_name=_("agent profile"))
    everyone = models.BooleanField(_("every member"), default=False)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=_ONE_HOLDER,
                name="grant_has_one_holder",
                violation_error_message=_("Choose one holder: a token, a group, a profile or every member."),
            )
        ]
        default_related_name = "grants"
        verbose_name = _("grant")
        verbose_name_plural = _("grants")

    def __str__(self) -> str:
        return _("%(tool)s to %(holder)s") % {"tool": self.capability, "holder": self.holder}

    @property
    def audit_name(self) -> str:
        return self.capability

    @property
    def in_force(self) -> bool:
        return self.expires_at is None or self.expires_at > clock.now()

    @property
    def holder_label(self) -> str:
        """It tells apart the tokens that share a name."""
        return _("token %(name)s") % {"name": self.token.label} if self.token else self.holder

    @property
    def holder(self) -> str:
        kinds = (
            (self.token, _("token %(name)s")),
            (self.group, _("group %(name)s")),
            (self.profile, _("profile %(name)s")),
        )
        for held, wording in kinds:
            if held:
                return wording % {"name": held}
        return gettext("every member")
