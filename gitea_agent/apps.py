from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class GiteaAgentConfig(AppConfig):
    name = "gitea_agent"
    verbose_name = _("Gitea agent")

    def ready(self) -> None:
        from gitea_agent import signals  # noqa: F401
