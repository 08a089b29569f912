import uuid

from django.db import models
from django.utils.translation import gettext_lazy as _

from samovar.core.encryption import EncryptedTextField


class ModelChoice(models.Model):
    """What ``samovar model set`` chose. There is one row, and each machine copies it into its own config.toml."""

    class Tools(models.TextChoices):
        MCP = "mcp", _("over MCP")
        FUNCTIONS = "functions", _("as plain functions")

    model = models.CharField(_("model"), max_length=200, blank=True)
    base_url = models.CharField(
        _("gateway"), max_length=500, blank=True, help_text=_("The base URL of a Responses API. Empty for OpenAI.")
    )
    key = EncryptedTextField(_("API key"), blank=True)
    context_window = models.PositiveIntegerField(_("context window"), null=True, blank=True)
    tools = models.CharField(_("tools"), max_length=16, choices=Tools, default=Tools.MCP)
    revision = models.UUIDField(default=uuid.uuid4, editable=False)

    class Meta:
        verbose_name = verbose_name_plural = _("model")

    def __str__(self) -> str:
        return self.model or str(_("Codex's default model"))

    @classmethod
    def current(cls) -> "ModelChoice":
        return cls.objects.first() or cls(pk=1)
