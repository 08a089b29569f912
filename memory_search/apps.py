from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class MemorySearchConfig(AppConfig):
    name = "memory_search"
    verbose_name = _("Memory")

    def ready(self) -> None:
        from memory_search import signals  # noqa: F401
