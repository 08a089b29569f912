"""Settings come from ``SAMOVAR_*`` environment variables; each part of the product has a module."""

from samovar.settings.base import *  # noqa: F403
from samovar.settings.capabilities import *  # noqa: F403
from samovar.settings.console import *  # noqa: F403
from samovar.settings.gitea import *  # noqa: F403
from samovar.settings.memory import *  # noqa: F403
from samovar.settings.operations import *  # noqa: F403
