from django.contrib.admin.apps import SimpleAdminConfig


class ConsoleAdminConfig(SimpleAdminConfig):
    """urls.py discovers the pages, so that commands and workers never import them."""

    default_site = "samovar.core.console.site.ConsoleSite"
