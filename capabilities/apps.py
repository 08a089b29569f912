from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _

from capabilities.kernel.registry import discover, registry


class CapabilitiesConfig(AppConfig):
    name = "capabilities"
    verbose_name = _("Capabilities")

    def ready(self) -> None:
        from capabilities import signals  # noqa: F401

        registry.load(discover())
