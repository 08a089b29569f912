import uuid

from django.db import models
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from gitea_agent.models.money import MoneyField
from samovar.core.encryption import EncryptedTextField
from samovar.core.models import Tenant

OPENAI = "https://api.openai.com/v1"


class Provider(models.Model):
    """Where a model is served. The operator makes it and opens it to tenants, and a profile chooses it by name.

    The one named ``default`` is what ``model set`` changes. It serves every tenant, and each machine copies it into
    its own config.toml. Without an address or a key, it stands for Codex's own login.
    """

    DEFAULT = "default"

    class Api(models.TextChoices):
        RESPONSES = "responses", _("Responses")
        CHAT = "chat", _("chat completions")
        ANTHROPIC = "anthropic", _("Anthropic Messages")

    class Tools(models.TextChoices):
        MCP = "mcp", _("over MCP")
        FUNCTIONS = "functions", _("as plain functions")

    name = models.SlugField(_("name"), unique=True, default=DEFAULT)
    preset = models.CharField(_("preset"), max_length=32, blank=True)
    api = models.CharField(_("API"), max_length=16, choices=Api, default=Api.RESPONSES)
    base_url = models.CharField(_("address"), max_length=500, blank=True)
    key = EncryptedTextField(_("API key"), blank=True)
    model = models.CharField(_("model"), max_length=200, blank=True)
    context_window = models.PositiveIntegerField(_("context window"), null=True, blank=True)
    output_limit = models.PositiveIntegerField(_("output limit"), null=True, blank=True)
    tools = models.CharField(_("tools"), max_length=16, choices=Tools, default=Tools.MCP)
    #: For a million tokens of ``model``. Empty for those of the price list. A cache write costs as input unless given.
    input_price = MoneyField(_("input price"), null=True, blank=True)
    cached_price = MoneyField(_("cached input price"), null=True, blank=True)
    output_price = MoneyField(_("output price"), null=True, blank=True)
    cache_write_price = MoneyField(_("cache write price"), null=True, blank=True)
    currency = models.CharField(_("currency"), max_length=3, default="USD")
    tenants = models.ManyToManyField(Tenant, related_name="+", blank=True, verbose_name=_("tenants"))
    revision = models.UUIDField(default=uuid.uuid4, editable=False)

    class Meta:
        ordering = ["name"]
        verbose_name = _("provider")
        verbose_name_plural = _("providers")

    def __str__(self) -> str:
        return self.name

    @classmethod
    def default(cls) -> "Provider":
        return cls.objects.filter(name=cls.DEFAULT).first() or cls()

    @classmethod
    def serving(cls, tenant_id: int) -> list["Provider"]:
        return [cls.default(), *cls.objects.filter(tenants=tenant_id).exclude(name=cls.DEFAULT)]

    @classmethod
    def name_preferred_by(cls, tenant_id: int) -> str:
        preference = ProviderPreference.objects.filter(tenant=tenant_id).first()
        return preference.provider if preference else cls.DEFAULT

    @property
    def is_default(self) -> bool:
        return self.name == self.DEFAULT

    @property
    def address(self) -> str:
        return self.base_url or OPENAI

    @property
    def has_key(self) -> bool:
        return bool(self.key)

    @property
    def price(self) -> str:
        """As ``--price`` takes it, with the currency. Empty if the operator gave none."""
        prices = [self.input_price, self.cached_price, self.output_price, self.cache_write_price]
        given = ",".join(f"{price.normalize():f}" for price in prices if price is not None)
        return given and f"{given} {self.currency}"

    @property
    def open_to(self) -> list[str]:
        return sorted(tenant.slug for tenant in (Tenant.objects if self.is_default else self.tenants).all())

    @cached_property
    def preferred_by(self) -> list[str]:
        return self.preferences().get(self.name, [])

    @classmethod
    def preferences(cls) -> dict[str, list[str]]:
        """By a provider's name, the tenants that use it where no profile names one."""
        chosen = dict(ProviderPreference.objects.values_list("tenant", "provider"))
        found: dict[str, list[str]] = {}
        for tenant in Tenant.objects.order_by("slug"):
            found.setdefault(chosen.get(tenant.pk, cls.DEFAULT), []).append(tenant.slug)
        return found


class ProviderPreference(models.Model):
    """The provider of a tenant's repositories whose profile names none. Without this row, it is the default one."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, related_name="+")
    #: A name, as in a profile: when the provider is gone, tasks fail and do not go to another.
    provider = models.SlugField(db_index=False)

    def __str__(self) -> str:
        return self.provider
