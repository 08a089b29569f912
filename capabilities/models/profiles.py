"""The bot's profiles: its model, instructions and tools."""

from collections.abc import Iterable
from typing import Any

from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from capabilities.kernel.policy import DENIED
from capabilities.kernel.registry import registry
from samovar.core.errors import SamovarError
from samovar.core.models import Tenant
from samovar.core.scopes import MEMBER

#: Inside ``extra_config``. Names under it select nothing; they are kept as they were written.
RESERVED_KEY = "mcpTools"
#: What every task of the bot may call, unless its profile denies it.
BUILT_IN = ("gitea.*", "memory.search", "memory.read")


def built_in_codes(selectors: Iterable[str] = BUILT_IN) -> list[str]:
    """The built-in tools that these codes or ``prefix.*`` name."""
    chosen = set(selectors)
    return [each.code for each in registry if chosen & set(each.selectors) and set(BUILT_IN) & set(each.selectors)]


def scopes_for(selectors: Iterable[str]) -> frozenset[str]:
    """The scopes that allow a call of each code or ``prefix.*``, with those that the capabilities also need."""
    chosen = set(selectors)
    needed = {scope for each in registry if chosen.intersection(each.selectors) for scope in each.scopes}
    return frozenset({f"capability:invoke:{selector}" for selector in chosen} | (needed & MEMBER))


class AgentProfile(models.Model):
    """How an agent works and which tools it gets. A repository selects one."""

    class Effort(models.TextChoices):
        MINIMAL = "minimal", _("minimal")
        LOW = "low", _("low")
        MEDIUM = "medium", _("medium")
        HIGH = "high", _("high")
        XHIGH = "xhigh", _("extra high")

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="agent_profiles", verbose_name=_("tenant"))
    name = models.SlugField(_("name"))
    #: The name of one of the bot's providers, which this app does not know.
    provider = models.SlugField(_("provider"), blank=True, db_index=False, help_text=_("Empty for the default one."))
    model = models.CharField(_("model"), max_length=200, blank=True, help_text=_("Empty for the provider's model."))
    effort = models.CharField(_("reasoning effort"), max_length=16, choices=Effort, blank=True)
    instructions = models.TextField(_("instructions"), blank=True, max_length=32_000)
    capabilities = models.JSONField(_("allowed tools"), default=list, blank=True)
    denied = models.JSONField(_("built-in tools that are off"), default=list, blank=True)
    extra_config = models.JSONField(_("extra configuration"), default=dict, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_profile_per_name")]
        ordering = ["name"]
        verbose_name = _("agent profile")
        verbose_name_plural = _("agent profiles")

    def __str__(self) -> str:
        return self.name

    def scopes(self) -> frozenset[str]:
        """The hub adds these, and the profile's grants, at each call of a task that is bound to the profile."""
        return scopes_for(self.capabilities) | {f"{DENIED}:{code}" for code in built_in_codes(self.denied)}

    @property
    def reserved_tools(self) -> Any:
        return self.extra_config.get(RESERVED_KEY)

    def keep_reserved(self, stored: dict[str, Any]) -> None:
        """Carry the reserved value over from the stored configuration. It can be neither set nor changed."""
        if RESERVED_KEY in self.extra_config and self.reserved_tools != stored.get(RESERVED_KEY):
            message = gettext("mcpTools is reserved, and cannot be set or changed.")
            raise SamovarError("reserved_key", message, hint=gettext("Choose them under “Allowed tools”."))
        if RESERVED_KEY in stored:
            self.extra_config[RESERVED_KEY] = stored[RESERVED_KEY]
